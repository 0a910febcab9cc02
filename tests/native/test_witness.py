import numpy as np
import pytest

from driftwatch.native.jit.witness import BYTES, RUN, SHORTS, Anchors, witness_sums
from driftwatch.stats.blocks import tile_arguments
from driftwatch.stats.kernels import KERNELS, Kernel
from tests import naive


def prepare(anchors, weights, kernel, bandwidth, narrowest):
    return Anchors.of(anchors.astype(np.float32), weights, *tile_arguments(Kernel(kernel, bandwidth)), narrowest)


def score(rows, prepared, blocks, counted, levels):
    padding = len(blocks) * RUN - len(rows)
    columns = np.ascontiguousarray(np.pad(rows, ((0, padding), (0, 0))).T, np.float32)
    totals, witness = np.zeros((blocks.max() + 1, 1 + levels)), np.zeros(columns.shape[1], np.float32)
    witness_sums(columns, np.pad(counted, (0, padding)).view(np.uint8), blocks, totals, witness, *prepared)
    return witness[: len(rows)], totals


def kernel_values(rows, point, bandwidth, narrowest, level=0):
    """Each row's kernel value against one point: it is the only counted row of its own block."""
    blocks, counted = np.arange(len(rows)), np.arange(len(rows) * RUN) % RUN == 0
    prepared = prepare(np.tile(point, (len(rows), 1, 1)), np.ones(1), "gaussian", bandwidth, narrowest)
    return score(np.repeat(rows, RUN, axis=0), prepared, blocks, counted, level + 1)[1][:, -1]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("narrowest", [1e-3, 1e3], ids=["shorts", "bytes"])
@pytest.mark.parametrize("extreme", [0, -4, 4])
@pytest.mark.parametrize(("width", "points"), [(1, 2), (6, 10), (33, 128), (1000, 4)])
def test_the_sums_are_those_of_the_naive_twin(kernel, narrowest, extreme, width, points):
    rng = np.random.default_rng(width)
    rows, anchors = (rng.integers(-64, 65, shape) / 16 for shape in ((3 * RUN - 5, width), (2, points, width)))
    anchors[1, 0] = extreme or anchors[1, 0]
    # The rows with the largest products and the longest distance must not overflow.
    rows[:4] = [np.full(width, 4), np.full(width, -4), 4 * np.sign(anchors[1, 0]), -4 * np.sign(anchors[1, 0])]
    weights, counted, blocks = rng.normal(size=points), rng.random(len(rows)) < 0.8, np.array([1, 0, 1])
    bandwidth = 4.0 * width if kernel == "laplacian" else 4 * width**0.5
    prepared = prepare(anchors, weights, kernel, bandwidth, narrowest)

    witness, totals = score(rows, prepared, blocks, counted, 3)

    if kernel != "laplacian":
        assert prepared.packing == (BYTES if narrowest > 1 else SHORTS)
        rows, anchors = (np.rint(points * prepared.grid) / prepared.grid for points in (rows, anchors))

    def twin(row, block, level):
        if kernel == "gaussian":
            return naive.rough_gaussian(bandwidth, row[None], anchors[block])[0] ** 4**level @ weights
        return naive.gram(kernel, bandwidth / 2**level, row[None], anchors[block])[0] @ weights

    block_of = np.repeat(blocks, RUN)[: len(rows)]
    values = np.array(
        [[twin(row, block, level) for level in range(3)] for row, block in zip(rows, block_of, strict=True)]
    )
    assert witness == pytest.approx(values[:, 0], abs=1e-4)
    for block in 0, 1:
        mine = counted & (block_of == block)
        assert totals[block] == pytest.approx([mine.sum(), *values[mine].sum(axis=0)], abs=1e-3)


@pytest.mark.parametrize("level", [0, 1, 3])
def test_the_rough_gaussian_is_close_to_the_true_one_at_every_distance(level):
    rows = np.arange(-512, 513)[:, None] / 128
    found = kernel_values(rows, np.array([-4.0]), 1.0, 1e-3, level)
    assert found == pytest.approx(naive.gram("gaussian", 1 / 2**level, rows, [[-4.0]])[:, 0], abs=5e-4)


@pytest.mark.parametrize(("bandwidth", "expected"), [(1e-30, [1, 0]), (1e30, [1, 1])])
def test_an_absurd_bandwidth_gives_no_nan(bandwidth, expected):
    found = kernel_values(np.array([[1.0], [-4.0]]), np.ones(1), bandwidth, bandwidth)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("width", [4, 32, 200])
def test_the_coarsest_grid_that_is_chosen_moves_a_mean_witness_by_under_three_percent(width):
    rng = np.random.default_rng(width)
    x, y = (rng.normal(shift, 0.3, (1024, width)) for shift in (0, 0.3 / width**0.5))
    anchors, weights = np.concatenate([x[:256], y[:256]])[None], np.repeat([1 / 256, -1 / 256], 256)
    choices = (prepare(anchors, weights, "gaussian", h, h) for h in np.geomspace(0.1, 10, 100))
    prepared = next(choice for choice in choices if choice.packing == BYTES)
    bandwidth = tile_arguments(Kernel("gaussian", 1.0))[1] / prepared.scale
    exact = prepare(anchors, weights, "gaussian", bandwidth, 0)

    def difference(anchors):
        rows = [score(side[256:], anchors, np.zeros(24, int), np.ones(768, bool), 1)[0] for side in (x, y)]
        return rows[0].mean() - rows[1].mean()

    assert difference(prepared) == pytest.approx(difference(exact), rel=0.03)
