"""Filters on time, with which a source can skip the partitions and row groups that a replay does not need."""

import bisect
import itertools
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.encode.windows import DAY, MICROSECONDS, NO_TIME, event_times
from driftwatch.options import FitOptions, MonitorOptions
from driftwatch.sources.base import Selection, Split
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.listing import list_files
from driftwatch.sources.paths import Files, is_pipe
from driftwatch.sources.registry import source_for

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATE = re.compile(r"((?:19|20)\d\d)(?:-?(\d\d)(?:-?(\d\d))?)?")
_DATE_PARTS = ("year", "month", "day")


def every(*conditions: str | None) -> str:
    return " and ".join(f"({condition})" for condition in conditions if condition)


def name_in_filter(name: str) -> str:
    """
    >>> name_in_filter("created_at"), name_in_filter("sold `at`")
    ('created_at', '`sold ``at```')
    """
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() != "not"
    return name if is_plain else "`" + name.replace("`", "``") + "`"


def between(column: str, start: int | None, end: int | None) -> str:
    """A filter for the times from `start` up to `end`, in microseconds since the epoch.

    >>> between("t", 0, 86_400_000_000)
    't >= 1970-01-01T00:00:00Z and t < 1970-01-02T00:00:00Z'
    """
    bounds = [(sign, _EPOCH + timedelta(microseconds=at)) for sign, at in [(">=", start), ("<", end)] if at is not None]
    return " and ".join(f"{name_in_filter(column)} {sign} {at.isoformat()[:19]}Z" for sign, at in bounds)


@dataclass(frozen=True)
class DatePartitions:
    """Hive keys that spell a date, such as ``day=2024-03-20`` or ``year=2024/month=3``."""

    names: tuple[str, ...]
    starts: list[int]
    """The midnight of each partition's date, in order. It is taken to last until the next."""
    values: list[tuple[str, ...]]

    @classmethod
    def of(cls, data: Any) -> "DatePartitions | None":
        """None unless every file has such keys."""
        is_listed = isinstance(data, str | os.PathLike) and source_for(data) is Files and not is_pipe(str(data))
        files = [file.keys for file in list_files(os.fsdecode(data)).files] if is_listed else []
        first = [name for name, _ in files[0]] if files else []
        spelled = {name.lower(): name for name in first}
        parts = tuple(spelled[part] for part in itertools.takewhile(spelled.__contains__, _DATE_PARTS))
        for names in filter(None, [parts, *((name,) for name in first)]):
            values = {tuple(dict(keys).get(name) or "" for name in names) for keys in files}
            dated = {start: value for value in values if (start := _midnight(value)) is not None}
            if len(dated) == len(values):
                return cls(names, sorted(dated), [dated[start] for start in sorted(dated)])
        return None

    def covering(self, start: int, end: int) -> str:
        """A filter for the partitions that may hold such times. A day is to spare, for keys in another time zone."""
        first, last = (bisect.bisect_right(self.starts, time) - 1 for time in (start - DAY, end + DAY))
        return every(self._bound(">", max(first, 0)), self._bound("<", max(last, 0)))

    def only(self, index: int) -> str:
        return every(*(f"{name} = {literal}" for name, literal in self._keys(index)))

    def hold(self, index: int, times: Ints) -> bool:
        """Whether these times of one partition show that its date is theirs, and not that of a load or a deadline."""
        longest = max(np.diff(self.starts), default=DAY)
        inside = (times >= self.starts[index] - DAY) & (times < self.starts[index] + longest + DAY)
        return bool(len(times) and inside.mean() >= 0.99)

    def _keys(self, index: int) -> list[tuple[str, str]]:
        literals = (value if value.isdecimal() else f"'{value}'" for value in self.values[index])
        return list(zip(map(name_in_filter, self.names), literals, strict=True))

    def _bound(self, sign: str, index: int) -> str:
        """The keys are compared in turn, as the digits of a number are."""
        condition = ""
        for name, literal in reversed(self._keys(index)):
            tie = f"{name} {sign} {literal} or ({name} = {literal} and ({condition}))"
            condition = tie if condition else f"{name} {sign}= {literal}"
        return condition


def _midnight(values: tuple[str, ...]) -> int | None:
    if not (match := _DATE.fullmatch("-".join(value.zfill(2) for value in values))):
        return None
    try:
        year, month, day = (int(part or 1) for part in match.groups())
        return int(datetime(year, month, day, tzinfo=UTC).timestamp()) * MICROSECONDS
    except ValueError:
        return None


class Pruner:
    """Reads a little of a table, to learn whether its partitions follow time and how recent its rows are."""

    def __init__(self, data: Any, options: MonitorOptions, end: int) -> None:
        """Nothing from `end` on is of interest."""
        self._data, self._options, self._end = data, options, end
        self._are_files = source_for(data) is Files
        self._recent = np.zeros(0, np.int64)
        self._partitions: DatePartitions | None = None
        if found := DatePartitions.of(data):
            latest = bisect.bisect_left(found.starts, end) - 1
            for index in range(max(latest, 0), -1, -1):  # The latest may be empty.
                if len(times := self._last_times(found.only(index))):
                    self._recent, self._partitions = times, found if found.hold(index, times) else None
                    break

    def recent_time(self) -> int | None:
        """A time that some row has. In a table that is stored in order, it is the latest."""
        past = self._recent[self._recent < self._end]
        if not len(past) and not self._are_files:  # A database would copy out a whole table to give its last rows.
            lately = self._end - max(7 * DAY, 3 * self._options.window.size * MICROSECONDS)
            past = self._last_times(between(str(self._options.time_column), lately, None), self._end)
        if not len(past):
            past = self._last_times(None, self._end)
        return int(past.max()) if len(past) else None

    def filter(self, start: int, end: int) -> str:
        """In files, rows without a time pass too, to be counted. Other sources could then skip nothing."""
        column = str(self._options.time_column)
        timed = between(column, start, end) + (f" or {name_in_filter(column)} is null" if self._are_files else "")
        return every(self._options.filter, self._partitions.covering(start, end) if self._partitions else None, timed)

    def _last_times(self, filter: str | None, end: int | None = None) -> Ints:
        with open_dataset(self._data, self._options, every(self._options.filter, filter)) as dataset:
            found = (_some_times(split, self._options, end) for split in reversed(dataset.splits))
            return next((times for times in found if len(times)), np.zeros(0, np.int64))


def _some_times(split: Split, options: FitOptions, end: int | None) -> Ints:
    """Those of its last chunk that has any."""
    found, column = np.zeros(0, np.int64), str(options.time_column)
    for chunk in split.read(Selection((), time=column)):
        times = event_times(chunk.batch, column)
        times = times[(times != NO_TIME) & (end is None or times < end)]
        found = times if len(times) else found
    return found
