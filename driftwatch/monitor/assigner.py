"""Cutting a stream into windows, and deciding when each one is complete."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.encode.buffers import Rows
from driftwatch.encode.layout import groups
from driftwatch.encode.spans import Span
from driftwatch.encode.windows import MICROSECONDS, NO_TIME, Windowing, event_times, rows_at
from driftwatch.errors import OptionError
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.monitor.watermark import Position, Watermark
from driftwatch.options import MonitorOptions
from driftwatch.sources.base import Rejection

MOST_OPEN_WINDOWS = 1000
MOST_ROWS_AHEAD = 1_000_000
"""How many rows may wait in windows far ahead of the watermark."""
_SMALL_PART, _MOST_SMALL_PARTS, _SMALL_PARTS_IN_ALL = 1024, 64, 4096


@dataclass(frozen=True, eq=False)
class Closed:
    """A complete window. `start` and `end` are as results show them."""

    span: Span
    start: int | str
    end: int | str
    parts: list[Part]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


class WindowAssigner:
    """Cuts by rows or by file: there is one open window, and rows are never late."""

    patience = math.inf
    """For how many seconds rows can arrive without closing a window, if nothing is wrong with them."""

    def __init__(self, options: MonitorOptions, spill: SpillStore) -> None:
        self._options, self._spill = options, spill
        self._open: dict[int, list[Part]] = {}
        self._closed_rows = 0

    def add(self, rows: Rows) -> Iterator[Closed | Rejection]:
        """Take rows, and yield the windows that they complete and the rows that fit none, in the stream's order."""
        size = self._options.window.size if self._options.window.unit == "rows" else None
        while rows.num_rows:
            room = size - sum(part.rows for part in self._open.get(0, ())) if size else rows.num_rows + 1
            self._keep(0, rows.slice(0, room))
            if rows.num_rows < room:
                return
            rows = rows.slice(room)
            yield from self.flush()

    def end_file(self) -> list[Closed]:
        return self.flush() if self._options.window.unit == "file" else []

    def wait(self, seconds: float) -> list[Closed]:
        """The windows that are complete if no row has come for `seconds`."""
        return []

    def flush(self) -> list[Closed]:
        if not (parts := self._open.pop(0, None)):
            return []
        start = self._closed_rows
        self._closed_rows += sum(part.rows for part in parts)
        return [Closed(Span.of_rows(start, self._closed_rows), start, self._closed_rows, parts)]

    @property
    def event_time(self) -> float | None:
        return None

    @property
    def parts(self) -> list[Part]:
        return [part for parts in self._open.values() for part in parts]

    def state(self) -> dict[str, Any]:
        held = [[key, [part.number for part in parts]] for key, parts in self._open.items()]
        return {"open": held, "closed_rows": self._closed_rows}

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        self._open = {key: [parts[number] for number in numbers] for key, numbers in state["open"]}
        self._closed_rows = state["closed_rows"]

    def _keep(self, key: int, rows: Rows) -> None:
        parts = self._open.setdefault(key, [])
        parts.append(self._spill.put([rows]))
        # Merge runs of small parts: each costs far more memory than its values.
        small = len(list(itertools.takewhile(lambda part: part.rows < _SMALL_PART, reversed(parts))))
        if small >= min(_MOST_SMALL_PARTS, _SMALL_PARTS_IN_ALL // len(self._open)):
            parts[-small:] = [self._spill.put([part.table() for part in parts[-small:]])]


class TimeAssigner(WindowAssigner):
    """Cuts by event time. A window closes when the watermark has passed its end by the allowed lateness."""

    def __init__(self, options: MonitorOptions, spill: SpillStore) -> None:
        super().__init__(options, spill)
        self._windowing, self._span = Windowing(options), options.window.size * MICROSECONDS
        self._lateness = self._span // 10 if options.lateness is None else round(options.lateness * MICROSECONDS)
        if self._lateness > (most := MOST_OPEN_WINDOWS // 2) * self._span:
            raise OptionError(f"--lateness can be at most {most} windows of {options.window}. Use a longer window")
        self._watermark = Watermark(self._span, self._lateness)
        self.patience = (self._watermark.reach + self._lateness) / MICROSECONDS + 60
        self._first_open = NO_TIME
        """Rows of any earlier window are late."""

    def add(self, rows: Rows) -> Iterator[Closed | Rejection]:
        """Rows are placed in stretches between the closings of windows, just as if they had come one by one."""
        times = event_times(rows, self._options.time_column or "")
        timed = times != NO_TIME
        limits = self._first_open_at(self._watermark.observe(times[timed]))[np.append(0, np.cumsum(timed))]
        turns = (np.flatnonzero(limits[1:] != limits[:-1]) + 1).tolist()
        for start, stop in itertools.pairwise(sorted({0, *turns, len(times)})):
            yield from self._place(rows.slice(start, stop - start), times[start:stop])
            if limits[stop] < limits[start]:  # The watermark has taken back a jump.
                self._first_open = int(limits[stop])
            if limits[stop] > limits[start]:
                yield from self._shed(int(limits[stop]))
            yield from self._close_before(int(limits[stop]))

    def end_file(self) -> list[Closed]:
        return []

    def wait(self, seconds: float) -> list[Closed]:
        """Event time is taken to run on with the clock. After a jump, the windows wait for a whole one."""
        watermark, silence = self._watermark, round(seconds * MICROSECONDS)
        if watermark.latest == NO_TIME:
            return []
        time = max(watermark.time, watermark.latest)
        if watermark.believes(time, run=silence):
            return self._close_early((time + silence - self._lateness) // self._span)
        return self._close_early(time // self._span + 1) if silence >= self._span + self._lateness else []

    def flush(self) -> list[Closed]:
        return self._close_early(max(self._open, default=0) + 1)

    @property
    def event_time(self) -> float | None:
        return None if self._watermark.time == NO_TIME else self._watermark.time / MICROSECONDS

    def state(self) -> dict[str, Any]:
        return super().state() | {"watermark": asdict(self._watermark.position), "first_open": self._first_open}

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        super().restore(state, parts)
        self._watermark.position, self._first_open = Position(**state["watermark"]), state["first_open"]

    def _place(self, rows: Rows, times: Ints) -> Iterator[Rejection]:
        keys, timed = self._windowing.keys(rows), times != NO_TIME
        late = timed & (keys < self._first_open)
        if not timed.all():
            yield Rejection("bad_time", int((~timed).sum()), f"{self._options.time_column!r} is missing or is no time")
        if late.any():
            first = np.datetime64(int(times[late][0]) // MICROSECONDS, "s")
            yield Rejection("late", int(late.sum()), f"a row of {first}Z came after its window closed; see --lateness")
        accepted = np.flatnonzero(timed & ~late)
        # At the limit the furthest windows give way, so that outliers never displace good rows.
        furthest = max(sorted({*self._open, *np.unique(keys[accepted]).tolist()})[:MOST_OPEN_WINDOWS], default=NO_TIME)
        evicted = sum(self._close(key).rows for key in list(self._open) if key > furthest)
        kept = accepted[keys[accepted] <= furthest]
        for key, members in groups(keys[kept]):
            self._keep(key, rows_at(rows, kept[members]))
        if dropped := evicted + len(accepted) - len(kept):
            why = f"a row lies beyond {MOST_OPEN_WINDOWS:,} open windows; is the data in time order?"
            yield Rejection("too_far_ahead", dropped, why)

    def _shed(self, first_open: int) -> Iterator[Rejection]:
        """Give up the furthest windows if they hold too much: a steady share of rows dated 9999 would fill the disk."""
        within_reach = first_open + (self._lateness + self._watermark.reach) // self._span + 1
        ahead = sorted(key for key in self._open if key > within_reach)
        held = itertools.accumulate([sum(part.rows for part in self._open[key]) for key in ahead])
        if shed := [self._close(key) for key, rows in zip(ahead, held, strict=True) if rows > MOST_ROWS_AHEAD]:
            why = f"over {MOST_ROWS_AHEAD:,} rows were waiting far ahead of the others, as in {shed[0].start}"
            yield Rejection("too_far_ahead", sum(window.rows for window in shed), why)

    def _first_open_at(self, marks: Ints) -> Ints:
        return np.where(marks == NO_TIME, NO_TIME, (marks - self._lateness) // self._span)

    def _close_before(self, limit: int) -> list[Closed]:
        self._first_open = max(self._first_open, limit)
        return [self._close(key) for key in sorted(key for key in self._open if key < limit)]

    def _close_early(self, limit: int) -> list[Closed]:
        """Close the windows before `limit`, ahead of the watermark.

        Only the times up to a closed window that is within its reach become late. Otherwise a replay that pauses, or a
        stream that ends on an outlier, would find all its next rows late.
        """
        keys = sorted(key for key in self._open if key < limit)
        reach = (self._watermark.time + self._watermark.reach) // self._span
        self._first_open = max([self._first_open, *(key + 1 for key in keys if key <= reach)])
        return [self._close(key) for key in keys]

    def _close(self, key: int) -> Closed:
        span = self._windowing.span(key)
        return Closed(span, span.label, self._windowing.span(key + 1).label, self._open.pop(key))
