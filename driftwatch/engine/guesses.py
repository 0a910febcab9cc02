"""Guessing which column holds a table's time, and which window suits it, with the reasons."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import batch_of
from driftwatch.arrow.times import as_times
from driftwatch.encode.buffers import column, storage
from driftwatch.encode.windows import DAY, MICROSECONDS, NO_TIME, event_times
from driftwatch.errors import DriftwatchError
from driftwatch.options import FitOptions
from driftwatch.phrases import counted, flag, listed
from driftwatch.sources.markers import period_of
from driftwatch.sources.names import HiveKeys

_TIME_NAME = re.compile(r"(?i)time|date|day|epoch|(^|[_.\s])(t|ts|at|dt|ds)$")
_EVENT_NAME = re.compile(r"(?i)creat|event|occur|start|pickup|order|^(t|ts|at|time|timestamp|date|datetime)$")
_OTHER_TIME_NAME = re.compile(r"(?i)updat|modif|birth|dob|due|expir|delet|clos|drop|ship|deliver|sign|(^|_)end")
_NAME_POINTS = (_EVENT_NAME, 1), (_OTHER_TIME_NAME, -2)
KEY_NAME = re.compile(r"(?i:(^|[_.\s])(id|key|uuid|guid|pk|no|number))$|[a-z]I[dD]$")
_LOAD_NAME = re.compile(r"(?i)^(ds|dt)$|snapshot|as_?of|(load|partition|extract|export)(ed)?_?(date|day|dt)")
_SNAPSHOT_LAG_DAYS = 7
_YEAR_1990 = 631_152_000 * MICROSECONDS
_HOURS = {"1d": 24, "1h": 1, "1w": 168, "1mo": 730}
"""The windows on offer, the most usual first."""
ENOUGH_ROWS, ENOUGH_WINDOWS, BUSY_HOUR = 100, 70, 5000
_LEAST_FITNESS = 0.4


@dataclass(frozen=True)
class Guess:
    option: str
    value: Any
    """None if the table has no such thing."""
    reason: str

    def __str__(self) -> str:
        value = ",".join(self.value) if isinstance(self.value, list) else self.value
        setting = f"no {flag(self.option)}" if value is None else f"{flag(self.option)} {value}"
        return f"{setting}: {self.reason}"


class TimeGuesser:
    """From a `sample` in the order of the table's rows. Its columns `date_keys` are the names of folders."""

    def __init__(self, sample: pa.Table, options: FitOptions, date_keys: Collection[str]) -> None:
        self._sample, self._options, self._date_keys = sample, options, date_keys

    def time_column(self) -> Guess:
        if self._options.time_column:
            return Guess("time_column", self._options.time_column, "as given")
        names = self._sample.column_names
        clocks = {name: times for name in names if (times := self._times(name)) is not None}
        merits = {name: self._merits(name, clocks) for name in clocks}
        if not merits:
            return Guess("time_column", None, "no column holds times")
        best, *others = sorted(merits, key=lambda name: list(merits[name].values()), reverse=True)
        if not others:
            return Guess("time_column", best, "it is the only column of times")
        reason = next(reason for reason, merit in merits[best].items() if merit > merits[others[0]][reason])
        return Guess("time_column", best, f"it {reason}. Other times: {listed(others)}")

    def _times(self, name: str) -> Ints | None:
        values = column(self._sample, name)
        stored = storage(values.type)
        if (stored == "text" and not KEY_NAME.search(name)) or (stored == "number" and _TIME_NAME.search(name)):
            try:
                values = as_times(values, name, self._options)
            except DriftwatchError:
                return None
        elif stored != "time":
            return None
        times = event_times(batch_of([values], [name], len(values)), name)
        plausible = (times != NO_TIME) & (stored == "time" or (times > _YEAR_1990) & (times < 2 * _now()))
        return times if plausible.mean() > 0.5 and len(np.unique(times[plausible])) > 1 else None

    def _dates_snapshots(self, name: str, clocks: dict[str, Ints]) -> bool:
        """Whether it is the date of a load whose rows have times of their own from long before."""
        if name not in self._date_keys and not _LOAD_NAME.search(name):
            return False
        others = (times for other, times in clocks.items() if other != name and not _LOAD_NAME.search(other))
        lags = (np.abs(clocks[name] / DAY - times / DAY)[times != NO_TIME] for times in others)
        return all(np.median(lag) > _SNAPSHOT_LAG_DAYS for lag in lags)

    def _merits(self, name: str, clocks: dict[str, Ints]) -> dict[str, float]:
        """What speaks for a column, the weightiest first. More is better."""
        known = clocks[name][clocks[name] != NO_TIME]
        order = np.corrcoef(np.searchsorted(np.sort(known), known), np.arange(len(known)))[0, 1]
        return {
            "dates snapshots": self._dates_snapshots(name, clocks),
            "is seldom missing": len(known) >= 0.99 * len(clocks[name]),
            "is never in the future": bool(np.mean(known > _now()) < 0.01),
            "is in the rows themselves": name not in self._date_keys,
            "is named like the time of an event": sum(points for words, points in _NAME_POINTS if words.search(name)),
            "follows the order of the rows": round(abs(order), 1),
            "is finer": round(np.log10(len(np.unique(known)))),
            "comes first": -self._sample.schema.get_field_index(name),
        }


def guess_window(hours: Ints, rows: Ints, enough: int = ENOUGH_WINDOWS, busy_hour: float = BUSY_HOUR) -> Guess:
    """For a table with so many `rows` in each of some `hours`, of which `enough` windows are wanted."""
    shapes = {window: _Shape.of(hours // length, rows, enough) for window, length in _HOURS.items()}
    is_busy = shapes["1h"].fitness == 1 and shapes["1h"].rows >= busy_hour
    best = "1h" if is_busy else max(shapes, key=lambda window: shapes[window].fitness)
    if shapes[best].fitness < _LEAST_FITNESS:  # A table that is young or thin keeps to its own rhythm.
        best = next((window for window in ("1d", "1w", "1mo") if shapes[window].is_dense), best)
    shape = shapes[best]
    reason = f"that gives {counted(shape.windows, 'window')} of typically {counted(shape.rows, 'row')}"
    return Guess("window", best, reason + ("" if shape.fitness == 1 else ", which is little to go on"))


@dataclass(frozen=True)
class _Shape:
    """How a table falls into windows of one length."""

    windows: int
    rows: int
    fitness: float
    """1 if there are enough windows, of enough rows, with few empty ones between them. Otherwise less."""
    is_dense: bool
    """Whether there are several, and most follow each other."""

    @classmethod
    def of(cls, keys: Ints, rows: Ints, enough: int) -> "_Shape":
        distinct, which = np.unique(keys, return_inverse=True)
        typical = int(np.median(np.bincount(which, rows)))
        spacing = np.median(np.diff(distinct)) if len(distinct) > 1 else 1
        fitness = min(typical / ENOUGH_ROWS, len(distinct) / enough, 1) / spacing
        return cls(len(distinct), typical, fitness, len(distinct) > 1 and spacing == 1)


def _now() -> int:
    return int((time.time() + 86_400) * MICROSECONDS)


def date_keys(folders: Iterable[HiveKeys]) -> tuple[str, ...]:
    """The first Hive key that spells a whole date in all `folders`, such as ``day=2024-03-20``, if there is one."""
    each = [dict(keys) for keys in set(folders)] or [{}]
    dated = (name for name in each[0] if all(period_of(f"date={keys.get(name)}", "UTC") for keys in each))
    return tuple(dated)[:1]
