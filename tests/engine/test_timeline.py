"""Which question a comparison asks, and what each finds."""

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.explanation.losses import lost_windows, shifted_times
from driftwatch.options import FitOptions
from driftwatch.outputs.ci import markdown
from driftwatch.outputs.sentences import headline
from tests import shop
from tests.support import sales, write

COLUMNS = ["at", "depot", "total"]


def days(first, last, rows=150):
    return pd.concat(shop.days(first, last, rows=rows), ignore_index=True)[COLUMNS]


@pytest.fixture(scope="module")
def before():
    return days(0, 21)


@pytest.fixture(scope="module")
def after():
    return days(21, 35)


def on(rows, date):
    return rows["at"].dt.floor("D") == date


def test_two_periods_are_judged_by_windows_unasked(before, after):
    result = dw.compare(before, after)
    assert (result.status, result.null) == ("ok", "windows")
    question = result.to_dict()["question"]
    assert (question["kind"], question["time_column"], question["window"]) == ("two_periods", "at", "1d")
    for output in result.to_html(), markdown(result, "orders"):
        assert "Two periods, by at: 2023-05-22 to 2023-06-04 against 2023-05-01 to 2023-05-21" in output


@pytest.mark.parametrize("options", [{"null": "sampling"}, {"window": 500}])
def test_options_that_say_how_to_judge_leave_no_question(before, after, options):
    assert dw.compare(before, after, **options).question is None


def test_without_times_that_is_said():
    result = dw.compare(sales(500, 0), sales(500, 1))
    assert (result.question.kind, result.null) == ("no_time", "sampling")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["times", "seconds", "folders", "fitted"])
def test_one_broken_day_is_named_and_shown(before, after, tmp_path, form):
    sides = [before, after.assign(total=after.total.mask(on(after, "2023-05-25"), after.total * 100))]
    if form == "seconds":
        sides = [rows.assign(at=(rows["at"] - pd.Timestamp(0)).dt.total_seconds()) for rows in sides]
    elif form == "folders":
        for name, rows in zip("ab", sides, strict=True):
            for date, own in rows.groupby(rows["at"].dt.date):
                (tmp_path / name / f"day={date}").mkdir(parents=True)
                own.drop(columns="at").to_csv(tmp_path / name / f"day={date}" / "rows.csv", index=False)
        sides = [tmp_path / "a", tmp_path / "b"]
    elif form == "fitted":
        sides[0] = dw.fit(before, **shop.DAILY)
    result = dw.compare(*sides)
    assert (result.cause, result.findings[0].window) == (["total"], "2023-05-25T00:00:00Z")
    assert "in the window from 2023-05-25" in headline(result)
    assert min(example.values["total"] for example in result.examples) > 300


def test_a_fault_in_all_windows_is_told_of_the_whole(before, after):
    result = dw.compare(before, after.assign(total=after.total * 100))
    assert [(finding.columns, finding.window) for finding in result.findings] == [(["total"], None)]


def test_a_day_without_rows_is_named_but_a_sample_of_a_period_is_no_loss(before, after):
    [finding] = dw.compare(before, after[~on(after, "2023-05-25")]).findings
    assert (finding.check, finding.value, finding.window) == ("volume", 0, "2023-05-25T00:00:00Z")
    assert dw.compare(before, after[::3]).status == "ok"


def test_the_first_hours_of_a_day_are_not_held_against_whole_days():
    old, new = (
        rows.assign(total=rows.total + 5 * rows["at"].dt.hour) for rows in (days(0, 21, 400), days(21, 35, 400))
    )
    assert dw.compare(old, new[new["at"] < "2023-06-04 04:00"]).status == "ok"


def test_a_guessed_time_column_is_still_watched(before, after):
    assert dw.compare(before, after.assign(at=after["at"].mask(after.index % 3 == 0))).cause == ["at"]
    assert dw.compare(before, after.drop(columns="at")).cause == ["at"]


def test_times_that_one_side_lacks_are_mentioned(before, after):
    assert "The times in at cannot be read on both sides" in dw.compare(before, after.assign(at="soon")).to_html()


def test_a_period_that_has_moved_on_has_lost_nothing_and_nor_has_a_table_that_grew(before):
    moved, grown = dw.compare(before, days(4, 25)), dw.compare(before, days(0, 23))
    assert (moved.question.kind, moved.status) == ("two_periods", "ok")
    assert (grown.question.kind, grown.status) == ("same_period", "ok")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kept", "words"),
    [
        (lambda at: at.dt.month != 6, "a lost month: no rows in 2023-06-01 to 2023-06-30"),
        (lambda at: at < "2023-07-28", "4 lost days: no rows in 2023-07-28 to 2023-07-31"),
        (lambda at: at.dt.day_of_year != 130, "a lost day: no rows in 2023-05-10,"),
        (lambda at: (at.dt.day_of_year != 130) | (at.dt.hour < 9), " rows in 2023-05-10, where"),
    ],
)
def test_what_a_copy_has_lost_is_named(kept, words):
    table = days(0, 92, rows=110)
    result = dw.compare(table, table[kept(table["at"])])
    assert (result.question.kind, result.cause, result.severity) == ("same_period", [], "broken")
    assert words in headline(result)


@pytest.mark.parametrize(("hours", "words"), [(5, "by 5 hours, to later"), (-1, "by 1 hour, to earlier")])
def test_shifted_times_are_named_in_a_copy_and_in_a_split(before, hours, words):
    opened = before[before["at"].dt.hour.between(9, 12)]
    for old, new in (before, before), (opened[::2], opened[1::2]):
        result = dw.compare(old, new.assign(at=new["at"] + pd.Timedelta(hours=hours)))
        assert words in result.findings[0].summary


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "share"), [(3, 0.5), (100, 0.02), (60, 0.2), (200, 0.8)])
def test_a_random_split_is_seldom_said_to_have_lost_or_shifted_anything(rows, share):
    options, rng, flagged = FitOptions(**shop.DAILY), np.random.default_rng(0), 0
    for _ in range(100):
        counts = rng.poisson(rows * rng.lognormal(0, 0.5, 60))
        split = rng.binomial(counts, share)
        sides = ({key: n for key, n in enumerate(side.tolist()) if n} for side in (counts - split, split))
        times = (rng.normal(5e10, 1e10, side.sum()).astype(np.int64) for side in (counts - split, split))
        flagged += bool(lost_windows(*sides, options) or shifted_times(*times, 0, options))
    assert flagged <= 2


def test_the_title_of_a_filtered_comparison_names_its_periods(before, after, tmp_path):
    table = write(pd.concat([before, after]), tmp_path / "orders.parquet")
    page = dw.compare(table, table, reference_filter="at < '2023-05-22'", filter="at >= '2023-05-22'").to_html()
    assert "2023-05-22 to 2023-06-04 against 2023-05-01 to 2023-05-21 · driftwatch</title>" in page
    depots = dw.compare(table, table, reference_filter="depot = 'east'", filter="depot = 'west'", columns=["total"])
    assert "west" in depots.to_html()
    assert "west" not in depots.to_html(hide_values=True)


def test_a_clock_that_turns_into_text_is_drift_only_if_that_is_no_time():
    before, now = days(0, 25), days(25, 50)
    assert dw.compare(before, now.assign(at=now["at"].astype(str))).status == "ok"
    assert dw.compare(before, now.assign(at="unknown date")).cause == ["at"]
