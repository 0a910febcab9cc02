"""The forecaster and the rule, through what a user sees of them: row counts, their bands, and shares of alpha."""

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.detect.forecast import episode_peaks, latest, median
from tests.support import gaussian

START = pd.Timestamp("2023-03-01")
DAILY = {"time_column": "at", "window": "1d"}


def loads(counts, seed=0):
    """A day for each of some row counts."""
    rng, days = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    times = START + pd.to_timedelta(np.sort(days * 86_400 + rng.integers(0, 86_400, len(days))), "s")
    return pd.DataFrame({"at": times, "amount": rng.lognormal(3, 0.8, len(days)).round(2)})


def last_day(counts):
    return dw.check(loads(counts), time_column="at", at=str((START + pd.Timedelta(days=len(counts) - 1)).date()))


def test_the_array_helpers_match_their_definitions():
    rng = np.random.default_rng(0)
    errors = np.where(rng.random((30, 12)) < 0.3, np.nan, rng.normal(size=(30, 12)))
    peaks = episode_peaks(errors)
    for place, line in enumerate(errors.T):
        known = line[~np.isnan(line)]
        runs = np.split(known, np.flatnonzero(np.diff(np.sign(known))) + 1)
        for side, sign in enumerate((-1, 1)):
            expected = sorted((abs(run).max() for run in runs if np.sign(run[0]) == sign), reverse=True)
            assert peaks[side, :, place][peaks[side, :, place] > 0].tolist() == expected
        assert latest(errors, 5)[:, place].tolist() == known[-5:].tolist()
        assert median(errors)[place] == pytest.approx(np.median(known))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mean", "kept"),
    [(lambda day: 200 * 1.02**day, 0.55), (lambda day: 2000 - 30 * day, 0.6), (lambda day: 25, 0)],
    ids=["growing", "shrinking", "small"],
)
def test_a_row_count_is_forecast_along_its_trend_at_any_size(mean, kept):
    counts = np.random.default_rng(1).poisson([mean(day) for day in range(45)])
    assert last_day(counts).findings == []
    [finding, *_] = last_day([*counts[:-1], round(kept * counts[-1])]).findings
    assert (finding.statistic, finding.value) == ("rows", round(kept * counts[-1]))
    assert finding.expected == pytest.approx(mean(44), rel=0.12)


@pytest.mark.slow
def test_a_band_is_as_tight_as_the_past_allows():
    steady, noisy = [500] * 40, [*np.random.default_rng(2).integers(350, 650, 39), 500]
    assert last_day([*steady, 499]).status == last_day([*noisy, 420]).status == "ok"
    assert last_day([*steady, 420]).status == "drift"


@pytest.mark.slow
def test_a_silence_is_drift_once_it_is_longer_than_the_table_has_known():
    counts = [80 * (day % 3 == 0 or day % 5 == 0) for day in np.random.default_rng(3).permutation(70)] + [80]
    assert last_day([*counts, 0]).status == "ok"
    assert "windows without rows" in [finding.statistic for finding in last_day([*counts, *[0] * 25]).findings]


@pytest.mark.slow
def test_a_peak_on_one_day_of_each_month_is_ordinary_on_that_day_alone():
    def counts(peaks):
        dates = pd.date_range(START, periods=150)
        return np.random.default_rng(4).poisson([300 if (d.day == 15 or d in peaks) else 100 for d in dates])

    assert last_day(counts([])[:137]).status == "ok"  # 15 July
    assert last_day(counts([pd.Timestamp("2023-07-20")])[:142]).status == "drift"


@pytest.mark.slow
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_a_change_of_the_clocks_does_not_page(zone):
    rng, hours = np.random.default_rng(5), pd.date_range("2024-02-17", "2024-03-12", freq="h", tz="America/New_York")
    counts = rng.poisson([150 if 8 <= hour.hour < 18 else 45 for hour in hours])
    times = (hours.repeat(counts) + pd.to_timedelta(rng.integers(0, 3600, counts.sum()), "s")).tz_convert("UTC")
    rows = pd.DataFrame({"at": times, "amount": rng.lognormal(3, 0.8, len(times))})
    is_past = rows["at"] < "2024-03-09"
    monitor = dw.Monitor(rows[is_past], time_column="at", window="1h", **({"timezone": zone} if zone else {}))
    assert not any(result.alarm for result in monitor.update(rows[~is_past]))


@pytest.mark.slow
@pytest.mark.parametrize("null", ["auto", "windows"])
def test_alpha_holds_on_independent_rows_in_windows_of_time(null):
    """Here the statistics that only the past can judge take part: counts, levels, timing and novelty."""
    flagged = []
    for seed in range(4):
        rows = loads(np.random.default_rng(seed).poisson(300, 56 + 100), seed)
        rows = rows.assign(**gaussian(len(rows), seed, 2), shop=np.random.default_rng(seed).choice([*"abc"], len(rows)))
        is_past = rows["at"] < START + pd.Timedelta(days=56)
        monitor = dw.Monitor(rows[is_past], **DAILY, null=null, alpha=0.05, min_effect=0, rolling=56)
        flagged += [result.status == "drift" for result in monitor.update(rows[~is_past])]
    assert np.mean(flagged) <= 0.05
