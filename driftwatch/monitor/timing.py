"""Cutting a stream into windows of event time, and deciding when each one is complete."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.checks.base import MIN_ROWS
from driftwatch.encode.buffers import Rows
from driftwatch.encode.coverage import Coverage
from driftwatch.encode.layout import groups
from driftwatch.encode.windows import MICROSECONDS, NO_TIME, Windowing, rows_at
from driftwatch.errors import OptionError
from driftwatch.monitor.arrivals import Arrivals
from driftwatch.monitor.assigner import Closed, WindowAssigner
from driftwatch.monitor.gaps import LONGEST_GAP, Gaps
from driftwatch.monitor.rejections import late_rows
from driftwatch.monitor.sorter import Sorter
from driftwatch.monitor.spill import Part, SpillStore, rows_in
from driftwatch.monitor.watermark import Position, Watermark
from driftwatch.options import MonitorOptions
from driftwatch.sources.base import Rejection

MOST_OPEN_WINDOWS = 1000
MOST_ROWS_AHEAD = 1_000_000
"""How many rows may wait in windows far ahead of the watermark."""
_PATIENCE_WINDOWS = 8
"""A few stragglers wait for more of their kind until so many windows have closed."""
_QUIET_SECONDS = 10
"""After so long a silence, late rows need not wait for a window to close."""


class TimeAssigner(WindowAssigner):
    """A window closes when the watermark has passed its end by the allowed lateness, whether it has rows or not."""

    def __init__(self, options: MonitorOptions, spill: SpillStore, sample: Rows, arrivals: Arrivals) -> None:
        """`sample` is the reference's."""
        super().__init__(options, spill)
        self._size, self._lateness = options.window.size * MICROSECONDS, options.lateness_microseconds
        if self._lateness > (most := MOST_OPEN_WINDOWS // 2) * self._size:
            raise OptionError(f"--lateness can be at most {most} windows of {options.window}. Use a longer window")
        self._windowing = Windowing(options)
        self._coverage = Coverage(self._windowing, sample)
        self._watermark, self._gaps, self._arrivals = Watermark(self._size, self._lateness), Gaps(), arrivals
        self.patience = (self._watermark.reach + self._lateness) / MICROSECONDS + 60
        self._first_open = NO_TIME
        """Rows of any earlier window are late."""
        self._late: dict[int, list[Part]] = {}
        self._late_since: dict[int, int] = {}
        """For each window with late rows, the first open one when they began to wait."""
        self._silence = 0

    def in_order(self, batches: Iterable[Rows]) -> Iterable[Rows]:
        return Sorter(self._windowing, self._spill).sorted(batches)

    def add(self, rows: Rows) -> Iterator[Closed | Rejection]:
        """Rows are placed in stretches between the closings of windows, just as if they had come one by one."""
        times, before = self._windowing.times(rows), self._watermark.time
        keys, timed = self._windowing.keys_at(times), times != NO_TIME
        marks = self._watermark.observe(times[timed])
        if (now := self._watermark.time) != before:
            first = int(times.min(where=times > before, initial=now))
            self._arrivals.note(first, now, self._silence, self._windowing)
            self._silence = 0
        limits = self._windowing.keys_at(np.where(marks == NO_TIME, NO_TIME, marks - self._lateness))
        limits = limits[np.append(0, np.cumsum(timed))]
        turns = (np.flatnonzero(limits[1:] != limits[:-1]) + 1).tolist()
        for start, stop in itertools.pairwise(sorted({0, *turns, len(times)})):
            yield from self._place(rows.slice(start, stop - start), times[start:stop], keys[start:stop])
            if (limit := int(limits[stop])) < limits[start]:  # The watermark has taken back a jump.
                self._first_open, self._gaps = limit, Gaps(left=self._gaps.next)
            elif limit > limits[start]:
                yield from self._shed(limit)
                yield from self._close_late(limit)
            yield from self._close_before(limit)
        if sum(map(rows_in, self._late.values())) > MOST_ROWS_AHEAD:
            yield from self._close_late(self._first_open)

    def wait(self, seconds: float) -> list[Closed]:
        """Event time is taken to run on with the clock. After a jump, the windows wait for a whole one."""
        watermark, gaps, key_at = self._watermark, self._gaps, self._windowing.key_at
        self._silence = silence = round(seconds * MICROSECONDS)
        if watermark.latest == NO_TIME:
            return []
        closed = self._close_late(self._first_open) if seconds >= _QUIET_SECONDS else []
        time, waited = max(watermark.time, watermark.latest), silence - self._lateness
        if watermark.believes(time, run=silence):
            span, rows = self._windowing.span(key_at(time)), rows_in(self._open.get(key_at(time), ()))
            last = max([time, *(recent for recent in watermark.position.recent if recent < span.end)])
            is_cut = rows and self._coverage.is_partial(span, rows, last=last)
            closed += self._close_early(key_at(time + max(waited - (self._arrivals.delay if is_cut else 0), 0)))
        elif waited >= self._size:
            closed += self._close_early(key_at(time) + 1)
        if gaps.started:
            # These windows stay open to rows, since the source may be a replay that has paused.
            now = min(time, self._windowing.span(gaps.next).start) + waited - self._arrivals.delay
            closed += self._empty_before(min([key_at(now), *self._open]))
        return closed

    def flush(self) -> list[Closed]:
        judged = list(filter(self._stands_alone, self._open))
        last = max(filter(self._gaps.is_near, judged), default=min(judged, default=NO_TIME))
        late = self._close_late(max(self._first_open, last + 1), fewest=1, cut_from=max(last, self._gaps.next - 1))
        return late + self._close_early(max(self._open, default=0) + 1, cut_from=last)

    def give_up(self) -> dict[int, Closed]:
        self._late, self._late_since = {}, {}
        return {key: self._close(key) for key in list(self._open)}

    @property
    def parts(self) -> list[Part]:
        return super().parts + [part for parts in self._late.values() for part in parts]

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "watermark": asdict(self._watermark.position),
            "first_open": self._first_open,
            "gaps": asdict(self._gaps),
            "late": [[key, self._late_since[key], [part.number for part in own]] for key, own in self._late.items()],
        }

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        super().restore(state, parts)
        self._watermark.position, self._first_open = Position(**state["watermark"]), state["first_open"]
        self._gaps = Gaps(**state["gaps"])
        self._late = {key: [parts[number] for number in numbers] for key, _, numbers in state["late"]}
        self._late_since = {key: since for key, since, _ in state["late"]}

    def _place(self, rows: Rows, times: Ints, keys: Ints) -> Iterator[Rejection]:
        timed = times != NO_TIME
        late = timed & (keys < self._first_open)
        if not timed.all():
            yield Rejection("bad_time", int((~timed).sum()), f"{self._options.time_column!r} is missing or is no time")
        too_late = late & (keys < max(self._first_open - self._options.revisited_windows, NO_TIME))
        if too_late.any():
            yield late_rows(int(too_late.sum()), self._windowing.label(int(times[too_late][0])))
        revising = np.flatnonzero(late & ~too_late)
        for key, members in groups(keys[revising]):
            self._keep(self._late, key, rows_at(rows, revising[members]))
            self._late_since.setdefault(key, self._first_open)
        accepted = np.flatnonzero(timed & ~late)
        # At the limit the furthest windows give way, so that outliers never displace good rows.
        furthest = max(sorted({*self._open, *np.unique(keys[accepted]).tolist()})[:MOST_OPEN_WINDOWS], default=NO_TIME)
        evicted = sum(self._close(key).rows for key in list(self._open) if key > furthest)
        kept = accepted[keys[accepted] <= furthest]
        for key, members in groups(keys[kept]):
            self._keep(self._open, key, rows_at(rows, kept[members]))
        if dropped := evicted + len(accepted) - len(kept):
            why = f"a row lies beyond {MOST_OPEN_WINDOWS:,} open windows; is the data in time order?"
            yield Rejection("too_far_ahead", dropped, why)

    def _shed(self, first_open: int) -> Iterator[Rejection]:
        """Give up the furthest windows if they hold too much: a steady share of rows dated 9999 would fill the disk."""
        ahead = sorted(key for key in self._open if key > first_open + self._reach)
        held = itertools.accumulate([rows_in(self._open[key]) for key in ahead])
        if shed := [self._close(key) for key, rows in zip(ahead, held, strict=True) if rows > MOST_ROWS_AHEAD]:
            why = f"over {MOST_ROWS_AHEAD:,} rows were waiting far ahead of the others, as in {shed[0].start}"
            yield Rejection("too_far_ahead", sum(window.rows for window in shed), why)

    @property
    def _reach(self) -> int:
        """How many windows from the first open one a row can be without making the watermark jump."""
        return (self._lateness + self._watermark.reach) // self._size + 1

    def _close_late(self, limit: int, fewest: int = MIN_ROWS, cut_from: int | None = None) -> list[Closed]:
        """The late rows that are worth a revision, now that the windows before `limit` are complete."""
        closed = []
        for key, parts in sorted(self._late.items()):
            if rows_in(parts) >= fewest or limit - self._late_since[key] >= _PATIENCE_WINDOWS:
                del self._late[key], self._late_since[key]
                window = replace(self._window(key, parts), age=max(limit - 1 - key, 0), is_late=True)
                closed.append(self._cut_short(window, is_first=False, is_last=cut_from is not None and key >= cut_from))
        return closed

    def _close_before(self, limit: int) -> Iterator[Closed]:
        self._first_open = max(self._first_open, limit)
        for key in sorted(key for key in self._open if key < limit):
            yield from self._finish(key, is_plausible=self._gaps.started or key >= limit - self._reach)
        if self._gaps.is_near(limit):
            yield from self._empty_before(limit)

    def _close_early(self, limit: int, cut_from: int | None = None) -> list[Closed]:
        """Close the windows with rows before `limit`, ahead of the watermark. The data ends within `cut_from` or later.

        Only the times up to a closed window that is within its reach become late. Otherwise a replay that pauses,
        or a stream that ends on an outlier, would find all its next rows late.
        """
        keys, time = sorted(key for key in self._open if key < limit), self._watermark.time
        last = NO_TIME if time == NO_TIME else self._windowing.key_at(time + self._watermark.reach)
        self._first_open = max([self._first_open, *(key + 1 for key in keys if key <= last)])
        closed = []
        for key in keys:
            is_plausible = key <= max(last, self._gaps.next) and (self._gaps.started or key >= last - 2 * self._reach)
            closed += self._finish(key, is_plausible, is_last=cut_from is not None and key >= cut_from)
        return closed

    def _finish(self, key: int, is_plausible: bool, is_last: bool = False) -> list[Closed]:
        """Close a window with rows, after the empty ones before it.

        A window of a few rows far from the others holds outliers. It leaves no gap, and its row count means nothing.
        """
        gaps, stands_alone = self._gaps, self._stands_alone(key)
        window = self._close(key)
        if not (stands_alone or (is_plausible and (gaps.is_near(key) or not gaps.started))):
            return [replace(window, span=replace(window.span, partial=True))]
        is_first = not gaps.is_near(key) and (not gaps.started or (key - gaps.next) * self._size > LONGEST_GAP)
        empty = [] if is_first else self._empty_before(key)
        gaps.fill(key)
        return [*empty, self._cut_short(window, is_first, is_last)]

    def _cut_short(self, window: Closed, is_first: bool, is_last: bool) -> Closed:
        """Mark a window as partial if the data starts or ends within it."""
        if not is_first and not is_last:
            return window
        each = (self._windowing.times(part.table()) for part in window.parts)
        extremes = [(times.min(), times.max()) for times in each]
        first = int(np.min(extremes)) if is_first else None
        last = int(np.max(extremes)) if is_last else None
        return replace(window, span=self._coverage.cut(window.span, window.rows, first, last))

    def _stands_alone(self, key: int) -> bool:
        """Whether an open window is part of the stream however far it lies from the others."""
        is_possible = self._watermark.is_possible(int(self._windowing.starts(np.array([key]))[0]))
        return is_possible and rows_in(self._open[key]) >= MIN_ROWS

    def _empty_before(self, key: int) -> list[Closed]:
        return [self._close(empty) for empty in self._gaps.empty_before(key)]

    def _close(self, key: int) -> Closed:
        return self._window(key, self._open.pop(key, []))

    def _window(self, key: int, parts: list[Part]) -> Closed:
        return replace(Closed.at(key, self._windowing), parts=parts)
