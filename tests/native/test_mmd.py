import os
import subprocess
import sys

import numpy as np
import pytest

from driftwatch.stats.blocks import Blocks
from driftwatch.stats.kernels import KERNELS, Kernel
from tests import naive


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("width", "size"), [(1, 2), (3, 7), (8, 64), (17, 33), (130, 16)])
@pytest.mark.parametrize(("dtype", "dense"), [(np.float32, False), (np.float64, False), (np.float32, True)])
def test_block_statistics_at_each_bandwidth(kernel, width, size, dtype, dense):
    x, y = np.random.default_rng(width).normal(size=(2, 3 * size + 1, width)).astype(dtype)
    y *= 1.3
    bandwidth = 2.0 * width if kernel == "laplacian" else 2 * width**0.5
    expected = [
        [naive.unbiased_mmd2(kernel, bandwidth / 2**level, x[i : i + size], y[i : i + size]) for level in range(3)]
        for i in range(0, 3 * size, size)
    ]
    found = Blocks(size, dense=dense).statistics(x, y, Kernel(kernel, bandwidth), 3)
    assert found == pytest.approx(np.array(expected), abs=2e-5)


@pytest.mark.parametrize("spoil", [lambda rows: rows + 1e12, lambda rows: rows * np.resize([1, 1, 1e4], (32, 1))])
def test_an_offset_or_an_outlier_costs_no_precision(spoil):
    x, y = map(spoil, np.random.default_rng(0).normal(size=(2, 32, 2)))
    [[found]] = Blocks(32).statistics(x, y, Kernel("gaussian", 1.0))
    assert found == pytest.approx(naive.unbiased_mmd2("gaussian", 1.0, x, y), abs=1e-5)


@pytest.mark.parametrize("blocks", [Blocks(4), Blocks(2, linear=True)])
def test_empty_constant_and_non_finite_rows(blocks):
    rows, kernel = np.full((8, 3), 5.0), Kernel()
    assert blocks.statistics(rows[:0], rows[:0], kernel).shape == (0, 1)
    assert blocks.statistics(rows, rows, kernel) == pytest.approx(0, abs=1e-6)
    for bad in np.nan, np.inf:
        spoiled = rows.copy()
        spoiled[7, 1] = bad
        assert np.isnan(blocks.statistics(rows, spoiled, kernel)[:, 0]).tolist()[-2:] == [False, True]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linear_statistics(kernel, dtype):
    x, y = np.random.default_rng(1).normal(size=(2, 21, 5)).astype(dtype)
    expected = [[naive.linear_term(kernel, b, x[i : i + 2], y[i : i + 2]) for b in (4, 2)] for i in range(0, 20, 2)]
    assert Blocks(2, linear=True).statistics(x, y, Kernel(kernel, 4.0), 2) == pytest.approx(np.array(expected))


@pytest.mark.slow
def test_a_host_without_wide_vectors_gets_the_same_answers(tmp_path):
    """Four lanes, as on Arm. The cache is elsewhere, so that the other tests keep theirs."""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "(float32 and 17-33) or (twin and 33-128) or (bins_and_coordinates and float32)"
    argv = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", os.path.dirname(__file__), "-k", chosen]  # noqa: PTH120
    done = subprocess.run(argv, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
