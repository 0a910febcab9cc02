"""Faults of a load as a whole: too few rows, none, or the same ones again."""

import collections
import functools

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.encode.sketch import SIZE, Sketch
from tests.shop import DAILY, day, days, found, monitor_of, watch


@functools.cache
def reference(**options):
    return dw.fit(pd.concat(days(0, 28)), **DAILY, **options)


def third_day(frame, fitted=None, **options):
    """The verdict on a Wednesday that lies between ordinary days."""
    return watch(dw.Monitor(fitted or reference(), **options), [day(28), day(29), frame, day(31)])[2]


def test_each_day_is_told_the_rows_of_days_like_it():
    week = watch(dw.Monitor(reference()), days(28, 35))
    assert [result.findings for result in week] == [[]] * 7
    assert all(result.rows.expected[0] <= result.rows.current <= result.rows.expected[1] for result in week)
    monday, saturday = week[0].rows, week[5].rows
    assert saturday.current < monday.expected[0] < monday.current > saturday.expected[1]


@pytest.mark.slow
@pytest.mark.parametrize("kept", [200, 10, 0])
def test_lost_rows_are_a_finding_that_blames_no_column(kept):
    result = third_day(day(30).sample(kept, random_state=0).sort_values("at"))
    assert (result.status, found(result), result.cause) == ("drift", [("volume",)], [])
    assert result.findings[0].summary.startswith(f"{kept} rows, where a ")
    assert result.alarm or kept == 200


def test_a_window_that_the_data_ends_in_is_not_judged_for_volume():
    [*_, last] = watch(dw.Monitor(reference()), [day(28), day(29)[:120]])
    assert (last.status, last.rows.expected) == ("ok", None)


def test_a_shop_that_is_shut_on_sundays_is_not_flagged_for_it():
    def open_days(first, last):
        return [day(number) for number in range(first, last) if number % 7 != 6]

    results = watch(monitor_of(open_days(0, 28)), open_days(28, 37))
    assert [result.status for result in results] == ["ok"] * 9
    assert (results[6].rows.current, results[6].rows.expected[0]) == (0, 0)


@pytest.mark.slow
def test_a_segment_has_a_volume_of_its_own():
    wednesday = day(30)
    result = third_day(wednesday[wednesday.depot != "east"], reference(by="depot"))
    assert ("volume", "east") in [(finding.check, finding.segment) for finding in result.findings]


@pytest.mark.slow
def test_a_stream_that_starts_with_more_rows_sets_the_level():
    stream = days(28, 40, rows=1600)
    stream[10] = stream[10][::3]
    results = watch(dw.Monitor(reference()), stream)
    assert any("times the rows" in note for note in results[0].notes)
    assert [result.status for result in results] == ["ok"] * 10 + ["drift", "ok"]


def test_a_stream_that_starts_with_fewer_rows_opens_an_incident():
    results = watch(dw.Monitor(reference()), days(28, 33, rows=100))
    assert [(result.alarm, found(result)) for result in results] == [(True, [("volume",)])] * 5


def test_one_thin_first_day_is_not_taken_for_the_level():
    results = watch(dw.Monitor(reference()), [day(28)[::3], *days(29, 33)])
    assert [result.status for result in results] == ["drift"] + ["ok"] * 4


def test_an_accepted_level_keeps_the_pattern_of_the_week():
    monitor = dw.Monitor(reference())
    assert watch(monitor, [day(28), *days(29, 33, rows=1200)])[-1].alarm
    monitor.accept()
    results = watch(monitor, [*days(33, 36, rows=1200), day(36, rows=500)])
    assert [found(result) for result in results] == [[], [], [], [("volume",)]]


@pytest.mark.parametrize("share", [1, 0.06])
def test_rows_that_came_twice_are_duplicates_before_they_are_volume(share):
    result = third_day(pd.concat([day(30), day(30).sample(frac=share, random_state=0)]).sort_values("at"))
    assert (found(result)[0], result.cause) == (("duplicates",), [])


def test_the_day_before_under_a_new_date():
    result = third_day(day(29).assign(at=lambda frame: frame["at"] + pd.Timedelta(days=1)))
    assert found(result) == [("duplicates",)]
    assert "the window before" in result.findings[0].summary


def test_a_key_repeats_although_its_rows_differ():
    def with_key(frame):
        return frame.assign(line=np.arange(len(frame)) // 7, receipt=np.arange(len(frame)) % 7)

    before, now = (with_key(pd.concat(days(first, first + 4))).drop(columns="at") for first in (0, 7))
    now = now[: len(before)]
    clashing = pd.concat([now[200:], now[200:400].assign(total=now.total[:200].to_numpy())])
    assert "duplicates" not in [f.check for f in dw.compare(before, now, key=["line", "receipt"]).findings]
    assert "duplicates" in [f.check for f in dw.compare(before, clashing, key=["line", "receipt"]).findings]


@pytest.mark.slow
@pytest.mark.parametrize("values", [30, 1000, 30_000])
def test_rows_that_repeat_by_chance_are_no_fault_in_a_table_of_any_size(values):
    rng = np.random.default_rng(values)
    before = {"cents": rng.integers(0, values, 1000) / 100}
    for rows in 100, 1000, 40_000:
        assert dw.compare(before, {"cents": rng.integers(0, values, rows) / 100}).findings == []


@pytest.mark.parametrize("values", [100, 1000, 30_000])
def test_a_load_that_ran_twice_is_told_from_rows_that_repeat_by_chance(values):
    before, now = np.random.default_rng(values).integers(0, values, (2, 1000)) / 100
    assert found(dw.compare({"cents": before}, {"cents": np.tile(now, 2)}))[0] == ("duplicates",)


def test_unequal_sizes_are_only_a_note_in_a_comparison():
    result = dw.compare(reference(), day(30)[::4])
    assert result.status == "ok"
    assert any(note.startswith("The sizes differ") for note in result.notes)


def test_a_check_can_be_skipped_by_its_name():
    assert third_day(day(30)[::3], skip_checks=["volume"]).status == "ok"
    with pytest.raises(dw.DriftwatchError, match=r"'volumes', but the checks are .*volume"):
        dw.Monitor(reference(), skip_checks=["volumes"])


@pytest.mark.parametrize("distinct", [10, 900, 50_000])
def test_sketches_of_pieces_add_up_to_the_exact_counts_of_the_smallest_keys(distinct):
    rng = np.random.default_rng(distinct)
    hashes = rng.choice(rng.integers(0, 2**64, distinct, np.uint64), 30_000)
    first, second, third = map(Sketch.of, np.split(hashes, [100, 20_000]))
    total = third + first + second
    expected = sorted(collections.Counter(hashes.tolist()).items())[:SIZE]
    assert list(zip(total.hashes.tolist(), total.copies.tolist(), strict=True)) == expected
    assert total.rows == len(hashes)
