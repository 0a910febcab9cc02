"""The monitor that an application feeds itself."""

import logging
from collections.abc import Iterator
from typing import Any, Unpack

from driftwatch.engine.fit import prepare
from driftwatch.monitor.core import Core
from driftwatch.monitor.journal import Action
from driftwatch.monitor.store import Store
from driftwatch.options import MonitorOptions
from driftwatch.options.keywords import MonitorKeywords, keywords
from driftwatch.phrases import counted, listed
from driftwatch.results import MonitorStatus, WindowResult
from driftwatch.sources.feeds import plain_batches

log = logging.getLogger("driftwatch")


class Monitor:
    """Judges a stream window by window against a reference, and opens an alarm when a change is real.

    Several threads may call it. They take turns.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> monitor = Monitor({"price": rng.lognormal(size=20_000)}, window=1000)
    >>> [result.status for result in monitor.update({"price": rng.lognormal(size=2500)})]
    ['ok', 'ok']
    >>> [result] = monitor.update({"price": 100 * rng.lognormal(size=500)})
    >>> result.alarm, result.cause
    (True, ['price'])
    """

    ready = True
    """A monitor can be scraped as soon as it exists."""

    @keywords(MonitorOptions)
    def __init__(self, reference: Any, **options: Unpack[MonitorKeywords]) -> None:
        """Learn the reference, and wait for rows.

        Parameters
        ----------
        reference
            A `Reference`, its file, or any data that `fit` takes.
        """
        self.store = Store()
        self._core = Core.start(self.store, reference, *prepare(reference, MonitorOptions.parse(options)))

    def __repr__(self) -> str:
        status = self._core.status
        alarm = f"alarm open on {listed(status.incident.cause)}" if status.incident else "no alarm"
        windows = f"{counted(sum(status.windows.values()), 'closed window')} of {self._core.engine.options.window}"
        return f"<Monitor {status.name!r}: {status.rows:,} rows, {windows}, {alarm}>"

    @property
    def status(self) -> MonitorStatus:
        """The counters, the open incident and the last result. Any thread may read this at any time."""
        return self._core.status

    def update(self, batch: Any) -> list[WindowResult]:
        """Take rows, and judge the windows that they complete.

        Parameters
        ----------
        batch
            Rows, in any form that `compare` takes. With ``window="file"``, each call is a window.

        Returns
        -------
        list of WindowResult
            One for each window that closed, in order. The class's example shows a call.
        """
        engine = self._core.engine

        def work() -> Iterator[WindowResult]:
            for rows in plain_batches(batch, engine.selection, engine.options, engine.options.filter, engine.reject):
                engine.check_first_rows(rows)
                yield from engine.add(rows)
            yield from engine.end_file()

        return self._run(work())

    def flush(self) -> list[WindowResult]:
        """Close the windows that are still open, as at the end of the data.

        Returns
        -------
        list of WindowResult
            One for each of them, in order.
        """
        results = self._run(self._core.engine.flush())
        if not self._core.status.windows:
            log.warning("Nothing was judged: no rows have reached a window.")
        return results

    def accept(self) -> None:
        """Make the open incident's windows the new reference and close it. With none open, take the latest ones."""
        self._core.act(Action("accept"))

    def _run(self, work: Iterator[WindowResult]) -> list[WindowResult]:
        results: list[WindowResult] = []
        with self._core.turn:
            while more := self._core.advance(work, {}):
                results += more
        return results
