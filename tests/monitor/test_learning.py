"""What a monitor learns from, and what it refuses to: the calendar, broken windows, and changes that last."""

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from tests.shop import DAILY, MONDAY, day, days, found, monitor_of, watch


def scaled(frame, factor, name="total"):
    return frame.assign(**{name: (frame[name] * factor).round(2 if name == "total" else 1)})


@pytest.mark.slow
def test_a_sunday_is_judged_against_sundays_and_the_summary_says_so():
    def shop(number, sunday=None):
        return scaled(day(number), 2 if (number % 7 == 6 if sunday is None else sunday) else 1)

    monitor = monitor_of([shop(number) for number in range(42)])
    stream = [*map(shop, range(42, 51)), shop(51, sunday=True), *map(shop, range(52, 55)), shop(55, sunday=False)]
    results = watch(monitor, stream)
    assert [result.window.index for result in results if result.cause == ["total"]] == [9, 13]
    assert results[13].findings[0].summary.endswith("for a Sunday")
    assert dw.inspect(pd.concat(map(shop, range(42))), **DAILY).suspect_windows == []


@pytest.mark.slow
def test_hourly_windows_keep_whole_weeks_however_few_are_to_roll():
    def hour(number):
        rng, is_weekend = np.random.default_rng(number), number // 24 % 7 >= 5
        start, rows = MONDAY + pd.Timedelta(hours=number), rng.poisson(60 if is_weekend else 200)
        times = start + pd.to_timedelta(np.sort(rng.integers(0, 3600, rows)), "s")
        return pd.DataFrame({"at": times, "wait": rng.gamma(8 if is_weekend else 4, 2, rows)})

    monitor = dw.Monitor(pd.concat(map(hour, range(336))), time_column="at", window="1h", rolling=24)
    results = watch(monitor, list(map(hour, range(336, 336 + 180))))
    assert sum(result.status == "drift" for result in results) <= 2
    assert not any(result.alarm for result in results)


def test_a_special_day_is_neither_paged_for_nor_learned_but_a_gross_fault_on_it_counts():
    special = [f"{MONDAY + pd.Timedelta(days=number):%F}" for number in (29, 30, 31, 32)]
    monitor = monitor_of(days(0, 28), special_days=special, rolling=28)
    busy = [scaled(day(number, rows=1200), 1.8) for number in (29, 30)]
    results = watch(monitor, [day(28), *busy, scaled(day(32), 100), day(33), scaled(day(34), 1.8)])
    assert [result.status for result in results] == ["ok", "ok", "ok", "ok", "drift", "ok", "drift"]
    assert results[4].cause == results[6].cause == ["total"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "broken", [(7,), (3, 12, 26), tuple(range(32, 40))], ids=["one", "spread", "a fifth at the end"]
)
def test_broken_windows_of_the_reference_are_named_and_excuse_nothing(broken):
    history = pd.concat(scaled(day(number), 2.5 if number in broken else 1) for number in range(40))
    inspection = dw.inspect(history, **DAILY)
    starts = [f"{MONDAY + pd.Timedelta(days=number):%F}" for number in broken]
    assert [(w.start[:10], w.columns) for w in inspection.suspect_windows] == [(start, ["total"]) for start in starts]
    first, second = watch(dw.Monitor(history, **DAILY), [day(40), scaled(day(41), 2.5)])
    assert (first.status, second.cause) == ("ok", ["total"])
    assert any(starts[0] in note for note in first.notes)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "becomes_ordinary"), [("sale", True), ("nulls", False)])
def test_a_kind_of_window_that_recurs_becomes_ordinary_unless_it_is_a_fault_of_form(fault, becomes_ordinary):
    def odd(number):
        frame = day(number)
        return scaled(frame, 0.5) if fault == "sale" else frame.assign(total=frame.total.mask(frame.index % 5 == 0))

    odd_days = [30, 38, 47, 57, 65, 74, 83]
    stream = [odd(number) if number in odd_days else day(number) for number in range(28, 88)]
    results = watch(monitor_of(days(0, 28), rolling=56), [*stream, scaled(day(88), 3)])
    flagged = [number for number, result in enumerate(results, 28) if result.cause == ["total"]]
    assert flagged[:4] + flagged[-1:] == [*odd_days[:4], 88]
    assert {day in flagged for day in odd_days[-2:]} == {not becomes_ordinary}


@pytest.mark.slow
def test_a_gross_fault_keeps_its_alarm_while_everything_else_rolls_on():
    """The catalogue turns over all the while, so a reference that stood still would soon flag every product."""

    def shop(number, factor=1):
        frame = scaled(day(number), factor).drop(columns="aisle")
        return frame.assign(product="p" + (frame["product"].str[1:].astype(int) + 2 * number).astype(str))

    monitor = monitor_of([shop(number) for number in range(28)], rolling=28)
    broken = watch(monitor, [shop(number, 3) for number in range(28, 80)])
    assert all(result.alarm and result.incident.cause == ["total"] for result in broken)
    assert monitor.status.alarms == 1
    repaired = watch(monitor, [shop(number) for number in range(80, 86)])
    assert [(result.status, result.alarm) for result in repaired] == [("ok", True)] * 2 + [("ok", False)] * 4


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "holds"), [(2, False), (100, True)])
def test_a_change_in_one_slice_pages_once_and_holds_the_alarm_only_if_its_values_cannot_be(factor, holds):
    def shop(number, factor=1):
        frame = day(number, rows=1500)[["at", "depot", "weight"]]
        return frame.assign(weight=frame.weight.mask(frame.depot == "harbour", (frame.weight * factor).round(1)))

    monitor = monitor_of(map(shop, range(56)), rolling=56)
    results = watch(monitor, [shop(number, factor) for number in range(56, 68)])
    assert (results[2].incident.cause, results[2].where.value) == (["weight"], "harbour")
    assert (monitor.status.alarms, results[-1].alarm) == (1, holds)


@pytest.mark.slow
def test_a_small_change_that_lasts_settles_and_blinds_nothing():
    def opened(number):
        frame = day(number)
        return frame.assign(depot=frame.depot.mask(np.arange(len(frame)) % 11 == 0, "airport"))

    monitor = monitor_of(days(0, 28), rolling=28)
    results = watch(monitor, [*map(opened, range(28, 37)), scaled(opened(37), 2)])
    assert [result.cause for result in results] == [["depot"]] * 3 + [[]] * 6 + [["total"]]
    assert "now counts as ordinary" in results[2].notes[-1]
    assert not results[8].alarm


@pytest.mark.slow
def test_a_shift_pages_once_it_lasts_and_its_repair_does_not():
    def shop(number, share):
        frame = day(number, rows=1500)
        return frame.assign(depot=frame.depot.mask(np.arange(len(frame)) % 100 < share, "harbour"))

    monitor = monitor_of([shop(number, 0) for number in range(42)], rolling=42)
    results = watch(monitor, [shop(number, 45 * (number < 56)) for number in range(42, 66)])
    assert [(result.severity, result.alarm) for result in results[:3]] == [("shifted", False)] * 2 + [("shifted", True)]
    assert monitor.status.alarms == 1
    assert not any(result.alarm for result in results[8:])


@pytest.mark.slow
def test_a_fault_teaches_nothing_to_the_statistics_that_did_not_see_it():
    monitor = monitor_of(days(0, 42), rolling=42)
    results = watch(monitor, [scaled(day(number), 1.6 if number < 54 else 1) for number in range(42, 62)])
    assert [result.status for result in results] == ["drift"] * 12 + ["ok"] * 8


@pytest.mark.slow
def test_the_repair_of_a_ramp_that_was_followed_does_not_lock_the_alarm():
    monitor = monitor_of(days(0, 56), rolling=56)
    ramp = [scaled(day(number), 1.03 ** (number - 55)) for number in range(56, 80)]
    assert not any(result.alarm for result in watch(monitor, [*ramp, *days(80, 92)])[-4:])


@pytest.mark.slow
def test_one_flagged_day_does_not_excuse_the_same_fault_later():
    def with_placeholder(number):
        return day(number).assign(weight=lambda frame: frame.weight.mask(np.arange(len(frame)) % 40 == 0, -1))

    stream = [with_placeholder(28), *days(29, 37), with_placeholder(37)]
    results = watch(monitor_of(days(0, 28), rolling=28), stream)
    assert [found(result)[:1] != [] for result in results] == [True] + [False] * 8 + [True]


@pytest.mark.slow
def test_a_restart_changes_no_verdict(tmp_path):
    reference = dw.fit(pd.concat(days(0, 21)), **DAILY)
    stream = [day(21), day(22)[::3], *(scaled(frame, 3) for frame in days(23, 27)), day(27), day(29), day(30)]
    stream.append(stream[-1].assign(at=lambda frame: frame["at"] + pd.Timedelta(days=1)))
    steady, expected, resumed = dw.Monitor(reference, rolling=21), [], []
    for part in stream[:3], stream[3:9], stream[9:]:
        expected += watch(steady, part)
        with dw.Monitor(reference, rolling=21, state=tmp_path) as monitor:
            resumed += watch(monitor, part)
    assert [result.to_dict() for result in resumed] == [result.to_dict() for result in expected]
    assert found(resumed[-1]) == [("duplicates",)]
