import json
import logging
import threading
from contextvars import copy_context

import pytest

from driftwatch.engine.progress import reporter
from driftwatch.errors import DataError, StorageError
from driftwatch.results import Incident, MonitorStatus
from driftwatch.service import supervisor
from driftwatch.service.logs import json_logs, redactor
from driftwatch.service.supervisor import Supervised
from tests.service.fakes import window


class Scripted:
    """A watch whose run is a generator function of itself."""

    def __init__(self, script):
        self.script, self.status, self.ready = script, MonitorStatus("orders"), False

    def load(self, **status):
        self.status, self.ready = MonitorStatus("orders", **status), True

    def run(self, stop):
        return self.script(self)


class Impatient(threading.Event):
    """A stop event that notes each delay instead of waiting it out."""

    def __init__(self):
        super().__init__()
        self.delays = []

    def wait(self, timeout=None):
        self.delays.append(timeout)
        return self.is_set()


def supervised(*scripts, resumable=True, **keywords):
    watches = map(Scripted, scripts)
    return Supervised(lambda: next(watches), resumable=resumable, **keywords)


def run(monitor, stop=None):
    stop = stop or Impatient()
    copy_context().run(monitor.run, stop)
    return stop.delays


def no_reference(watch):
    raise DataError("no such file")


def full_disk(watch):
    watch.load(rows=900, incident=Incident(0, ["price"]))
    yield window()
    raise StorageError("disk full")


def finishes(watch):
    watch.load(rows=1800)
    yield window()


def test_a_monitor_that_read_nothing_is_restarted_ever_more_slowly():
    monitor = supervised(*[no_reference] * 11, finishes, resumable=False)
    assert run(monitor) == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert (monitor.status.rows, monitor.status.failure) == (1800, None)


def test_a_monitor_that_would_forget_its_alarm_stays_down():
    monitor = supervised(full_disk, finishes, resumable=False)
    assert run(monitor) == []
    assert (monitor.status.failure, monitor.status.incident.cause) == ("disk full", ["price"])


def test_a_restart_looks_failed_and_keeps_the_alarm_until_it_has_worked():
    seen = []

    def recovers(watch):
        seen.append((monitor.ready, monitor.status.failure, monitor.status.incident is not None))
        watch.load(rows=900)
        seen.append((monitor.ready, monitor.status.failure, monitor.status.incident is not None))
        yield window()
        seen.append((monitor.ready, monitor.status.failure, monitor.status.incident is not None))

    monitor = supervised(full_disk, no_reference, recovers)
    run(monitor)
    assert seen == [(True, "no such file", True), (True, "no such file", False), (True, None, False)]


def test_a_restart_with_a_quiet_source_is_healthy_once_it_has_lasted(monkeypatch):
    monkeypatch.setattr(supervisor, "PROBATION", 0)
    seen = []

    def idles(watch):
        seen.append(monitor.status.failure)
        watch.load()
        seen.append(monitor.status.failure)
        return []

    monitor = supervised(no_reference, idles)
    run(monitor)
    assert seen == ["no such file", None]


@pytest.mark.parametrize(("error", "traced"), [(DataError, False), (RuntimeError, True)])
def test_the_log_is_json_that_names_the_monitor_and_no_secret(capsys, error, traced):
    def fails(watch):
        logging.getLogger("driftwatch").warning("line 3\nis malformed")
        yield window()
        raise error("login with " + "sword" + "fish refused")

    redact = redactor({"PASSWORD": "swordfish", "N": "3"})
    monitor, stop = supervised(fails, redact=redact), Impatient()
    stop.set()
    with json_logs(redact):
        run(monitor, stop)
    text = capsys.readouterr().err
    _, warning, closed, failed, _ = map(json.loads, text.splitlines())
    assert (warning["monitor"], warning["level"], warning["message"]) == ("orders", "warning", "line 3\nis malformed")
    assert (closed["status"], closed["changes"]) == ("drift", {"price": "median 1 -> 2"})
    assert ("traceback" in failed) == traced
    assert "swordfish" not in text
    assert monitor.status.failure.endswith("login with ${PASSWORD} refused")


@pytest.mark.parametrize(("ready", "finished"), [(False, [0, 1]), (True, [0, 1, 2, 3])])
def test_a_stop_cuts_short_only_the_learning_of_a_reference(ready, finished):
    stop, done = Impatient(), []

    def learning(watch):
        watch.ready = ready
        with reporter.get()("Reading", 4) as advance:
            for split in range(4):
                if split == 2:
                    stop.set()
                advance(1)
                done.append(split)
        yield from ()

    monitor = supervised(learning)
    assert run(monitor, stop) == []
    assert done == finished
    assert monitor.status.failure is None
