"""Keeping the verdicts on a table's windows true to the rows that it holds."""

import functools
import itertools
import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from driftwatch.encode.coverage import Coverage
from driftwatch.encode.windows import MICROSECONDS, NO_TIME, Windowing
from driftwatch.engine.census import Extent
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.completion import QUIET_SECONDS, Completion
from driftwatch.monitor.core import Core
from driftwatch.monitor.gaps import LONGEST_GAP, MOST_EMPTY
from driftwatch.monitor.inventory import Inventory, fingerprint
from driftwatch.monitor.measuring import together
from driftwatch.monitor.rejections import late_rows
from driftwatch.monitor.rereading import Reader
from driftwatch.monitor.table import current_key, require_few_windows
from driftwatch.phrases import counted
from driftwatch.results import WindowResult
from driftwatch.sources.daily import Daily

log = logging.getLogger("driftwatch")

LONGEST_WAIT_SECONDS = 900.0

Work = Iterator[WindowResult]
"""One step of the engine, which is stored with the inventory's changes before the next is drawn."""


class Pass(NamedTuple):
    """How far one pass over the table goes."""

    limit: int
    """The windows before this one are complete."""
    read_until: int
    cut: int | None = None
    """The window within which finite data ends."""
    is_patient: bool = False
    """Whether revisions wait for the rows to settle."""
    in_full_from: int = NO_TIME
    """The results of earlier windows are needed only in outline."""


class Reconciler:
    """It works from the inventory's last look."""

    def __init__(
        self, inventory: Inventory, core: Core, scanned: dict[int, Closed] | None = None, by_the_clock: bool = False
    ) -> None:
        self._inventory, self._engine, self._store = inventory, core.engine, core.store
        self._options, self._windowing = core.engine.options, Windowing(core.engine.options)
        self._reader = Reader(inventory, core.engine, scanned or {})
        self._coverage = Coverage(self._windowing, core.engine.reference.whole.sample)
        self._changed: dict[int, tuple[float, float]] = {}
        """When the rows of each waiting window first and last changed."""
        self._completion = Completion(inventory, core.engine, self._coverage, by_the_clock)
        self.due = math.inf
        """When the clock alone may complete another window."""

    def through(self, key: int, in_full: bool) -> Iterator[Work]:
        """For a gate: the windows up to `key` are over, whether they have rows or not."""
        yield from self._begin()
        yield from self._steps(Pass(key + 1, key + 1, in_full_from=NO_TIME if in_full else key), also=[key])

    def on_trial(self, key: int) -> WindowResult:
        """The verdict on a window as it is now. The engine must not be stored afterwards."""
        index = self._inventory.window(key).index
        result = self._engine.judge(replace(self._reader.whole(key), index=index))
        return replace(result, window=replace(result.window, revision=max(result.window.revision - 1, 0)))

    def to_the_end(self) -> Iterator[Work]:
        """For a run that ends with its data."""
        yield from self._begin()
        if (last := self._frontier()) is None:
            self._inventory.table()  # It raises if the time column is at fault.
            return
        if self._inventory.rows(last + 1):  # A window that has only begun holds no strays.
            last += 1
        self._completion.note_arrival(last + 1)
        yield from self._steps(Pass(last + 1, last + 1, cut=last))
        if strays := sum(extent.rows for key, extent in self._inventory.totals.items() if key > last):
            log.warning("Not judged yet: %s, dated well after all the others.", counted(strays, "row"))

    def so_far(self, is_patient: bool = True) -> Iterator[Work]:
        """For a follower."""
        yield from self._begin()
        if (frontier := self._frontier()) is not None:
            has_moved = self._completion.note_arrival(frontier + 2)
            limit = self._completion.first_incomplete(frontier)
            yield from self._steps(Pass(limit, max(limit, frontier + 2), is_patient=is_patient))
            self.due = self._completion.next_deadline(limit)
            if has_moved:
                self._completion.resume_listening()

    def until_now(self) -> Iterator[Work]:
        """For a visit."""
        if isinstance(self._inventory.source, Daily):
            now = current_key(self._options)
            yield from self.through(now - 1 if self._inventory.seen.unsettled else now, in_full=True)
            self.due = self._windowing.span(now).end / MICROSECONDS
        elif self._frontier() is None or self.has_ended:
            yield from self.to_the_end()
        else:
            yield from self.so_far(is_patient=False)

    @property
    def has_ended(self) -> bool:
        """Whether the table's last rows are so old that no more are waited for."""
        frontier = self._frontier()
        return frontier is not None and frontier < current_key(self._options) - self._options.revisited_windows

    def _begin(self) -> Iterator[Work]:
        """Store what the look has found."""

        def work() -> Work:
            if self._inventory.replaces_feed:
                self._take_over()
            while self._inventory.rejections:
                rejection = self._inventory.rejections.pop(0)
                if rejection.reason not in ("malformed", "unreadable_file"):  # Those are no rows.
                    self._engine.count(rejection.count)
                self._engine.reject(rejection)
            yield from ()

        if self._inventory.changes or self._inventory.rejections:
            yield work()

    def _take_over(self) -> None:
        """A state may have read the table as a feed. Its verdicts stand where the table has as many rows."""
        inventory, revisited = self._inventory, self._options.revisited_windows
        inventory.replaces_feed = False
        timeline = self._store.timeline(after=self._engine.next_index - revisited - MOST_EMPTY - 2)
        judged = {self._windowing.key_of(str(brief.start)): brief for brief in timeline}
        if filled := [key for key, brief in judged.items() if brief.rows and key <= inventory.horizon]:
            inventory.set_head(filled=max(filled), floor=max(min(judged), max(filled) + 1 - revisited))
        if judged:
            inventory.rejections = []  # The feed has counted those.
        for key, brief in judged.items():
            if key >= inventory.head.floor and inventory.rows(key) == brief.rows:
                inventory.set_window(key, index=brief.index, rows=brief.rows, look=inventory.head.look)
            elif key >= inventory.head.floor:
                inventory.set_window(key, index=brief.index, rows=brief.rows, lost=Extent(brief.rows))
        for key, window in self._engine.give_up_rows().items():
            if key >= inventory.head.floor and key not in judged:
                self._engine.waiting[key] = together(self._engine.tracker.detector, replace(window, parts=[]), window)
                inventory.set_window(key, rows=window.rows, lost=Extent(window.rows))

    def _frontier(self) -> int | None:
        """The latest window with more than strays. One that lies in the future is a mistake, unless all do."""
        inventory = self._inventory
        waiting = (key for key, window in self._engine.waiting.items() if window.rows >= inventory.fewest_rows)
        solid = [key for key in (*inventory.solid, *waiting, inventory.head.filled) if key is not None]
        horizon = inventory.horizon
        return max((key for key in solid if key <= horizon), default=max(solid, default=None))

    def _steps(self, this: Pass, also: Sequence[int] = ()) -> Iterator[Work]:
        inventory = self._inventory
        stale = [key for key in inventory.stale() if key < this.read_until]
        cut_short = (key for key, state in inventory.windows.items() if state.ends_early)
        # A table without times has no window for a day on which nobody looked.
        empty = () if isinstance(inventory.source, Daily) else self._empty_windows(this.limit)
        others = {*self._engine.waiting, *cut_short, *empty, *also}
        keys = sorted({*stale, *(key for key in others if key >= inventory.head.floor)})
        require_few_windows(inventory.source.name, len(keys), self._options)

        reading, is_stale = self._reader.read(stale), set(stale)
        for key in keys:
            window = next(reading) if key in is_stale else None
            if window or self._is_due(key, this):
                yield self._step(key, window, this)

    def _empty_windows(self, limit: int) -> Iterator[int]:
        """The windows since the last one that was judged with rows, up to a bound for each gap."""
        filled, size = self._inventory.head.filled, self._options.window.size * MICROSECONDS
        later = (key for key in self._inventory.solid if (filled or NO_TIME) < key < limit)
        for before, after in itertools.pairwise(key for key in (filled, *later, limit) if key is not None):
            if (after - before) * size <= LONGEST_GAP:
                yield from range(before + 1, min(after, before + 1 + MOST_EMPTY))

    def _is_due(self, key: int, this: Pass) -> bool:
        state, now = self._inventory.window(key), time.monotonic()
        if key >= this.limit or state.index is None:
            return key < this.limit
        if key not in self._engine.waiting:
            return state.ends_early and key != this.cut
        first, last = self._changed.setdefault(key, (now, now))
        quiet = QUIET_SECONDS * 2 ** min(self._engine.revisions.get(state.index, 0), 10)
        longest = min(LONGEST_WAIT_SECONDS, max(self._options.window.size, 2 * QUIET_SECONDS))
        return not this.is_patient or now - last >= quiet or now - first >= longest

    def _step(self, key: int, window: Closed | None, this: Pass) -> Work:
        """Take in a `window` that has been read, and judge it if it is due."""
        inventory, now = self._inventory, time.monotonic()
        if window:
            rows = inventory.window(key).rows
            self._engine.count(max(window.rows - rows, 0))
            if window.index is None:  # Otherwise it is the very window that was judged, as when its rows have expired.
                self._engine.waiting[key], rows = window, window.rows
                first, _ = self._changed.get(key, (now, now))
                self._changed[key] = first, now
            inventory.set_window(key, look=inventory.head.look, rows=rows, lost=None, unplaced=0)
        if self._is_due(key, this):
            yield from self._judge(key, this)

    def _judge(self, key: int, this: Pass) -> Work:
        inventory = self._inventory
        state, filled = inventory.window(key), inventory.head.filled
        window = self._reader.as_read(key) or self._reader.whole(key)
        self._engine.waiting.pop(key, None)
        self._changed.pop(key, None)

        # A few rows far from the others are strays. They leave no gap, and their number means nothing.
        is_near = filled is not None and key - filled <= MOST_EMPTY + 1
        is_solid = window.rows >= (1 if is_near else inventory.fewest_rows)
        starts_late = state.starts_late if state.index is not None else not is_near
        starts_late, ends_early = self._is_cut(window, starts_late, key == this.cut)
        span = self._windowing.span(key)
        span = replace(span, partial=span.partial or starts_late or ends_early)

        judged = fingerprint(window.summary, span.partial)
        if list(state.judged) == judged:
            return
        window = replace(window, span=span, age=this.limit - 1 - key, index=state.index)
        results = list(self._engine.settle([window], in_full=key >= this.in_full_from))
        index = results[-1].window.index  # Any before it are of overdue windows.
        inventory.set_window(key, index=index, judged=judged, starts_late=starts_late, ends_early=ends_early)
        if is_solid and key > (filled or NO_TIME):
            self._move_on_to(key)
        yield from results

    def _move_on_to(self, filled: int) -> None:
        """The oldest windows are no longer judged again, so a revision that still waits for one of them is too late."""
        inventory = self._inventory
        floor = max(inventory.head.floor, filled + 1 - self._options.revisited_windows)
        for key in [key for key in self._engine.waiting if key < floor]:
            window, judged = self._engine.waiting.pop(key), inventory.window(key).judged
            self._changed.pop(key, None)
            if judged and window.rows > judged[0]:
                self._engine.reject(late_rows(window.rows - judged[0], str(window.start)))
        inventory.set_head(filled=filled, floor=floor)

    def _is_cut(self, window: Closed, at_start: bool, at_end: bool) -> tuple[bool, bool]:
        """Whether its rows begin late and whether they end early, as far as the data may start or end in it."""
        if not window.summary or not window.rows or not (at_start or at_end):
            return False, False
        times = self._windowing.times(window.summary.sample)
        is_partial = functools.partial(self._coverage.is_partial, window.span, len(times))
        is_stray = window.rows < self._inventory.fewest_rows
        starts_late = at_start and (is_stray or is_partial(first=int(times.min())))
        return starts_late, at_end and is_partial(last=int(times.max()))
