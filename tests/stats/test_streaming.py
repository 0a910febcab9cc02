import itertools

import numpy as np
import pytest

import driftwatch as dw
from driftwatch.stats.kernels import KERNELS, Kernel
from driftwatch.stats.moments import NullConstants, spectrum_log_tail
from tests import naive


def result_of(estimator, x, y):
    estimator.update(x, y)
    return estimator.result()


@pytest.mark.slow
@pytest.mark.parametrize("make", [lambda: dw.BlockMMD(1.5, 10), lambda: dw.LinearMMD(1.5, kernel="matern52")])
def test_chunks_and_merges_change_nothing(make):
    x, y = np.random.default_rng(0).normal(size=(2, 1003, 3))
    whole, chunked, merged = result_of(make(), x, y), make(), make()
    for a, b in itertools.zip_longest(np.array_split(x, 31), np.array_split(y, 4), fillvalue=x[:0]):
        chunked.update(a, b)
    for rows in slice(600, None), slice(0, 200), slice(200, 600):
        part = make()
        part.update(x[rows], y[rows])
        merged.merge(part)
    for other in chunked.result(), merged.result():
        assert (other.blocks, other.mmd2, other.stderr) == pytest.approx((whole.blocks, whole.mmd2, whole.stderr))
        assert other.z == pytest.approx(whole.z, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (lambda: dw.BlockMMD(1.0, 16), 64),
        (lambda: dw.BlockMMD(2.0, 8, kernel="laplacian"), 128),
        (lambda: dw.LinearMMD(1.0), 100),
    ],
)
def test_the_null_keeps_its_level_with_few_blocks(make, rows):
    rng = np.random.default_rng(1)
    p = np.array([result_of(make(), *rng.exponential(size=(2, rows))).p_value for _ in range(2000)])
    assert 0.035 < np.mean(p < 0.05) < 0.07
    assert 0.003 < np.mean(p < 0.01) < 0.018


@pytest.mark.slow
def test_the_interval_covers_the_true_mmd():
    rng, truth = np.random.default_rng(2), 3**-0.5 + 9**-0.5 - 2 * 6**-0.5  # N(0, 1) against N(0, 4), σ = 1.
    results = [result_of(dw.BlockMMD(1.0, 16), rng.normal(size=1600), rng.normal(0, 2, 1600)) for _ in range(300)]
    assert 0.91 < np.mean([abs(r.mmd2 - truth) < 1.96 * r.stderr for r in results]) < 0.985


def test_constant_streams():
    assert result_of(dw.BlockMMD(1.0, 4), np.ones(40), np.ones(40)).p_value > 0.3
    assert result_of(dw.BlockMMD(1.0, 4), np.ones(40), np.zeros(40)).p_value < 1e-10


def test_bad_chunks_are_refused_and_change_nothing():
    rows = np.random.default_rng(3).normal(size=(10, 2))
    estimator = dw.BlockMMD(1.0, 4)
    with pytest.raises(dw.DriftwatchError, match="no block is complete"):
        estimator.result()
    before = result_of(estimator, rows, rows[::-1])
    for bad, words in (rows[:, :1], "width"), (rows * np.nan, "NaN"), ([[0, np.inf]], "infinity"), ([["a"]], "numbers"):
        with pytest.raises(dw.DriftwatchError, match=words):
            estimator.update(rows, bad)
    with pytest.raises(dw.DriftwatchError, match="merged"):
        estimator.merge(dw.BlockMMD(2.0, 4))
    assert estimator.result() == before


@pytest.mark.parametrize("arguments", [(0,), (np.nan,), ("median",), (1.0, 1), (1.0, 8, "cosine")])
def test_bad_settings(arguments):
    with pytest.raises(dw.DriftwatchError):
        dw.BlockMMD(*arguments)


@pytest.mark.parametrize("name", KERNELS)
def test_gram_matrices(name):
    x, y = np.random.default_rng(4).normal(1e6, size=(2, 9, 3))
    assert Kernel(name, 1.7)(x, y) == pytest.approx(naive.gram(name, 1.7, x, y))


def test_null_constants_of_a_normal_law():
    x = np.random.default_rng(5).normal(size=(2000, 1))
    found = NullConstants.estimate(Kernel()(x, x))
    assert (found.c2, found.c3, found.e3) == pytest.approx((0.07344, 0.015269, 0.012506), rel=0.12)


def test_the_far_tail_of_a_weighted_chi_square():
    weights = 0.5 ** np.arange(8)
    draws = np.random.default_rng(6).chisquare(1, (1_000_000, 8)) @ weights
    sums = [np.sum(weights**power) for power in (1, 2, 4)]
    assert np.exp(spectrum_log_tail(np.quantile(draws, 0.9999), *sums)) == pytest.approx(1e-4, rel=0.3)
    assert -1e7 < spectrum_log_tail(1e6, *sums) < -1e5


@pytest.mark.parametrize(
    ("chunk", "words"),
    [
        (np.ma.masked_equal([1.0, -999.0], -999.0), "masked"),
        (np.array([1j, 2j]), "complex"),
        (np.array(["2024-01-01", "NaT"], "datetime64[D]"), "dates"),
    ],
)
def test_values_that_are_no_real_numbers_are_refused(chunk, words):
    with pytest.raises(dw.DriftwatchError, match=words):
        dw.LinearMMD(1.0).update(np.zeros(2), chunk)
