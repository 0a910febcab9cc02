"""Run several monitors side by side, and restart those that fail."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from driftwatch.engine.progress import Advance, reporter
from driftwatch.errors import DriftwatchError
from driftwatch.monitor.health import Observable
from driftwatch.outputs.html import History
from driftwatch.outputs.sinks import SINKS
from driftwatch.results import MonitorStatus, WindowResult
from driftwatch.service.config import MonitorConfig, load_config
from driftwatch.service.http import listening
from driftwatch.service.logs import Redact, current_monitor, json_logs, redactor
from driftwatch.service.pages import Shown, StatusPages
from driftwatch.service.signals import stop_on_signals

FIRST_DELAY = 1.0
LONGEST_DELAY = 300.0
PROBATION = 30.0
"""How many seconds a restarted monitor that closes no window must last to count as healthy."""
GRACE = 20.0
"""How many seconds the monitors get to stop. Their state survives being cut off."""

log = logging.getLogger("driftwatch")


class Runnable(Observable, Protocol):
    """What the supervisor needs of a `Watch`."""

    def run(self, stop: threading.Event) -> Iterator[WindowResult]: ...


def serve(config: Path) -> None:
    """Run the monitors of a YAML file until SIGTERM or SIGINT."""
    service = load_config(config)
    redact = redactor(service.variables)
    with stop_on_signals() as stop, json_logs(redact):
        monitors = [_supervise(monitor, redact) for monitor in service.monitors]
        shown = [Shown(m, m.history, c.hide_values) for m, c in zip(monitors, service.monitors, strict=True)]
        with listening(service.listen, monitors, StatusPages(shown).routes) as address:
            log.info("listening", extra={"fields": {"address": str(address)}})
            threads = [threading.Thread(target=monitor.run, args=(stop,), daemon=True) for monitor in monitors]
            for thread in threads:
                thread.start()
            while not stop.wait(0.5):  # Python handles a signal that another thread caught only when this one wakes.
                pass
            log.info("stopping")
            deadline = time.monotonic() + GRACE
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))


def _supervise(config: MonitorConfig, redact: Redact) -> "Supervised":
    from driftwatch.monitor.watch import Watch  # Late, so that a mistake in the file is reported without loading Numba.

    start = partial(Watch, config.reference, config.source, config.options, config.source_settings)
    return Supervised(start, resumable=config.options.state is not None and config.source != "-", redact=redact)


@dataclass(frozen=True)
class _Attempt:
    """One run of a monitor. It is replaced whole, so that other threads never see half a change."""

    watch: Runnable
    failure: str | None = None
    """The last failure, of this run or an earlier one, until the monitor has shown that it works again."""
    healthy_at: float = float("inf")
    restored: Runnable | None = None
    """The last run that had loaded its state. Its counters and alarm stand until this run has loaded them too."""


class Supervised:
    """A monitor that `start` makes anew after each failure, and that looks failed until it works again.

    One that is not `resumable` stays down once it has read anything: a new run would forget its open alarm, and
    count the same rows again or miss some.
    """

    def __init__(self, start: Callable[[], Runnable], *, resumable: bool, redact: Redact = str) -> None:
        self._start = start
        self._resumable = resumable
        self._redact = redact
        self._attempt = _Attempt(start())
        self.history = History()
        self._sinks = [self.history.add, SINKS["log"]()]

    @property
    def ready(self) -> bool:
        attempt = self._attempt
        return attempt.watch.ready or attempt.restored is not None

    @property
    def status(self) -> MonitorStatus:
        attempt = self._attempt
        ready = attempt.watch.ready
        status = (attempt.watch if ready else attempt.restored or attempt.watch).status
        recovered = ready and time.monotonic() >= attempt.healthy_at
        failure = status.failure or (None if recovered else attempt.failure)
        outage = status.outage
        return replace(status, failure=failure and self._redact(failure), outage=outage and self._redact(outage))

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set, a finite source ends, or the monitor fails and cannot safely be restarted."""
        current_monitor.set(self.status.name)
        self.history.resume(self._attempt.watch)
        delay = FIRST_DELAY
        while True:
            began = time.monotonic()
            if self._run_once(stop):
                log.info("stopped" if stop.is_set() else "the source has ended")
                return
            status = self.status
            if not self._resumable and (status.rows or any(status.rejected.values())):
                log.error("not restarting: that needs a 'state' folder and a source that can be read again")
                return
            if time.monotonic() - began > LONGEST_DELAY:
                delay = FIRST_DELAY
            log.info("restarting", extra={"fields": {"delay_seconds": delay}})
            if stop.wait(delay):
                return
            delay = min(2 * delay, LONGEST_DELAY)
            failed = self._attempt
            restored = failed.watch if failed.watch.ready else failed.restored
            self._attempt = _Attempt(self._start(), failed.failure, time.monotonic() + PROBATION, restored)

    def _run_once(self, stop: threading.Event) -> bool:
        """Whether the run ended without failing."""
        watch = self._attempt.watch
        log.info("starting")
        try:
            with _abandoned_if(lambda: stop.is_set() and not watch.ready):
                for result in watch.run(stop):
                    self._attempt = _Attempt(watch)
                    for sink in self._sinks:
                        sink(result)
        except Exception as error:
            expected = isinstance(error, DriftwatchError)
            failure = str(error) if expected else f"{type(error).__name__}: {error}"
            self._attempt = _Attempt(watch, failure, restored=self._attempt.restored)
            log.error("failed: %s", failure, exc_info=not expected)
            return False
        self._attempt = _Attempt(watch)
        return True


class _Abandoned(BaseException):
    """Not an `Exception`, so that no handler takes it for a failure."""


@contextlib.contextmanager
def _abandoned_if(is_unwanted: Callable[[], bool]) -> Iterator[None]:
    """Leave the block at the next report of progress. A monitor that is learning its reference has nothing to lose."""

    def check(_done: int) -> None:
        if is_unwanted():
            raise _Abandoned

    def checked(_description: str, _steps: int) -> contextlib.AbstractContextManager[Advance]:
        check(0)
        return contextlib.nullcontext(check)

    token = reporter.set(checked)
    try:
        with contextlib.suppress(_Abandoned):
            yield
    finally:
        reporter.reset(token)
