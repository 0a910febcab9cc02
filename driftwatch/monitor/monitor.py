"""The monitor that an application feeds itself."""

import logging
import os
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Self, Unpack

from driftwatch.engine.fit import prepare
from driftwatch.errors import OptionError
from driftwatch.monitor import requests
from driftwatch.monitor.core import Core
from driftwatch.monitor.journal import Action
from driftwatch.monitor.store import Store
from driftwatch.options import MonitorOptions
from driftwatch.options.keywords import MonitorKeywords, keywords
from driftwatch.options.values import format_duration
from driftwatch.phrases import counted, listed
from driftwatch.results import MonitorStatus, WindowResult
from driftwatch.sources.frames import to_table
from driftwatch.sources.registry import open_source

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
    def __init__(
        self, reference: Any, *, state: str | os.PathLike[str] | None = None, **options: Unpack[MonitorKeywords]
    ) -> None:
        """Learn the reference, and wait for rows.

        Parameters
        ----------
        reference
            A `Reference`, its file, or any data that `fit` takes.
        state
            A folder in which each call is stored before it returns, and from which a later monitor resumes. The
            commands ``history``, ``accept`` and the like work on it. Only one monitor can have it open: see `close`.
        """
        parsed = MonitorOptions.parse(options)
        self.store = Store(None if state is None else Path(state), owner=True)
        try:
            self._core = Core.start(self.store, reference, *prepare(reference, parsed))
            requests.answer_in_background(self._core)
        except BaseException:
            self.store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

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
            One for each window that closed, in order, after one for each that late rows have revised.
            The class's example shows a call.
        """
        engine, options = self._core.engine, self._core.engine.options
        data = batch if (table := to_table(batch)) is None else table

        def work() -> Iterator[WindowResult]:
            source = open_source(data, options, options.filter)
            with source.resources:
                yield from engine.take_all(source.feed(engine.selection, {}, wait=False))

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

    def accept(self, columns: str | Sequence[str] | None = None, *, note: str | None = None) -> None:
        """Make the open incident's windows the reference, and close it. With none open, take the latest windows.

        Parameters
        ----------
        columns
            Accept the change in these columns only. The incident stays open for any others.
        note
            Why. It is stored with the action, as for each kind of feedback.
        """
        names = [columns] if isinstance(columns, str) else list(columns or ())
        if columns is not None and not names:
            raise OptionError("columns is empty. Leave it out to accept the change in all columns")
        self.act(Action("accept", names, note=note))

    def dismiss(self, *, note: str | None = None) -> None:
        """Close the open incident as a false alarm, and add its windows to the reference as ordinary ones."""
        self.act(Action("dismiss", note=note))

    def undo(self, *, note: str | None = None) -> None:
        """Take back the last `accept` or `dismiss` that stands. If nothing has happened since, its incident reopens."""
        self.act(Action("undo", note=note))

    def mute(self, column: str, until: str | date | timedelta | None = None, *, note: str | None = None) -> None:
        """Go on measuring a column, but let it cause no drift or alarm.

        Parameters
        ----------
        column
            Its name.
        until
            A date, a time, or a duration such as ``"3d"``. Where windows are of time, this is event time.
        note
            Why.

        Examples
        --------
        >>> monitor = Monitor({"price": [1.0, 2.0, 3.0] * 100}, window=100)
        >>> monitor.mute("price", until="2999-01-01", note="on sale")
        >>> monitor.status.muted
        {'price': '2999-01-01T00:00:00Z'}
        """
        when = format_duration(until.total_seconds()) if isinstance(until, timedelta) else until
        self.act(Action("mute", [column], None if when is None else str(when), note))

    def unmute(self, column: str, *, note: str | None = None) -> None:
        """Let a muted column cause drift and alarms again."""
        self.act(Action("unmute", [column], note=note))

    def to_html(self, *, hide_values: bool = False) -> str:
        """The report: the timeline, the incidents, and the open or else the worst one in full.

        Parameters
        ----------
        hide_values
            Keep the data's values out of it.

        Returns
        -------
        str
            One page that needs no network.

        Examples
        --------
        >>> "no rows have arrived" in Monitor({"price": [1.0, 2.0, 3.0] * 100}, window=100).to_html()
        True
        """
        from driftwatch.outputs import html

        return html.monitor_report(self, hide_values)

    def act(self, action: Action) -> Action:
        """Internal: any kind of feedback, as the console gives it."""
        done = self._core.act(action)
        if done.warning:
            log.warning("%s", done.warning)
        return done

    def close(self) -> None:
        """Let go of the state folder, as the end of a ``with`` block does. Open windows stay in it, unjudged."""
        self._core.close()

    def _run(self, work: Iterator[WindowResult]) -> list[WindowResult]:
        results: list[WindowResult] = []
        with self._core.turn:
            while more := self._core.advance(work, {}):
                results += more
        return results
