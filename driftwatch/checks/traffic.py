"""The flow of rows: how many came, when within their window, how late by their other clocks, and whether twice."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import (
    DOWN,
    NARROW,
    PLAIN,
    UP,
    Basis,
    Change,
    Check,
    Observation,
    Statistic,
    measured,
    shares,
)
from driftwatch.checks.distribution import median_level
from driftwatch.encode.buffers import column, storage
from driftwatch.encode.keys import ROWS, TIMED_ROWS, sketch_name
from driftwatch.encode.windows import MICROSECONDS, NO_TIME, Windowing, event_times
from driftwatch.options import CompareOptions
from driftwatch.phrases import Phrase, counted, duration, harmless, listed
from driftwatch.sources.daily import DAY_COLUMN

_QUARTERS = ("first", "second", "third", "last")
_FEWEST_LAGS = 10

_TRAFFIC = Statistic("", (), "count", width=PLAIN, form=True, needs_past=True, traffic=True)
# The loss of one row in ten must count. Less than that is common around holidays, even in a steady table.
_ROWS = replace(_TRAFFIC, name="rows", least=0.09, gross=0.3, weight=40)
# On a scale this wide a level is linear, and its size counts in hundreds of windows.
_SILENCE = replace(_TRAFFIC, name="windows without rows", kind="level", direction=UP, least=0.035, gross=0, scale=100)
_SET_ASIDE = replace(_TRAFFIC, name="rows set aside", kind="share", direction=UP, gross=0.05, odds=2)


def _is_whole(observation: Observation) -> bool:
    """Whether the rows are all those of one ordinary window of time."""
    span = observation.summary.span
    return span.context is not None and not span.partial and not span.is_special


class Volume(Check):
    """A window's row count, and for a table that loads now and then, how long it has been silent."""

    fewest_rows = 0
    needs_sample = False

    def __init__(self, basis: Basis) -> None:
        options, self.statistics = basis.options, []
        is_timed, is_comparison = options.window.unit == "seconds", isinstance(options, CompareOptions)
        if is_timed:
            # A table that is counted whole has no quiet days, so its count needs no past.
            self.statistics += [replace(_ROWS, needs_past=options.time_column != DAY_COLUMN), _SILENCE]
        if (is_timed or is_comparison) and basis.segment is None:
            self.statistics.append(replace(_SET_ASIDE, needs_past=not is_comparison))

    def measure_basis(self, basis: Basis) -> Floats:
        lines = self.measure(basis.whole)
        if basis.options.time_column == DAY_COLUMN:
            days = max(len(max(basis.windows.values(), key=len)), 1)
            lines[0] = measured(basis.whole.summary.rows / days, days)
        return lines

    def measure(self, observation: Observation) -> Floats:
        rows, set_aside = observation.summary.rows, observation.summary.set_aside
        is_whole = _is_whole(observation)
        lines = {
            _ROWS.name: measured(rows, is_whole),
            _SILENCE.name: measured(0 if rows else observation.silence + 1, is_whole),
            _SET_ASIDE.name: shares([set_aside, rows + set_aside]),
        }
        return np.concatenate([lines[statistic.name] for statistic in self.statistics])

    def describe(self, change: Change) -> Phrase:
        if change.statistic.kind == "share":
            return harmless(f"rows that have no time, or cannot be read: {change.shares}")
        if change.statistic.kind == "level":
            return harmless(f"no rows for {counted(round(change.value), 'window')}")
        low, high = change.band()
        usual = f"{change.like or 'a window'} has {low:,.0f} to {high:,.0f}"
        return harmless(f"{counted(round(change.value), 'row')}, where {usual}")


class Timing(Check):
    """When the rows fall within their window, and how far each other clock of a row lies from its time."""

    def __init__(self, basis: Basis) -> None:
        self._windowing, self._time_column = Windowing(basis.options), basis.options.time_column or ""
        self.statistics, self._clocks = [], list[Statistic]()
        if basis.options.window.unit != "seconds" or basis.segment is not None:
            return
        table = Statistic("", (), "share", needs_past=True, traffic=True)
        self.statistics = [
            replace(table, name=f"rows in the {part} quarter of the window", least=0.1, odds=2) for part in _QUARTERS
        ]
        part = replace(table, kind="level", least=0.1, gross=0.15, form=True, width=NARROW)
        self.statistics += [
            replace(part, name="part of the window before the last row", direction=DOWN),
            replace(part, name="longest part of the window without rows", direction=UP),
        ]
        for name in basis.layout.names:
            if len(lags := self._lags(basis.whole, name)) >= _FEWEST_LAGS:
                low, middle, high = np.quantile(lags, [0.25, 0.5, 0.75]).tolist()
                lag = Statistic(f"seconds after {self._time_column}", (name,), "level", least=0.5, gross=1, form=True)
                self._clocks.append(replace(lag, centre=middle, scale=max(high - low, 60), needs_past=True))
        self.statistics += self._clocks

    def measure(self, observation: Observation) -> Floats:
        lines = [self._within_window(observation)]
        for statistic in self._clocks:
            lags = self._lags(observation, statistic.columns[0])
            lines.append(measured(*median_level(lags, statistic)) if len(lags) >= _FEWEST_LAGS else measured(0, 0))
        return np.concatenate(lines)

    def describe(self, change: Change) -> Phrase:
        if not change.statistic.columns:
            return super().describe(change)
        return harmless(f"time after {self._time_column}: {duration(change.expected)} -> {duration(change.value)}")

    def _within_window(self, observation: Observation) -> Floats:
        span, times = observation.summary.span, event_times(observation.summary.sample, self._time_column)
        times = np.sort(times[times != NO_TIME])
        if not _is_whole(observation) or not len(times):
            return measured(np.zeros(len(_QUARTERS) + 2), 0)
        places, rows = (times - span.start) / (span.end - span.start), len(times)
        quarters = np.diff(np.searchsorted(places, [0, 0.25, 0.5, 0.75, np.inf]))
        longest = max(places[0], 1 - places[-1], (places[1:] - places[:-1]).max(initial=0))
        # Rows with the same time came together.
        ends = measured([places[-1], longest], rows, stderr=2 / (1 + np.count_nonzero(np.diff(times))))
        return np.concatenate([measured(quarters / rows, rows), ends])

    def _lags(self, observation: Observation, name: str) -> Floats:
        """In seconds, rising. There are none unless the column holds times."""
        sample = observation.summary.sample
        if storage(column(sample, name).type) != "time":
            return np.zeros(0)
        own, times = event_times(sample, name), event_times(sample, self._time_column)
        return np.sort((own - times)[(own != NO_TIME) & (times != NO_TIME)] / MICROSECONDS)


class _Repeat(NamedTuple):
    sketch: str
    how: str


_REPEATS, _IN_PAIRS, _AGAIN = "that repeat", "that come in pairs", "that the window before had too"


class Duplicates(Check):
    """The shares of the distinct rows or keys that repeat, within a window or from the one before.

    Where rows repeat by nature, that hides a load that ran twice. But only such a load gives every row an even number
    of copies.
    """

    needs_sample = False

    def __init__(self, basis: Basis) -> None:
        keys = basis.layout.row_keys
        share = Statistic("", (), "share", UP, gross=0.03, odds=3, form=True, width=NARROW)
        watched = list[tuple[_Repeat, Statistic]]()
        if keys.columns and not keys.declared:
            own = TIMED_ROWS if keys.marks else ROWS
            watched.append((_Repeat(own, _REPEATS), replace(share, name="rows")))
            watched.append((_Repeat(own, _IN_PAIRS), replace(share, name="rows", least=0.4)))
        if keys.columns:  # Some rows equal yesterday's by nature, as cancelled flights on a timetable do.
            watched.append((_Repeat(ROWS, _AGAIN), replace(share, name="rows", least=0.1, gross=0.2, needs_past=True)))
        for key in keys.keys:
            of_key = replace(share, name=f"keys ({listed(key)})")
            if key == keys.declared:
                of_key = replace(of_key, gross=0, corruption=True, constraint=True)
            watched += [
                (_Repeat(sketch_name(key), _REPEATS), of_key),
                (_Repeat(sketch_name(key), _AGAIN), replace(of_key, needs_past=True)),
            ]
        self._repeats = [repeat for repeat, _ in watched]
        self.statistics = [replace(statistic, name=f"{statistic.name} {repeat.how}") for repeat, statistic in watched]

    def follow(self, basis: Basis) -> None:
        windows = max(basis.windows.values(), key=len, default=()) or [basis.whole]
        self._usual_rows = float(np.median([window.summary.rows for window in windows]))

    def measure(self, observation: Observation) -> Floats:
        return self._measure(observation, larger=max(observation.summary.rows / max(self._usual_rows, 1), 1))

    def measure_basis(self, basis: Basis) -> Floats:
        return self._measure(basis.whole, larger=1)

    def _measure(self, observation: Observation, larger: float) -> Floats:
        """Chance repeats grow with the rows, so those of a window that is `larger` than usual count for less."""
        found = list[tuple[float, float]]()
        for (name, how), statistic in zip(self._repeats, self.statistics, strict=True):
            sketch, earlier = observation.summary.sketches.get(name), observation.previous.get(name)
            if sketch is None or (how == _AGAIN and earlier is None):
                found.append((0, 0))
            elif how == _AGAIN and earlier:
                comparable, in_both = sketch.found_in(earlier)
                found.append((in_both, comparable))
            elif how == _IN_PAIRS:
                found.append((int(np.count_nonzero(sketch.copies % 2 == 0)), len(sketch.copies)))
            else:
                repeated = np.count_nonzero(sketch.copies > 1)
                found.append((repeated / (1 if statistic.constraint else larger), len(sketch.copies)))
        return shares(found)
