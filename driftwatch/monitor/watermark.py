"""How far event time has come, judged so that outliers cannot move it."""

from dataclasses import dataclass, field

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.encode.windows import NO_TIME

_GROUP = 16
"""Time advances to the median of each so many rows, counted from the start of the stream: batches play no part."""
_GROUPS_TO_JUMP = 8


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
    skipped: list[int] = field(default_factory=lambda: [NO_TIME, NO_TIME])
    """The span that the last jump passed over. If the stream returns to it, that jump was a mistake."""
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
        odd = (medians > marks[:-1] + self._slack) | ((at.skipped[0] <= medians) & (medians < at.skipped[1]))
        if at.doubted_groups or at.leap != NO_TIME or odd.any():
            return np.array([at.time, *map(self._step, medians.tolist())])
        at.time, at.horizon = int(marks[-1]), int((marks[1:] + 2 * np.diff(marks)).max(initial=at.horizon))
        return marks

    def _step(self, median: int) -> int:
        at = self.position
        if at.time == NO_TIME:
            at.time, at.horizon, at.skipped = median, median, [NO_TIME, median - self.reach]
        # The very first rows have nothing to be checked against, so for one window they are easily overruled.
        from_start = at.skipped[0] == NO_TIME
        can_return = not from_start or at.time < at.skipped[1] + self.reach + self._span
        returns = can_return and at.skipped[0] <= median < at.skipped[1]
        if returns or median > at.time + self.reach:
            self._weigh_jump(median, returns, at_once=returns and from_start)
        elif median >= at.time - self._slack:  # Older rows must end no doubt, or a stuck producer could stop time.
            self._follow(median)
        return at.time

    def _follow(self, median: int) -> None:
        at = self.position
        at.doubted_groups, at.leap = 0, median if at.leap == NO_TIME else min(at.leap, median)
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
            at.skipped = [NO_TIME, NO_TIME] if returns else [at.time, at.first_doubted - self.reach]
            at.time = at.horizon = median if median <= previous + self.reach else previous
            at.doubted_groups, at.leap = 0, NO_TIME
