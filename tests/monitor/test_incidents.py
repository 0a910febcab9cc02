"""When alarms open and close, and how the reference moves on."""

import functools

import numpy as np
import pytest

import driftwatch as dw
from driftwatch.cli.demo import flight_days
from tests.monitor.streams import openings, replay
from tests.support import gaussian, sales

pytestmark = pytest.mark.slow

ROWS = 400


def shifted(shifts, seed, wander=0.0):
    """A window for each shift of x1. With `wander`, each window also has a level of its own, as real days do."""
    frame = gaussian(ROWS * len(shifts), seed, 2)
    frame += np.repeat(np.random.default_rng([seed, 1]).normal(0, wander, (len(shifts), 2)), ROWS, axis=0)
    frame["x1"] += np.repeat(shifts, ROWS)
    return frame


@functools.cache
def reference(null):
    if null == "sampling":
        return dw.fit(shifted([0] * 150, 60), window=ROWS, null=null)
    return dw.fit(shifted([0] * 56, 61, wander=0.15), window=ROWS)


def feed(monitor, null, shifts, seed):
    results = monitor.update(shifted(shifts, seed, wander=0.15 * (null == "windows")))
    assert {result.null for result in results} == {null}
    return results


both_nulls = pytest.mark.parametrize("null", ["sampling", "windows"])


@both_nulls
def test_clean_data_keeps_to_the_alarm_budget(null):
    """With `alpha` and `min_effect` out of the way and a small budget, the budget alone holds the alarms back."""
    monitor = dw.Monitor(reference(null), alarm_budget=10, alpha=0.2, min_effect=0)
    results = feed(monitor, null, [0] * 600, 62)
    # Where windows vary, the bands are wider than any budget asks.
    assert len(openings(results)) == monitor.status.alarms >= (3 if null == "sampling" else 0)
    # An alarm can open only in a quiet spell, so one that never closed must not pass for a low rate.
    quiet = sum(not result.alarm for result in results)
    assert quiet > 400
    assert quiet >= 10 * monitor.status.alarms


@both_nulls
def test_a_strong_change_opens_one_incident_at_once_and_recovery_closes_it(null):
    results = feed(dw.Monitor(reference(null)), null, [0] * 6 + [3] * 20 + [0] * 20, 63)
    # It closes with the third calm window in a row. A clean window can look restless by chance, and delay that.
    closed = [result.alarm for result in results].index(False, 6)
    assert openings(results) == [6]
    assert 28 <= closed <= 34
    assert {(result.incident.since, result.incident.cause[0]) for result in results[6:closed]} == {(6 * ROWS, "x1")}


@pytest.mark.parametrize("shift", [0.1, 0.15, 0.22])
def test_a_weak_change_adds_up_to_one_incident(shift):
    results = feed(dw.Monitor(reference("sampling")), "sampling", [0] * 10 + [shift] * 90 + [0] * 50, 64)
    [opened] = openings(results)
    assert 10 <= opened < 45
    assert all(result.alarm and result.incident.cause[0] == "x1" for result in results[opened:100])
    assert not results[-1].alarm


def test_a_weak_change_adds_up_although_the_reference_rolls():
    """It takes about five windows. The reference is fitted anew every three."""
    delays = []
    for seed in range(6):
        monitor = dw.Monitor(shifted([0] * 42, 200 + seed), window=ROWS, null="sampling", rolling=42)
        results = feed(monitor, "sampling", [0.14] * 12, 300 + seed)
        delays += openings(results)[:1]
    assert len(delays) >= 5


def test_sums_that_are_carried_over_keep_to_the_alarm_budget():
    monitor = dw.Monitor(reference("sampling"), rolling=56, alarm_budget=25, min_effect=0)
    feed(monitor, "sampling", [0] * 250, 79)
    assert monitor.status.alarms <= 10


def test_a_window_with_too_few_rows_closes_no_incident():
    monitor = dw.Monitor(reference("sampling"), window="file")
    monitor.update(shifted([3], 65))
    results = [result for seed in range(5) for result in monitor.update(gaussian(10, seed, 2))]
    assert [(result.status, result.alarm) for result in results] == [("too_few_rows", True)] * 5


@both_nulls
def test_an_accepted_change_is_normal_and_the_next_one_is_a_new_incident(null):
    monitor = dw.Monitor(reference(null))
    feed(monitor, null, [0] * 5 + [3] * 4, 66)
    monitor.accept()
    assert monitor.status.incident is None
    [result] = feed(monitor, null, [0], 67)  # What was normal until the accept.
    assert (result.incident.since, result.incident.cause[0], monitor.status.alarms) == (9 * ROWS, "x1", 2)
    assert result.running.rows <= ROWS
    assert [result.alarm for result in feed(monitor, null, [3] * 12, 68)] == [True] * 2 + [False] * 10


def test_accepting_twice_does_not_bring_back_the_old_normal():
    monitor = dw.Monitor(reference("sampling"))
    feed(monitor, "sampling", [0] * 8 + [3] * 4, 69)
    monitor.accept()
    monitor.accept()
    assert not any(result.alarm for result in feed(monitor, "sampling", [3] * 5, 70))


@pytest.mark.parametrize("recovered", [2, 6])
def test_a_fault_that_is_over_is_not_accepted(recovered):
    monitor = dw.Monitor(reference("sampling"))
    feed(monitor, "sampling", [0] * 3 + [3] * 4 + [0] * recovered, 71)
    monitor.accept()
    assert [result.alarm for result in feed(monitor, "sampling", [0, 0, 0, 3], 72)] == [False] * 3 + [True]


@both_nulls
def test_accept_after_adopts_only_a_change_that_lasts(null):
    monitor = dw.Monitor(reference(null), accept_after=5)
    results = feed(monitor, null, [3] * 3 + [0] * 5 + [3] * 20, 73)
    assert [result.alarm for result in results] == [True] * 5 + [False] * 3 + [True] * 5 + [False] * 15


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.drop(columns="rating"),
        lambda frame: frame.assign(shop=frame.shop.str.upper()),
        lambda frame: frame.assign(weight=1.0),
        lambda frame: frame.assign(schema=8),
        lambda frame: frame.assign(quantity="x" + frame.quantity.astype(str)),
    ],
    ids=["lost column", "new categories", "stuck", "new constant", "new type"],
)
def test_any_kind_of_change_can_be_accepted(change):
    monitor = dw.Monitor(sales(8000, 74), window=800, accept_after=3, by="express")
    results = replay(monitor, [change(sales(6400, 75))])
    assert [result.alarm for result in results] == [True] * 3 + [False] * 5


def test_a_rolling_reference_follows_a_trend_and_never_absorbs_an_incident():
    before, stream = shifted([0] * 30, 76), shifted(np.arange(100) * 0.003, 77)
    stream.loc[60 * ROWS :, "x0"] += 1
    fixed = dw.Monitor(before, window=ROWS).update(stream)
    rolling = dw.Monitor(before, window=ROWS, rolling=28).update(stream)
    assert fixed[59].alarm
    assert openings(rolling) == [60]
    assert all(result.alarm and result.cause[0] == "x0" for result in rolling[60:])


def test_real_days_stay_quiet_after_an_accept():
    days = [day.to_pandas() for day in flight_days()[:120]]
    days = [days[index].drop(columns="scheduled") for index in np.random.default_rng(78).permutation(len(days))]
    days = [day.assign(at=np.datetime64("2022-01-01T12") + np.timedelta64(i, "D")) for i, day in enumerate(days)]
    monitor = dw.Monitor(days[:56], time_column="at", window="1d", accept_after=4)
    results = replay(monitor, (day.assign(distance=day.distance * 1.609) for day in days[56:]))
    assert {result.null for result in results} == {"windows"}
    assert all(result.alarm for result in results[1:4])
    assert not any(result.alarm and "distance" in result.incident.cause for result in results[4:])  # Storms do page.
    assert np.mean([result.status == "drift" for result in results[5:]]) <= 0.1
