"""Which window a row belongs to. The reference and the stream are cut by this one rule."""

import functools
import math
from collections.abc import Container
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import not_null, raw_values
from driftwatch.arrow.zones import UTC, instants, wall_clock
from driftwatch.encode.buffers import Rows, column, take
from driftwatch.encode.spans import Context, Span
from driftwatch.errors import OptionError
from driftwatch.options import FitOptions
from driftwatch.options.calendars import holidays_of

NO_TIME = np.iinfo(np.int64).min
"""The time, and the window, of a row whose time is missing or is no time."""
MICROSECONDS = 1_000_000
HOUR = 3600 * MICROSECONDS
DAY = 24 * HOUR
_FIRST_MONDAY = 4 * DAY
_RECENT = 20_000 * DAY
_LATEST = 2**62
"""Times further from 1970 are placeholders, such as a database's infinity, and would overflow."""


def require_time_column(options: FitOptions) -> None:
    if options.window.unit == "seconds" and not options.time_column:
        raise OptionError(f"a window of {options.window} needs --time-column, the column that holds event time")


def event_times(rows: Rows, time_column: str) -> Ints:
    """Microseconds since the epoch."""
    times = column(rows, time_column)
    if not pa.types.is_timestamp(times.type):
        return np.full(len(times), NO_TIME)
    values = raw_values(times, np.int64)
    if not times.null_count and values.min(initial=0) > -_LATEST and values.max(initial=0) < _LATEST:
        return values
    return np.where(not_null(times) & (values > -_LATEST) & (values < _LATEST), values, NO_TIME)


class Windowing:
    """Numbers the windows: consecutive ones have consecutive keys.

    Windows of over an hour follow the zone's clocks, so a day can have 23 or 25 hours. Shorter ones all have one
    length, so the hour that the clocks repeat is two windows.
    """

    def __init__(self, options: FitOptions) -> None:
        self._window, self._time_column = options.window, options.time_column or ""
        self._zone, self._holidays, self._special_days = options.timezone, options.holidays, options.special_days
        self._size = options.window.size * MICROSECONDS
        self._clock = self._zone
        self._origin = _FIRST_MONDAY if options.window.weeks else 0
        if self._size <= HOUR:  # Only the minutes of the zone's offset matter, as in India.
            self._clock, self._origin = UTC, -(self._offset(_RECENT) % HOUR)

    def keys(self, rows: Rows, offset: int = 0, file: int | Ints = 0) -> Ints:
        """Each row's window, for rows that start `offset` rows into the data, in its `file`-th file."""
        if self._window.unit == "rows":
            return np.arange(offset, offset + rows.num_rows) // self._window.size
        if self._window.unit == "file":
            return np.full(rows.num_rows, file)
        return self.keys_at(self.times(rows))

    def times(self, rows: Rows) -> Ints:
        return event_times(rows, self._time_column)

    def keys_at(self, times: Ints) -> Ints:
        """The window of time that holds each of some instants."""
        if len(times) > 2 and (earliest := times.min()) != NO_TIME:
            first, last = self.keys_at(np.array([earliest, times.max()]))
            if first == last:  # As in most files of a partitioned table.
                return np.full(len(times), first)
        timed = times != NO_TIME
        if self._clock == UTC and not self._window.months:
            return np.where(timed, (times - self._origin) // self._size, NO_TIME)
        keys, known = np.full(len(times), NO_TIME), times[timed]
        if len(known):
            first, last = self._look_up(np.array([known.min(), known.max()]))
            if last - first < len(known):  # A search among a few edges is far quicker than the calendar.
                keys[timed] = first + np.searchsorted(self.starts(np.arange(first, last) + 1), known, side="right")
            else:
                keys[timed] = self._look_up(known)
        return keys

    def key_at(self, time: int) -> int:
        return int(self.keys_at(np.array([time]))[0])

    def key_of(self, text: str) -> int:
        """The window of a date or a time in ISO 8601. Without an offset, it is in the zone."""
        moment = datetime.fromisoformat(text)
        seconds = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(self._zone)).timestamp()
        return self.key_at(math.floor(seconds) * MICROSECONDS)

    def starts(self, keys: Ints) -> Ints:
        """The instants at which windows of time start."""
        if months := self._window.months:
            return instants((keys * months).astype("M8[M]").astype("M8[us]").astype(np.int64), self._clock)
        return instants(keys * self._size + self._origin, self._clock)

    def phases(self, times: Ints) -> Ints:
        """How far into its window each instant lies, by the clock."""
        return wall_clock(times, self._clock) - wall_clock(self.starts(self.keys_at(times)), self._clock)

    def span(self, key: int) -> Span:
        """Where a window lies. Only the data can tell that of a file, so its span is blank."""
        size = self._window.size
        if self._window.unit != "seconds":
            return Span.of_rows(key * size, (key + 1) * size) if self._window.unit == "rows" else Span()
        start, end = self.starts(np.array([key, key + 1])).tolist()
        return Span(start, end, self.label(start), self._context(start, end), partial=self._is_ambiguous(start))

    def located(self, stored: Span) -> Span:
        """A stored span with its context, under a calendar whose holidays may be new."""
        if self._window.unit != "seconds" or not stored.label:
            return stored
        start = stored.start
        return replace(self.span(self.key_at(start)), partial=stored.partial or self._is_ambiguous(start))

    def label(self, time: int) -> str:
        """An instant in ISO 8601, to the second, with the zone's offset."""
        minutes = self._offset(time) // (60 * MICROSECONDS)
        offset = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
        return f"{np.datetime64(time // MICROSECONDS + 60 * minutes, 's')}{'Z' if self._zone == UTC else offset}"

    def _offset(self, time: int) -> int:
        return int(wall_clock(np.array([time]), self._zone)[0]) - time

    def _is_ambiguous(self, start: int) -> bool:
        """Whether a short window lies in the hour that the clocks repeat, whose times all read as the first."""
        if self._zone == UTC or self._size > 6 * HOUR:
            return False
        return self._offset(start - HOUR) > self._offset(start + max(self._size, HOUR))

    def _look_up(self, times: Ints) -> Ints:
        shown = wall_clock(times, self._clock)
        if months := self._window.months:
            keys = shown.astype("M8[us]").astype("M8[M]").astype(np.int64) // months
        else:
            keys = (shown - self._origin) // self._size
        return keys + (times >= self.starts(keys + 1))  # Clocks that go back do not reopen a window.

    def _context(self, start: int, end: int) -> Context:
        first, last = wall_clock(np.array([start, end - 1]), self._zone).tolist()
        day = first // DAY
        if self._size > DAY:  # One holiday makes a week special, but not a month.
            days = range(day, last // DAY + 1)
            return Context(special=7 * sum(map(self._is_special, days)) >= len(days))
        today, tomorrow = np.array([day, day + 1]).astype("M8[D]").astype("M8[M]")
        hour = first % DAY // HOUR if self._size < DAY else None
        of_month = 0 if today != tomorrow else day + 1 - int(today.astype("M8[D]").astype(np.int64))
        return Context(hour, (day + 3) % 7, of_month, self._is_special(day))

    def _is_special(self, day: int) -> bool:
        when = np.datetime64(day, "D").item()  # Outside the years 1 to 9999 this is no date.
        return isinstance(when, date) and any(when in days for days in self._calendars)

    @functools.cached_property
    def _calendars(self) -> list[Container[date]]:
        return [self._special_days, *map(holidays_of, self._holidays)]


def rows_at(rows: Rows, indices: Ints) -> Rows:
    """The rows at rising `indices`; without a copy if they are adjacent."""
    adjacent = len(indices) and indices[-1] - indices[0] == len(indices) - 1
    return rows.slice(int(indices[0]), len(indices)) if adjacent else take(rows, indices)
