"""When rows come, how late, at what limit, and whether they have come before."""

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from tests.shop import DAILY, day, days, watch


def loaded(frame):
    delays = np.random.default_rng(len(frame)).exponential(200, len(frame)).round()
    return frame.assign(loaded_at=frame["at"] + pd.to_timedelta(delays, "s"))


@pytest.fixture(scope="module")
def reference():
    return dw.fit(pd.concat(map(loaded, days(0, 28))), **DAILY)


def verdict(reference, change):
    frames = [loaded(day(28)), change(loaded(day(29))), loaded(day(30))]
    before, changed, _ = watch(dw.Monitor(reference), frames)
    assert before.status == "ok"
    return changed


def test_the_last_hours_of_a_day_are_lost(reference):
    result = verdict(reference, lambda frame: frame[frame["at"].dt.hour < 19])
    assert [finding.severity for finding in result.findings if finding.check == "timing"] == ["broken"]
    assert result.alarm


def test_rows_crowd_into_one_part_of_the_day(reference):
    def early(frame):
        shift = (frame["at"] - frame["at"].dt.normalize()) * (np.arange(len(frame)) % 2) * 0.8
        shift = shift.dt.floor("s")
        return frame.assign(at=frame["at"] - shift, loaded_at=frame.loaded_at - shift)

    [finding] = verdict(reference, early).findings
    assert (finding.check, finding.statistic) == ("timing", "rows in the first quarter of the window")
    assert finding.value == pytest.approx(0.62, abs=0.05)


def test_a_second_clock_lags(reference):
    result = verdict(reference, lambda frame: frame.assign(loaded_at=frame.loaded_at + pd.Timedelta(hours=6)))
    [finding] = result.findings
    assert (result.cause, finding.severity) == (["loaded_at"], "broken")
    assert finding.value - finding.expected == pytest.approx(6 * 3600, abs=60)


def test_values_are_piled_at_a_limit(reference):
    [finding] = verdict(reference, lambda frame: frame.assign(total=frame.total.clip(upper=35.5))).findings
    assert (finding.columns, finding.severity) == (["total"], "broken")
    assert "35.5" in finding.summary


def test_rows_come_again_under_new_keys_and_times(reference):
    def again(_):
        frame = loaded(day(28))
        later = {name: frame[name] + pd.Timedelta(days=1) for name in ("at", "loaded_at")}
        return frame.assign(**later, receipt=frame.receipt.str.replace("R028", "R029"))

    [finding] = verdict(reference, again).findings
    assert (finding.statistic, finding.value, finding.severity) == ("rows that the window before had too", 1, "broken")


def test_one_repeat_of_a_declared_key_is_drift_however_many_rows_there_are():
    history, last = pd.concat(days(0, 14)), day(14, rows=30_000)
    monitor = dw.Monitor(history, key="receipt", skip_checks=["volume"], **DAILY)
    [result] = watch(monitor, [last.assign(receipt=last.receipt.mask(last.index == 20_000, last.receipt[7]))])
    assert [(finding.check, finding.severity) for finding in result.findings] == [("duplicates", "broken")]
