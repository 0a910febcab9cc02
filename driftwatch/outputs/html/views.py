"""A monitor as its pages show it. Values are hidden here, so that no template holds one that it must not show."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol
from urllib.parse import quote, urlencode

import numpy as np
from markupsafe import Markup, escape

from driftwatch.arrays import Floats
from driftwatch.errors import StorageError
from driftwatch.monitor.health import Observable, Problem, problems
from driftwatch.monitor.journal import IncidentEvent, IncidentRecord, WindowBrief
from driftwatch.monitor.store import Store
from driftwatch.outputs.html.canvas import Chart
from driftwatch.outputs.html.evidence import Evidence
from driftwatch.outputs.html.timeline import level_chart, score_chart
from driftwatch.outputs.html.verdicts import Verdict, incident_verdict, monitor_verdicts
from driftwatch.outputs.privacy import shown
from driftwatch.outputs.text import label
from driftwatch.results import StatisticName, WindowResult

PAGE_WINDOWS = 100
_MOST_INCIDENTS = 1000
_COLUMN_WINDOWS, _MOST_CELLS = 400, 20_000
"""A column's page reads whole results, so it shows fewer windows of a wide table."""
_MOST_CHARTS = 6
_VALUE, _, _LOW, _HIGH, _SCORE = range(5)


class Recorded(Observable, Protocol):
    """A monitor whose past any thread may read."""

    @property
    def store(self) -> Store: ...


def page_address(name: str) -> str:
    """Of a monitor's page, relative to the console."""
    return f"monitor-{quote(label(name), safe='')}"


@dataclass(frozen=True)
class Course:
    """One column over some windows. The most telling of the `levels` comes first."""

    windows: list[WindowBrief]
    scores: Chart | None
    """None if it was never judged, as with the new name of a renamed column."""
    levels: dict[str, Chart]
    remark: str


class Glance:
    """A monitor at one moment, which is `now` if it is still running. It reads no stored results."""

    def __init__(self, monitor: Recorded, hide_values: bool, now: float | None = None, failure: str | None = None):
        ready, status = monitor.ready, monitor.status
        self.hide_values, self.address = hide_values, page_address(status.name)
        last, incident = shown(status.last, hide_values), shown(status.incident, hide_values)
        self.status = replace(status, last=last, incident=incident, failure=status.failure or failure)
        found = [shown(problem, hide_values) for problem in problems(self.status, ready, now)]
        try:
            self._read(monitor.store, found, now)
        except StorageError as error:
            self._read(Store(), [Problem("failed", f"Its history cannot be read: {error}", down=True), *found], now)

    def window(self, index: int) -> WindowResult | None:
        return None

    def _read(self, store: Store, found: list[Problem], now: float | None) -> None:
        self.store = store
        self.latest = shown(next(iter(store.incidents(last=1)), None), self.hide_values)
        self.verdicts = monitor_verdicts(self.status, found, self.latest, self.window, now)


class MonitorView(Glance):
    """The same with its past. What a template does not ask for is not read."""

    def _read(self, store: Store, found: list[Problem], now: float | None) -> None:
        self._stored = functools.cache(store.window)
        super()._read(store, found, now)
        self.briefs(count=1)  # Damage must show now, and not in the middle of a template.

    def url(self, **query: object) -> Markup:
        """Relative, so that a proxy may put the console under any prefix."""
        return escape(f"{self.address}?{urlencode(query)}".removesuffix("?"))

    @functools.cached_property
    def incidents(self) -> list[IncidentRecord]:
        return self.store.incidents(_MOST_INCIDENTS)

    @functools.cached_property
    def last(self) -> WindowResult | None:
        """Also of a monitor that has failed to start."""
        return self.status.last or shown(next(self.store.windows(last=1), None), self.hide_values)

    @functools.cached_property
    def version(self) -> str:
        """Changes with the incident, and when someone acts. A form from another version is out of date."""
        incident = self.latest and f"{self.latest.id}-{self.latest.until is None}"
        return f"{incident}-{self.status.alarms}-{len(self.store.actions())}"

    def window(self, index: int) -> WindowResult | None:
        return shown(self._stored(index), self.hide_values)

    def evidence(self, index: int) -> Evidence | None:
        result = self._stored(index)
        return Evidence.of(result, self.hide_values) if result else None

    def briefs(self, last: int | None = None, count: int = PAGE_WINDOWS) -> list[WindowBrief]:
        """The `count` windows up to the one with the index `last`, or up to the latest."""
        latest = self.last.window.index if self.last else -1
        last = latest if last is None else min(last, latest)
        return [brief for brief in self.store.timeline(after=last - count) if brief.index <= last]

    def judged(self, index: int) -> float | None:
        """When a window was, by the clock."""
        return next((brief.time for brief in self.store.timeline(index - 1, most=1)), None)

    def verdict(self, incident: IncidentRecord) -> Verdict:
        return incident_verdict(shown(incident, self.hide_values), self.window)

    def verdicts_after(self, incident: IncidentRecord) -> list[Verdict]:
        """An incident of the past, and then the state at the end. Only a failure comes before it."""
        if incident.until is None:
            return self.verdicts
        failures = [verdict for verdict in self.verdicts if verdict.word == "Failed"]
        others = [verdict for verdict in self.verdicts if verdict not in failures]
        return [*failures, replace(self.verdict(incident), tone="bad", word="Incident"), *others]

    def story(self, incident: IncidentRecord) -> Iterator[tuple[IncidentEvent, WindowResult | None]]:
        """What the data did to an incident, each event with its window. What people did is in its `actions`."""
        for event in self.store.events():
            if event.incident.id == incident.id and event.window is not None:
                yield event, self.window(event.window)

    @functools.cached_property
    def column_names(self) -> list[str]:
        """Those that have a page."""
        if not self.last:
            return []
        latest = self.store.bands(after=self.last.window.index - 1)
        measured = {name.column for _, bands in latest for name in bands.names if name.column is not None}
        return sorted(measured.union(column.name for column in self.last.columns))

    def course(self, column: str, last: int | None = None, count: int = _COLUMN_WINDOWS) -> Course | None:
        """None if the windows up to the index `last` know nothing of `column`."""
        width = len(self.last.columns) if self.last else 0
        count = min(count, max(_MOST_CELLS // (width + 1), 20))
        before = None if last is None else last + 1
        windows, scores, remark = [], [], ""
        for result in self.store.windows(last=count, before=before):
            brief = WindowBrief.of(result)
            windows.append(brief)
            own = (each.score for each in result.columns if each.name == column)
            scores.append(brief.scores.get(column) or next(own, None))
            if any(each.name == column for each in result.skipped):
                [skipped] = (each for each in shown(result, self.hide_values).skipped if each.name == column)
                remark = f"Its values are not compared, as {skipped.reason}. {skipped.summary}"
        levels, is_scored = self.levels(column, windows), any(score is not None for score in scores)
        if levels or is_scored or remark:
            return Course(windows, score_chart(windows, scores) if is_scored or levels else None, levels, remark)
        # A column that is gone by now is shown as of the last window in which it stood out.
        earlier = [brief.index for brief in self.store.timeline() if column in brief.scores] if last is None else []
        return self.course(column, earlier[-1], count) if earlier else None

    def levels(self, column: str | None, windows: Sequence[WindowBrief]) -> dict[str, Chart]:
        """Of the statistics of a column, or of the table. The most telling comes first."""
        statistics, charts = self._statistics(column, windows) if windows else {}, {}
        for name in sorted(statistics, key=lambda name: _interest(name, statistics[name]), reverse=True)[:_MOST_CHARTS]:
            levels = statistics[name][:, [_VALUE, _LOW, _HIGH]]
            hidden = self.hide_values and name.kind == "level"
            title = name.redacted if self.hide_values else name.name
            charts[title] = level_chart(windows, levels, "%" if name.kind == "share" else "", hidden)
        return charts

    def _statistics(self, column: str | None, windows: Sequence[WindowBrief]) -> dict[StatisticName, Floats]:
        """A column's stored statistics, as [window, number]. One that is always 0 says nothing."""
        found: dict[StatisticName, Floats] = {}
        places = {window.index: place for place, window in enumerate(windows)}
        for index, bands in self.store.bands(windows[0].index - 1, windows[-1].index + 1):
            for name, numbers in zip(bands.names, bands.numbers.T, strict=True):
                if name.column == column and name.segment is None and index in places:
                    found.setdefault(name, np.full((len(windows), len(numbers)), np.nan))[places[index]] = numbers
        return {name: numbers for name, numbers in found.items() if np.nan_to_num(numbers[:, _VALUE]).any()}


def _interest(name: StatisticName, numbers: Floats) -> tuple[bool, bool, float]:
    """What drifted comes first, and of that what is in the column's own units, which a distance is not."""
    scores = np.nan_to_num(numbers[:, _SCORE])
    head_start = 1 if name.kind == "level" else 0
    return bool(scores.max() > 1), name.kind != "mmd", float(np.log1p(scores[scores > 1]).sum() + head_start)
