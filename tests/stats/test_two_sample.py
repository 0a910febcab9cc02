import math

import numpy as np
import pytest
import scipy.stats

from driftwatch import stats
from driftwatch.stats.laws import PearsonIII, Resampled
from driftwatch.stats.nulls import NULLS
from driftwatch.stats.permutation import permutation_p_values
from tests.stats import definitions
from tests.stats.definitions import rejection_rate

GAUSSIAN = definitions.kernel("gaussian", 1.0)


@pytest.mark.slow
@pytest.mark.parametrize("null", ["permutation", "pearson", "gamma", "spectrum"])
@pytest.mark.parametrize(("m", "n", "columns"), [(30, 30, 1), (20, 45, 200)])
def test_the_level_is_kept(null, m, n, columns):
    rng = np.random.default_rng(0)
    pairs = ((rng.exponential(size=(m, columns)), rng.exponential(size=(n, columns))) for _ in range(500))
    results = [stats.mmd_test(x, y, null, resamples=99, seed=rng) for x, y in pairs]
    assert rejection_rate(results) == pytest.approx(0.05, abs=0.03)
    assert all(result.reject == (result.p_value <= 0.05) for result in results)


@pytest.mark.parametrize("null", ["mcdiarmid", "hoeffding"])
def test_the_bounds_raise_no_false_alarms(null):
    pairs = np.random.default_rng(1).normal(size=(200, 2, 30))
    assert not any(stats.mmd_test(x, y, null).reject for x, y in pairs)


def test_the_bounds_have_their_published_thresholds():
    x, y = np.random.default_rng(2).normal(size=(2, 250))
    log = math.log(1 / 0.05)
    assert stats.mmd_test(x, y, "mcdiarmid").threshold == pytest.approx(2 / 250 * (1 + math.sqrt(2 * log)) ** 2)
    assert stats.mmd_test(x, y, "hoeffding").threshold == pytest.approx(4 * math.sqrt(log / 250))
    tripled = stats.mmd_test(x, y + 3, "hoeffding", kernel=lambda a, b: 3 * GAUSSIAN(a, b), kernel_bound=3)
    assert tripled.p_value == pytest.approx(math.exp(-((tripled.statistic / 3) ** 2) * 125 / 8))


@pytest.mark.parametrize("null", NULLS)
def test_each_null_finds_a_shift_with_its_own_statistic(null):
    x, y = np.random.default_rng(3).normal(size=(2, 300, 1))
    result = stats.mmd_test(x, y + 3, null, bandwidth=1.0, resamples=199)
    unbiased = null not in ("gamma", "mcdiarmid", "wild")
    assert result.statistic == pytest.approx(definitions.mmd2(GAUSSIAN, x, y + 3, unbiased))
    assert (result.reject, result.null, result.rows, result.bandwidth) == (True, null, (300, 300), 1.0)
    assert result.p_value <= 0.05


@pytest.mark.parametrize("null", NULLS)
def test_constant_data_is_no_evidence(null):
    result = stats.mmd_test(np.full(21, 0.1), np.full(21, 0.1), null)
    assert (result.p_value, result.reject) == (pytest.approx(1), False)


@pytest.mark.parametrize("null", ["permutation", "pearson", "gamma", "spectrum", "wild"])
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_unit_does_not_matter_to_the_distance_kernel(null, unit):
    x, y = np.random.default_rng(4).normal(size=(2, 40))
    expected = stats.mmd_test(x, y, null, kernel="distance").p_value
    assert stats.mmd_test(unit * x, unit * y, null, kernel="distance").p_value == pytest.approx(expected)


@pytest.mark.slow
def test_the_wild_bootstrap_keeps_its_level_where_shuffling_loses_it():
    series = np.random.default_rng(5).normal(size=(150, 120, 2))
    for step in range(1, len(series)):
        series[step] += 0.6 * series[step - 1]
    pairs = series.transpose(1, 2, 0)
    assert rejection_rate(stats.mmd_test(x, y, "wild", resamples=99, seed=i) for i, (x, y) in enumerate(pairs)) < 0.11
    assert rejection_rate(stats.mmd_test(x, y, resamples=99) for x, y in pairs) > 0.2


@pytest.mark.parametrize(
    ("x", "y"),
    [([0.1, 0.9, 1.3, 2.0, 0.4], [1.1, 2.5, 3.0]), ([0, 0, 0, 0, 1], [0, 1, 1, 1, 1])],
    ids=["plain", "ties"],
)
def test_shuffling_agrees_with_enumeration(x, y):
    x, y = np.array(x, float)[:, None], np.array(y, float)[:, None]
    every = definitions.mmd2_of_every_split(GAUSSIAN, x, y)
    exact = np.mean(every >= every[0] - 1e-12)
    assert stats.mmd_test(x, y, bandwidth=1.0, resamples=50_000).p_value == pytest.approx(exact, abs=0.007)


def test_the_pearson_curve_has_the_moments_of_all_shuffles():
    x, y = np.split(np.random.default_rng(6).normal(size=(11, 1)), [4])
    every = definitions.mmd2_of_every_split(GAUSSIAN, x, y)
    curve = scipy.stats.pearson3(scipy.stats.skew(every), scale=every.std())
    result = stats.mmd_test(x, y, "pearson", bandwidth=1.0)
    assert (result.p_value, result.threshold) == pytest.approx((curve.sf(every[0]), curve.isf(0.05)))


def test_the_gamma_curve_has_the_moments_of_all_shuffles():
    x, y = np.random.default_rng(7).normal(size=(2, 5, 1))
    pooled = np.vstack([x, y])
    variance = (definitions.mmd2_of_every_split(GAUSSIAN, x, y)).var()
    mean = (1 - definitions.off_diagonal_mean(GAUSSIAN(pooled, pooled))) * 2 / 5
    curve = scipy.stats.gamma(mean**2 / variance, scale=variance / mean)
    result = stats.mmd_test(x, y, "gamma", bandwidth=1.0)
    assert (result.p_value, result.threshold) == pytest.approx((curve.sf(result.statistic), curve.isf(0.05)))


def test_thresholds_invert_tails():
    assert PearsonIII(1.0, 2.0, -0.3).threshold(0.025) == pytest.approx(1 + 2 * 1.959964)
    draws = Resampled(np.arange(99.0))
    assert (draws.threshold(0.05), draws.tail(94.0), draws.tail(94.5), draws.tail(1e9)) == (94, 0.06, 0.05, 0.01)
    assert draws.threshold(0.009) == math.inf


def test_the_seed_fixes_the_result():
    x, y = np.random.default_rng(8).normal(size=(2, 30))
    assert stats.mmd_test(x, y, seed=1) == stats.mmd_test(x, y, seed=1) != stats.mmd_test(x, y, seed=2)


def test_one_gram_matrix_gives_the_plain_permutation_test():
    pooled = np.random.default_rng(9).integers(3, size=(50, 1)).astype(float)
    (mmd2,), p_value = permutation_p_values([GAUSSIAN(pooled, pooled)], 30, 999, np.random.default_rng(0))
    plain = stats.mmd_test(pooled[:30], pooled[30:], bandwidth=1.0, seed=0)
    assert (mmd2, p_value) == pytest.approx((plain.statistic, plain.p_value))


@pytest.mark.slow
def test_the_aggregate_keeps_its_level_and_its_resolution():
    rng = np.random.default_rng(10)
    results = (stats.aggregated_mmd_test(x, y, resamples=59, seed=rng) for x, y in rng.normal(size=(500, 2, 15)))
    assert rejection_rate(results) == pytest.approx(0.05, abs=0.03)
    assert stats.aggregated_mmd_test(rng.normal(size=50), rng.normal(5, size=50), resamples=99).p_value == 0.01


def test_hotelling_matches_its_definition():
    rng = np.random.default_rng(11)
    x, y = rng.normal(size=(30, 3)) * [1, 1e3, 1e-3], rng.normal(0.3, size=(20, 3)) * [1, 1e3, 1e-3]
    gap, covariance = x.mean(axis=0) - y.mean(axis=0), (29 * np.cov(x.T) + 19 * np.cov(y.T)) / 48
    t2 = 30 * 20 / 50 * gap @ np.linalg.inv(covariance) @ gap
    result = stats.hotelling_test(x, y)
    assert (result.statistic, result.p_value) == pytest.approx((t2, scipy.stats.f(3, 46).sf(t2 * 46 / (3 * 48))))
    assert stats.hotelling_test(x[:, 0], y[:, 0]).p_value == pytest.approx(scipy.stats.ttest_ind(x, y).pvalue[0])


@pytest.mark.slow
def test_hotelling_keeps_its_level():
    pairs = np.random.default_rng(12).normal(size=(1000, 2, 10, 6))
    assert rejection_rate(stats.hotelling_test(x, y) for x, y in pairs) == pytest.approx(0.05, abs=0.02)
