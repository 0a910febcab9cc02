from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.errors import DataError, OptionError
from driftwatch.monitor import engine, measuring, spill
from tests.monitor.streams import dicts, pieces, ragged, replay, stamped
from tests.support import gaussian, sales


@pytest.fixture(scope="module")
def shop():
    return dw.fit(sales(12_000, 40), window=600)


@pytest.mark.slow
def test_batches_change_no_result(shop):
    stream = sales(5020, 41)
    stream.loc[2400:, "weight"] *= 2
    whole = replay(dw.Monitor(shop), [stream])
    assert [result.status for result in whole] == ["ok"] * 4 + ["drift"] * 4 + ["drift"]
    assert [(result.window.start, result.window.end) for result in whole[-2:]] == [(4200, 4800), (4800, 5020)]
    for batches in pieces(stream, 600), pieces(stream, 37), ragged(stream, 0, 9):
        assert dicts(replay(dw.Monitor(shop), batches)) == dicts(whole)


@pytest.mark.slow
def test_batches_change_no_result_of_time_windows():
    reference = dw.fit(stamped(sales(6000, 42), "2023-03-01", 9), time_column="at", window="1h")
    stream = stamped(sales(2400, 43), "2023-04-01", 9)
    stream.loc[1001, "at"] = None
    monitor = dw.Monitor(reference)
    whole = replay(monitor, [stream])
    sizes = [(result.rows.current, result.rows.rejected) for result in whole]
    assert sizes == [(400, 0), (400, 0), (399, 1), (400, 0), (400, 0), (400, 0)]
    assert (whole[0].window.start, whole[0].window.end) == ("2023-04-01T00:00:00Z", "2023-04-01T01:00:00Z")
    monitor.update(stream[:2].assign(at=stream["at"][:2] - pd.Timedelta(days=15)))
    assert (monitor.status.rows, monitor.status.rejected) == (2402, {"late": 2, "bad_time": 1})
    [result] = replay(monitor, [stamped(sales(400, 44), "2023-04-01 06:00", 9)])
    assert any(note.startswith("Set aside 2 (late). The first: a row of 2023-03-17T00:00:00Z") for note in result.notes)
    for batches in pieces(stream, 50), ragged(stream, 1, 5):
        assert dicts(replay(dw.Monitor(reference), batches)) == dicts(whole)


@pytest.mark.slow
def test_a_window_too_large_for_memory_is_spilled_and_every_row_is_judged(monkeypatch):
    reference = dw.fit(gaussian(70_000, 44, 2), window=150_000)
    stream = gaussian(300_000, 45, 2)
    stream.loc[150_000:, "x1"] += 0.2
    stream = pd.concat([part.sort_values("x0") for part in pieces(stream, 150_000)])
    monkeypatch.setattr(spill, "_CELLS_IN_MEMORY", 50_000)
    monkeypatch.setattr(measuring, "_CELLS_AT_ONCE", 50_000)
    monkeypatch.setattr(measuring, "take", None)  # Shuffling a whole window would call it.
    results = replay(dw.Monitor(reference), pieces(stream, 40_000))
    assert [(result.cause, result.rows.current) for result in results] == [([], 150_000), (["x1"], 150_000)]
    assert results[0].joint.rows > 100_000
    assert results[1].joint.drift
    assert dicts(replay(dw.Monitor(reference), ragged(stream, 2, 12))) == dicts(results)


def test_a_caller_may_reuse_its_arrays():
    monitor, rng = dw.Monitor({"x": gaussian(5000, 46)["x0"]}, window=1000), np.random.default_rng(47)
    buffer = rng.standard_normal(900)
    monitor.update({"x": buffer})
    buffer[:] = 99
    assert [result.status for result in monitor.flush()] == ["ok"]


def test_each_update_is_a_window_of_a_file(shop):
    monitor = dw.Monitor(shop, window="file", null="sampling")
    results = [result for rows in (700, 12, 90) for result in monitor.update(sales(rows, rows))]
    assert [(r.status, r.window.end) for r in results] == [("ok", 700), ("too_few_rows", 712), ("ok", 802)]
    assert monitor.status.windows == {"ok": 2, "too_few_rows": 1}
    assert results[1].running == results[0].running


@pytest.mark.slow
def test_a_fault_in_one_segment_opens_an_incident_that_names_it():
    monitor = dw.Monitor(sales(60_000, 48), window=4000, by="shop")
    stream = sales(16_000, 49)
    stream.loc[(stream.index >= 8000) & (stream.shop == "大阪"), "rating"] -= 0.9
    results = replay(monitor, [stream])
    assert [result.alarm for result in results] == [False, False, True, True]
    assert [(s.value, s.cause[0]) for s in results[-1].segments if s.status == "drift"] == [("大阪", "rating")]
    assert results[-1].incident.cause[0] == "rating"


def test_a_monitor_that_has_judged_nothing_says_so(caplog):
    monitor = dw.Monitor(stamped(gaussian(2000, 50), "2023-03-01", 9), time_column="at", window="1h")
    with pytest.raises(DataError, match="no time column 'at'"):
        monitor.update(gaussian(50, 51))
    assert replay(monitor, [gaussian(50, 51).assign(at="soon")]) == []
    assert "No window reports this yet: Set aside 50 (bad time)" in caplog.text
    assert "Nothing was judged" in caplog.text
    with pytest.raises(OptionError, match="nothing to accept yet"):
        monitor.accept()


def test_lateness_without_event_time_is_refused(shop):
    with pytest.raises(OptionError, match="--lateness needs windows of event time"):
        dw.Monitor(shop, lateness="5m")


def test_malformed_lines_of_a_file_given_to_update_are_counted(tmp_path):
    lines = sales(200, 1).to_csv(index=False).splitlines()
    (tmp_path / "rows.csv").write_text("\n".join([*lines[:50], "1,2", *lines[50:]]), encoding="utf-8")
    [result] = dw.Monitor(sales(2000, 0), window=200).update(tmp_path / "rows.csv")
    assert (result.rows.current, result.rows.rejected) == (200, 1)


@pytest.mark.parametrize("fault", ["stuck", "late", "no time"])
def test_rows_that_close_no_window_make_the_verdict_overdue(fault, monkeypatch):
    clock, rows = SimpleNamespace(time=lambda: 1000.0), stamped(gaussian(1200, 20, 2), "2023-01-01", 9)
    monkeypatch.setattr(engine, "time", clock)
    monitor = dw.Monitor(rows, time_column="at", window="1h")
    assert monitor.update(rows[:600])
    bad = rows[:50].assign(at={"stuck": rows["at"][599], "late": rows["at"][0], "no time": None}[fault])
    for hours, overdue in (9, False), (11, False), (12, True):  # The silence before them is not their fault.
        clock.time = lambda hours=hours: 3600.0 * hours
        assert (monitor.update(bad), monitor.status.overdue) == ([], overdue)
    assert monitor.update(rows[600:])
    assert not monitor.status.overdue


@pytest.mark.slow
def test_threads_may_share_a_monitor():
    monitor = dw.Monitor(gaussian(3000, 21, 2), window=100)
    with ThreadPoolExecutor(4) as pool:
        found = [result for some in pool.map(monitor.update, pieces(gaussian(8000, 22, 2), 70)) for result in some]
    assert sorted((r.window.index, r.window.start, r.rows.current) for r in found) == [
        (index, 100 * index, 100) for index in range(80)
    ]
