"""How far event time has come, judged so that outliers cannot move it."""

import bisect
import time as clock
from dataclasses import dataclass, field

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.encode.windows import DAY, MICROSECONDS, NO_TIME

_GROUP = 16
"""Time advances to the median of each so many rows, counted from the start of the stream: batches play no part."""
_GROUPS_TO_JUMP = 8
_MOST_SKIPS = 16
_FAR_FUTURE = 300 * DAY
"""Less than a year, so that a wrong year is in it."""


@dataclass
class Position:
    """What a watermark remembers. Times are in microseconds. A state folder stores these fields by name."""

    time: int = NO_TIME
    rows: int = 0
    recent: list[int] = field(default_factory=list)
    """The times of the last group's worth of rows."""
    horizon: int = NO_TIME
    """How far an ordinary step can go: twice the recent steps ahead, since a sparse stream takes long ones."""
    leap: int = NO_TIME
    """Where a leap that is in doubt has landed."""
    skipped: list[int] = field(default_factory=list)
    """The starts and ends of the longest spans that jumps passed over, the time before the first rows among them.

    If the stream returns to one, that jump was a mistake.
    """
    doubted_groups: int = 0
    """How many groups in a row have told of a jump, from `first_doubted` to `last_doubted`."""
    first_doubted: int = NO_TIME
    last_doubted: int = NO_TIME


class Watermark:
    """It follows an ordinary step at once, and a longer one only when the new clock has run and the old one has not.

    After a *leap* of up to `reach` the new clock must run for the lateness, and after a *jump* beyond it for a whole
    window. Until then the new rows wait in their windows, so doubt delays a verdict but costs no rows.
    """

    def __init__(self, span: int, lateness: int) -> None:
        self._span, self._slack, self.reach = span, max(lateness, span // 10), 2 * span + lateness
        self.position = Position()

    @property
    def time(self) -> int:
        return self.position.time

    @property
    def latest(self) -> int:
        """The time of the last few rows, whether or not it is believed."""
        recent = sorted(self.position.recent)
        return recent[(len(recent) - 1) // 2] if recent else NO_TIME

    def believes(self, time: int, run: int) -> bool:
        """Whether `time` is an ordinary step, or a leap whose clock has `run` for long enough."""
        return time <= self.time + self.reach and (time <= self.position.horizon + self._slack or run >= self._slack)

    def is_possible(self, time: int) -> bool:
        """Whether `time` is not far ahead both of the stream and of this machine's clock, as in a wrong unit."""
        return self.time == NO_TIME or time <= max(self.time, _now()) + self.reach + _FAR_FUTURE

    def observe(self, times: Ints) -> Ints:
        """Advance by some rows' times. Returns the watermark before each of them, and then after the last."""
        at = self.position
        waiting = at.rows % _GROUP
        known = np.concatenate([np.array(at.recent, np.int64), times])
        fresh = known[len(at.recent) - waiting :]
        groups = fresh[: len(fresh) // _GROUP * _GROUP].reshape(-1, _GROUP)
        marks = self._advance(np.sort(groups, axis=1)[:, _GROUP // 2 - 1])
        at.rows, at.recent = at.rows + len(times), known[-_GROUP:].tolist()
        return np.repeat(marks, _GROUP)[waiting : len(fresh) + 1]

    def _advance(self, medians: Ints) -> Ints:
        at = self.position
        marks = np.maximum.accumulate(np.append(at.time, medians))
        odd = (medians > marks[:-1] + self._slack) | (medians < marks[:-1] - self.reach)
        if at.doubted_groups or at.leap != NO_TIME or odd.any():
            return np.array([at.time, *map(self._step, medians.tolist())])
        at.time, at.horizon = int(marks[-1]), int((marks[1:] + 2 * np.diff(marks)).max(initial=at.horizon))
        return marks

    def _step(self, median: int) -> int:
        at = self.position
        if at.time == NO_TIME:
            at.time, at.horizon, at.skipped = median, median, [NO_TIME, median - self.reach]
        if self._has_skipped(median):
            # The very first rows have nothing to be checked against, so for one window they are easily overruled.
            self._weigh_jump(median, returns=True, at_once=len(at.skipped) == 2 and self._first_run() < self._span)
        elif median > at.time + self.reach:
            if self.is_possible(median):
                self._weigh_jump(median, returns=False, at_once=False)
        elif median >= at.time - self._slack:  # If old rows could refute a jump, a stuck producer would stop time.
            self._follow(median)
        return at.time

    def _has_skipped(self, median: int) -> bool:
        """Whether a time behind the watermark is one that it has not been through, so that its rows are no replay."""
        at = self.position
        if median >= at.time - self.reach:
            return False
        if median <= _now() < at.time - _FAR_FUTURE:
            return True
        index = bisect.bisect(at.skipped, median)
        if index == 1 and at.skipped[0] == NO_TIME and (run := self._first_run()) >= self._span:
            return median < at.skipped[1] - run  # A replay may well start somewhat before the monitor did.
        return index % 2 == 1

    def _first_run(self) -> int:
        """For how long the stream's first clock ran."""
        first, start, *jumps = self.position.skipped
        if first != NO_TIME or start == NO_TIME:  # Its start has been forgotten.
            return self._span
        return (jumps[0] if jumps else self.time) - start - self.reach

    def _follow(self, median: int) -> None:
        at = self.position
        at.doubted_groups = 0
        at.leap = median if at.leap == NO_TIME else min(at.leap, median)
        if self.believes(median, run=median - at.leap):
            step = max(median - at.time, 0)
            at.time, at.horizon, at.leap = at.time + step, max(at.horizon, at.time + 3 * step), NO_TIME

    def _weigh_jump(self, median: int, returns: bool, at_once: bool) -> None:
        at = self.position
        previous = at.last_doubted
        if not at.doubted_groups or median < previous - self.reach or returns != (previous < at.time):
            at.doubted_groups, at.first_doubted = 0, median
        at.doubted_groups, at.last_doubted = at.doubted_groups + 1, median
        if at.doubted_groups >= _GROUPS_TO_JUMP and (at_once or median - at.first_doubted >= self._span):
            spans = list(zip(at.skipped[::2], at.skipped[1::2], strict=True))
            if not returns:
                spans.append((at.time, median))
            spans = [(start, min(end, at.first_doubted - self.reach)) for start, end in spans]
            longest = sorted(spans, key=lambda span: span[0] - span[1])[:_MOST_SKIPS]
            at.skipped = [time for start, end in sorted(longest) if start < end for time in (start, end)]
            at.time = at.horizon = median if median <= previous + self.reach else previous
            at.doubted_groups, at.leap = 0, NO_TIME


def _now() -> int:
    return int(clock.time() * MICROSECONDS)
