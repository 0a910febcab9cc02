import time
from dataclasses import replace

import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.monitor.health import Counters, problems, with_counts_noted
from driftwatch.results import MonitorStatus, Rows
from tests.service.fakes import window
from tests.support import gaussian

START, HOUR, WEEK = 1_700_000_000, 3600, 7 * 86_400


class Feed:
    """The status of a monitor, as time passes and input arrives."""

    def __init__(self, **status):
        self.now = START
        self.status = with_counts_noted(MonitorStatus("orders", reference_window_rows=900, **status), START)
        self.judge()

    def arrive(self, after, rows=0, **rejected):
        self.now += after
        status = with_counts_noted(self.status, self.now)
        rejected = {reason: status.rejected.get(reason, 0) + count for reason, count in rejected.items()}
        heard = self.now if rows else status.last_row_time
        self.status = replace(status, rows=status.rows + rows, rejected=status.rejected | rejected, last_row_time=heard)
        return self

    def judge(self):
        self.status = replace(self.status, _counts_at_verdict=Counters.of(self.status, self.now))
        return self

    def problems(self, after=0):
        return {problem.name: problem.down for problem in problems(self.status, True, self.now + after)}


def test_silence_is_a_stall_also_before_the_first_row():
    assert Feed().problems(after=HOUR - 1) == {}
    assert Feed().problems(after=HOUR + 1) == {"stalled": False}
    assert Feed().arrive(HOUR, 5).problems(after=HOUR - 1) == {}
    assert Feed(stall_after=26 * HOUR).arrive(1, 5).problems(after=25 * HOUR) == {}


@pytest.mark.parametrize(
    ("rejected", "found"),
    [
        ({"late": 100}, {}),
        ({"late": 101}, {"rejecting": False}),
        ({"unreadable_file": 1}, {"rejecting": False}),
        ({"late": 6000}, {"rejecting": True}),
    ],
)
def test_input_that_is_set_aside_counts_for_half_an_hour(rejected, found):
    feed = Feed().arrive(100, 1_000_000).arrive(HOUR, 10_000, **rejected).judge()
    assert feed.problems(after=29 * 60) == found
    assert feed.problems(after=32 * 60) == {}


@pytest.mark.parametrize("bad", [{"rows": 900, "late": 900}, {"unreadable_file": 1}])
def test_a_daily_feed_that_is_all_set_aside_is_down_until_its_next_verdict(bad):
    feed = Feed(stall_after=WEEK).arrive(100, 900).judge().arrive(24 * HOUR, **bad)
    assert feed.problems(after=20 * HOUR) == {"rejecting": True}
    assert feed.arrive(24 * HOUR, 900).judge().problems() == {}


def test_volume_is_low_by_the_last_window_or_by_the_rate_of_a_week_ago():
    assert Feed(last=window(rows=Rows(5000, 89))).problems() == {"low_volume": False}
    assert Feed(last=window(rows=Rows(5000, 90))).problems() == {}
    feed = Feed()
    for _ in range(9 * 24 * 6):
        feed.arrive(600, 1000)
    assert feed.problems() == {}
    assert len(feed.status._earlier_counts) < 210
    for _ in range(20):
        feed.arrive(600, 50)
    assert feed.problems() == {"low_volume": False}


def test_a_window_that_is_expected_to_be_empty_is_no_problem():
    def empty(expected):
        return Feed(last=window(status="too_few_rows", rows=Rows(5000, 0, expected=expected)))

    assert empty((0, 12)).problems() == {}
    assert empty((800, 1000)).problems() == empty(None).problems() == {"low_volume": False, "too_few_rows": False}


def test_a_real_monitor_that_sets_most_rows_aside_is_down():
    def rows(days, seed):
        return gaussian(100 * days, seed).assign(t=pd.date_range("2024-01-01", periods=100 * days, freq="864s"))

    monitor = dw.Monitor(rows(10, 0), time_column="t", window="1d", stall_after="2d")
    monitor.update(rows(3, 1))
    assert problems(monitor.status, True, time.time() + 24 * HOUR) == []
    monitor.update(rows(2, 2).assign(t=pd.NaT))
    [problem] = problems(monitor.status, True, time.time())
    assert (problem.name, problem.down) == ("rejecting", True)
    assert "200 rows" in problem.sentence
