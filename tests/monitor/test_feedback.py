"""Muting, accepting, dismissing and undoing, from Python and through a folder; and a state whose options change."""

import contextlib
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from click.testing import CliRunner

import driftwatch as dw
from driftwatch.cli.main import commands
from driftwatch.errors import OptionError, StorageError
from driftwatch.monitor import requests
from driftwatch.monitor.journal import Action
from driftwatch.monitor.store import Store
from tests.monitor.streams import replay, send, stamped, stored, watch
from tests.monitor.test_store import ROWS, reference, windows  # noqa: F401
from tests.support import eventually

# ruff: noqa: F811


def shell(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def kinds(records):
    return [record.kind for record in records]


def days(count, seed, start, **shifts):
    return stamped(windows(count, seed, **shifts), start, 86_400 // ROWS)


@pytest.fixture(scope="module")
def daily():
    return dw.fit(days(20, 1, "2024-01-01"), time_column="at", window="1d", null="windows")


@pytest.mark.slow
@pytest.mark.parametrize("until", ["2024-02-03", date(2024, 2, 3), "2024-02-03T01:00+01:00"])
def test_a_mute_lasts_through_a_restart_and_ends_in_event_time(daily, tmp_path, until):
    with dw.Monitor(daily, state=tmp_path) as monitor:
        monitor.mute("X0", until, note="on sale")
    with dw.Monitor(daily, state=tmp_path) as monitor:
        assert monitor.status.muted == {"x0": "2024-02-03T00:00:00Z"}
        results = monitor.update(days(4, 20, "2024-02-01", x0=3)) + monitor.flush()
    assert [result.cause for result in results] == [[], [], ["x0"], ["x0"]]
    assert max(column.effect for column in results[0].columns) > 0.5
    assert [(a.kind, a.window, a.note) for a in monitor.store.actions()] == [
        ("mute", None, "on sale"),
        ("unmute", 1, None),
    ]
    assert monitor.status.muted == {}


def test_a_duration_counts_from_event_time(daily):
    monitor = dw.Monitor(daily)
    monitor.update(days(1, 21, "2024-02-01"))
    monitor.mute("x0", timedelta(days=3))
    assert "2024-02-04" < monitor.status.muted["x0"] < "2024-02-05T01"


@pytest.mark.slow
def test_a_mute_of_windows_of_rows_ends_by_the_clock(reference):
    monitor = dw.Monitor(reference)
    monitor.mute("x0", "2s")
    seeds = itertools.count(22)
    eventually(lambda: monitor.update(windows(1, next(seeds), x0=3))[0].alarm)
    assert kinds(monitor.store.actions()) == ["mute", "unmute"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "message"),
    [
        (Action("mute", ["nope"]), "no column 'nope'. It has 'x0', 'x1'"),
        (Action("mute"), "name the column"),
        (Action("mute", ["x0"], "soon"), "expected a date"),
        (Action("mute", ["x0"], "2001-01-01"), "has passed"),
        (Action("mute", ["x0"], note="!" * 3000), "at most 2,000"),
        (Action("unmute", ["x0"]), "'x0' is not muted"),
        (Action("accept"), "nothing to accept"),
        (Action("accept", until="3d"), "takes no --until"),
        (Action("dismiss"), "no incident is open"),
        (Action("dismiss", ["x0"]), "takes no column"),
        (Action("undo"), "nothing to undo"),
    ],
)
def test_feedback_that_is_refused_leaves_no_trace(reference, action, message):
    monitor = dw.Monitor(reference)
    before = monitor.status
    with pytest.raises(OptionError, match=message):
        monitor.act(action)
    assert (monitor.status, monitor.store.actions()) == (before, [])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["accept", "dismiss"])
def test_an_undo_at_once_is_as_if_nothing_had_been_done(reference, tmp_path, kind):
    rows, untouched = windows(6, 23, x0=3), dw.Monitor(reference)
    with dw.Monitor(reference, state=tmp_path) as monitor:
        monitor.update(rows[:600])
        getattr(monitor, kind)()
        assert (monitor.status.incident, monitor.status.undoable) == (None, kind)
    assert send(tmp_path, "undo").summary.endswith("Incident 1 is open again.")
    with dw.Monitor(reference, state=tmp_path) as monitor:
        assert monitor.update(rows[600:]) == untouched.update(rows)[3:]
    [incident] = monitor.store.incidents()
    assert (incident.until, kinds(incident.actions)) == (None, [kind, "undo"])
    assert (kinds(monitor.store.events()), monitor.status.alarms) == (["opened", "closed", "opened"], 1)


def test_a_later_undo_brings_back_the_reference_but_not_the_old_incident(reference, caplog):
    monitor = dw.Monitor(reference)
    monitor.update(windows(2, 24, x0=3))
    monitor.accept()
    assert "rests on only 2 windows" in caplog.text
    assert monitor.update(windows(2, 25))[-1].alarm
    monitor.undo()
    results = monitor.update(windows(4, 26))
    assert ({result.status for result in results}, results[-1].alarm) == ({"ok"}, False)
    assert (kinds(monitor.store.events()), monitor.status.alarms) == (["opened", "closed"] * 2, 2)


@pytest.mark.slow
def test_the_commands_reach_an_idle_monitor_and_show_in_history(reference, tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "ops")
    with dw.Monitor(reference, state=tmp_path) as monitor:
        monitor.update(windows(3, 27, x0=3, x1=3))
        assert "rests on only" in shell("accept", tmp_path, "--column", "x0", "--note", "new\x1b[2Junit").stderr
        assert monitor.update(windows(1, 28, x0=3, x1=3))[0].cause == ["x1"]
        assert shell("mute", tmp_path, "x1").stdout.endswith("Incident 1 is closed.\n")
        refused = shell("mute", tmp_path, "nope")
        assert (refused.exit_code, "no column 'nope'" in refused.stderr) == (2, True)
    assert shell("unmute", tmp_path, "x1").exit_code == 0
    text = shell("history", tmp_path).stdout
    assert ("accept by ops: Accepted" in text, "Note: new" in text, "\x1b[2J" in text) == (True, True, False)
    lines = map(json.loads, shell("history", tmp_path, "--json").stdout.splitlines())
    assert [[a["kind"] for a in line.get("actions", [])] for line in lines] == [[], [], ["accept"], ["mute", "unmute"]]


def test_a_request_whose_sender_has_gone_is_dropped(reference, tmp_path, monkeypatch):
    def killed(*arguments):
        raise SystemExit

    with dw.Monitor(reference, state=tmp_path) as monitor:
        monitor.update(windows(3, 29, x0=3))
        with monitor._core.turn, monkeypatch.context() as patch:
            patch.setattr(requests, "_answer_to", killed)
            with pytest.raises(SystemExit):
                send(tmp_path, "accept")
            assert monitor.store.fact("request")
        eventually(lambda: not monitor.store.fact("request"))
        assert monitor.update(windows(1, 30, x0=3))[0].alarm
    assert monitor.store.actions() == []


def test_a_request_does_not_touch_an_incident_that_opened_while_it_waited(reference, tmp_path):
    with dw.Monitor(reference, state=tmp_path) as monitor, ThreadPoolExecutor(1) as pool:
        monitor.update(windows(2, 31))
        with monitor._core.turn:
            waiting = pool.submit(send, tmp_path, "accept")
            eventually(lambda: monitor.store.fact("request"))
            monitor.update(windows(2, 32, x0=3))
        with pytest.raises(OptionError, match="a new incident or cause came"):
            waiting.result()
        assert monitor.status.incident


@pytest.mark.parametrize("stops", [False, True])
def test_a_request_to_a_monitor_that_never_answers(reference, tmp_path, monkeypatch, stops):
    dw.Monitor(reference, state=tmp_path).close()
    monkeypatch.setattr(requests, "_ANSWER_SECONDS", 60 if stops else 0.1)
    with contextlib.closing(Store(tmp_path, owner=True)) as hung, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(send, tmp_path, "mute", "x0")
        if stops:
            eventually(lambda: hung.fact("request"))
            hung.release()
            assert waiting.result().columns == ["x0"]
        else:
            with pytest.raises(StorageError, match="has not answered"):
                waiting.result()
        assert (hung.fact("request"), len(hung.actions())) == (None, stops)


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_watch_takes_feedback_while_it_runs_and_afterwards(reference, tmp_path, in_folder):
    monitor = watch(reference, windows(3, 33, x0=3), state=tmp_path if in_folder else None)
    with pytest.raises(StorageError, match="has not started"):
        monitor.act(Action("accept"))
    results = monitor.run(threading.Event())
    next(results)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(monitor.act, Action("mute", ["x1"], by="ops")).result()
    list(results)
    assert monitor.act(Action("accept")).incident == 1
    assert (monitor.status.incident, monitor.status.muted) == (None, {"x1": None})
    assert [(action.kind, action.by) for action in monitor.store.actions()] == [("mute", "ops"), ("accept", None)]


@pytest.mark.slow
@pytest.mark.parametrize("rolling", [None, 14])
def test_a_state_survives_fewer_columns_and_more_again(tmp_path, rolling):
    def monitor(**options):
        return dw.Monitor(windows(20, 1), window=ROWS, null="windows", rolling=rolling, state=tmp_path, **options)

    with monitor() as first:
        first.update(windows(3, 34))
        assert first.update(windows(2.5, 35, x0=3))[-1].alarm
    with monitor(ignore="x0") as second:
        assert second.status.incident is None
        assert {result.status for result in second.update(windows(4, 36, x0=3))} == {"ok"}
        assert second.update(windows(2, 37, x1=3))[-1].incident.id == 2
    with monitor(alpha=0.005) as third:
        results = third.update(windows(2.5, 38, x1=3))
        assert [(result.cause, result.incident.id) for result in results] == [(["x1"], 2)] * 3
        assert third.update(windows(1, 39, x0=3))[0].cause == ["x0"]
    assert [result.window.index for result in stored(tmp_path)] == list(range(15))
    fewer, more = third.store.actions()
    assert fewer.summary == "No longer watching 'x0'. Incident 1 is closed."
    assert more.summary.startswith("Now watching 'x0'. Changed --alpha to 0.005. Past windows were read without")


def test_accept_after_waits_for_rows_if_an_outage_follows_the_change(daily):
    monitor = dw.Monitor(daily, accept_after=3)
    results = monitor.update(days(1, 20, "2024-02-01", x0=3))
    results += monitor.update(days(4, 21, "2024-02-05", x0=3)) + monitor.flush()
    assert [result.rows.current for result in results] == [ROWS, 0, 0, 0, *[ROWS] * 4]
    assert all(result.status == "drift" for result in results[:5])
    assert (monitor.store.actions()[0].kind, monitor.store.actions()[0].window) == ("accept", 4)


def test_a_refused_accept_does_not_make_an_outage_ordinary(daily):
    monitor = dw.Monitor(daily)
    results = replay(monitor, [days(1, 20, "2024-02-01", x0=3), days(1, 21, "2024-02-03")[:5]])
    assert [result.rows.current for result in results] == [ROWS, 0, 5]
    before = monitor._core.engine.state()
    with pytest.raises(OptionError, match="nothing to accept yet"):
        monitor.accept()
    assert monitor._core.engine.state() == before
