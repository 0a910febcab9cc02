import itertools

import numpy as np
import pytest
import scipy.stats
from scipy.spatial.distance import cdist

from driftwatch import stats
from tests.stats import definitions
from tests.stats.definitions import centred, rejection_rate

NULLS = ["permutation", "gamma", "block"]
SIDES = {"kernel_x": "laplacian", "bandwidth_x": 0.8, "kernel_y": "distance"}


def dependent(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2))
    y = x[:, :1] ** 2 + rng.normal(size=(rows, 1))
    return x, y, definitions.kernel("laplacian", 0.8)(x, x), definitions.kernel("distance")(y, y)


def test_each_side_has_its_own_kernel():
    x, y, a, b = dependent(300)
    assert stats.hsic_test(x, y, "gamma", **SIDES).statistic == pytest.approx(definitions.biased_hsic(a, b))


def test_the_permutation_and_block_nulls_agree_with_enumeration():
    x, y, a, b = dependent(6)
    every = np.array([definitions.unbiased_hsic(a, b[np.ix_(p, p)]) for p in itertools.permutations(range(6))])
    shuffled, block = stats.hsic_test(x, y, resamples=10_000, **SIDES), stats.hsic_test(x, y, "block", **SIDES)
    assert (shuffled.statistic, block.statistic) == pytest.approx((every[0], every[0]))
    assert shuffled.p_value == pytest.approx(np.mean(every >= every[0]), abs=0.015)
    skew = max(scipy.stats.skew(every), 0)
    assert block.p_value == pytest.approx(scipy.stats.pearson3(skew, scale=every.std()).sf(every[0]))


@pytest.mark.slow
@pytest.mark.parametrize("null", NULLS)
def test_hsic_keeps_its_level_and_sees_an_uncorrelated_dependence(null):
    rng = np.random.default_rng(1)
    pairs = rng.normal(size=(500, 2, 48))
    results = (stats.hsic_test(x, y, null, resamples=59, block_size=16, seed=rng) for x, y in pairs)
    assert rejection_rate(results) == pytest.approx(0.05, abs=0.03)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 300))
    assert stats.hsic_test(np.cos(angles), np.sin(angles), null, resamples=199).p_value <= 0.005


@pytest.mark.parametrize("null", NULLS)
def test_a_constant_is_independent_of_everything(null):
    assert stats.hsic_test(np.arange(30), np.full(30, 0.1), null).p_value == 1


def test_chunks_and_merging_do_not_change_the_streamed_result():
    x, y, *_ = dependent(205)
    whole, first, second = (stats.BlockHSIC(stats.Kernel(), stats.Kernel("matern32"), 20) for _ in range(3))
    whole.update(x, y)
    for start, stop in itertools.pairwise([0, 7, 7, 53, 120]):
        first.update(x[start:stop], y[start:stop])
    second.update(x[120:], y[120:])
    first.merge(second)
    merged, expected = first.result(), whole.result()
    assert (merged.statistic, merged.p_value) == pytest.approx((expected.statistic, expected.p_value))
    assert merged.rows == (200,)


def test_distance_correlation_matches_its_definition():
    x, y, *_ = dependent(300)
    a, b = centred(cdist(x, x)), centred(cdist(y, y))
    assert stats.distance_correlation(x, y) ** 2 == pytest.approx(
        np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b))
    )
    assert stats.distance_correlation(x, np.full(300, 0.1)) == 0


def test_interaction_is_found_where_no_pair_is_dependent():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(2, 100, 1))
    z = np.sign(x * y) * rng.exponential(size=x.shape)
    result = stats.interaction_test(x, y, z, resamples=199)
    a, b, c = (centred(definitions.median_kernel(side)(side, side)) for side in (x, y, z))
    assert (result.statistic, result.p_value) == pytest.approx((np.mean(a * b * c), 0.005))


@pytest.mark.parametrize("loner", range(3))
def test_one_dependent_pair_is_no_interaction(loner):
    rng = np.random.default_rng(3)
    triples = (np.roll([z, x, x + y / 2], loner, axis=0) for x, y, z in rng.normal(size=(150, 3, 30)))
    assert rejection_rate(stats.interaction_test(*triple, resamples=39, seed=rng) for triple in triples) < 0.1


def test_the_conditional_statistic_matches_its_definition():
    x, y, z = scipy.stats.zscore(np.random.default_rng(4).normal(size=(3, 40, 1)), axis=1)
    a, b, c = (centred(definitions.median_kernel(side)(side, side)) for side in (np.hstack([x, z / 2]), y, z))
    residual = np.eye(40) - c @ np.linalg.inv(c + 1e-3 / 1.2 * np.eye(40))  # One column is its own interaction.
    expected = np.trace(residual @ a @ residual @ residual @ b @ residual) / 40
    assert stats.conditional_independence_test(5 * x + 1, y, z, ridge=1e-3).statistic == pytest.approx(expected)


def test_a_common_cause_is_explained_away_and_a_direct_link_is_not():
    draws = np.random.default_rng(5).normal(size=(200, 3, 100))
    test = stats.conditional_independence_test
    assert 0.01 < rejection_rate(test(z + a / 2, np.tanh(z) + b / 2, z) for a, b, z in draws) < 0.12
    assert rejection_rate(test(z + a / 2, np.tanh(z) + (a + b) / 2, z) for a, b, z in draws[:20]) == 1
    assert test(np.ones(100), draws[0, 0], draws[0, 1]).p_value == 1


@pytest.mark.slow
@pytest.mark.parametrize("columns", [5, 10])
def test_the_conditional_test_holds_its_level_given_several_columns(columns):
    rng = np.random.default_rng(6)

    def results(link, trials):
        for _ in range(trials):
            given, (a, b) = rng.normal(size=(120, columns)), rng.normal(size=(2, 120))
            cause = given.sum(axis=1) / columns**0.5
            yield stats.conditional_independence_test(cause + a / 2, np.tanh(cause) + (b + link * a) / 2, given)

    assert rejection_rate(results(0, 300)) < 0.08
    assert rejection_rate(results(1, 30)) > 0.8
