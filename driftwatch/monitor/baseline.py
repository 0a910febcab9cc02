"""What counts as normal just now: the fitted reference, until windows are rolled into it or a change is accepted.

A *subject* is what a finding is about: a column, or a check of the whole table. A window that drifted joins a rolling
reference like any other, but is excluded for the subjects that drifted in it.
"""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from driftwatch.checks.base import ENOUGH_WINDOWS
from driftwatch.detect.detector import Detector
from driftwatch.detect.reference import Reference, most_windows
from driftwatch.detect.refit import refit
from driftwatch.encode.sample import Sample, window_capacity
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import DAY, MICROSECONDS, Windowing
from driftwatch.errors import OptionError
from driftwatch.monitor.kept import WEEKS_KEPT, Kept, retained
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.options import MonitorOptions

SETTLING_WINDOWS = 3
"""A marginal change that has shown in so many of a rolling reference's windows becomes ordinary."""
_REGROWN_WINDOWS = 56
"""After a change is accepted, a fixed reference grows back to its first size, but no further than this."""
_REFITS = 8
"""How often the detector is fitted anew while the reference turns over once."""
_LISTS = ("basis", "members", "recent")


class Baseline:
    """Refitting costs far more than judging, so the detector catches up with its members only every few windows."""

    def __init__(self, reference: Reference, options: MonitorOptions, spill: SpillStore) -> None:
        self._reference, self._options, self._spill = reference, options, spill
        self._columns = frozenset(reference.layout.names)
        self._size = options.rolling or max(len(reference.filled), ENOUGH_WINDOWS)
        if options.window.unit == "seconds":  # With fewer, row counts would no longer be judged.
            self._size = max(self._size, ENOUGH_WINDOWS)
        self._recent_size = options.rolling or min(self._size, _REGROWN_WINDOWS)
        self._most = max(most_windows(reference.layout), 2 * self._size)
        weeks = 7 * WEEKS_KEPT * DAY // (options.window.size * MICROSECONDS) * (options.window.unit == "seconds")
        self._capacity = window_capacity(reference.whole.sample, max(self._size, min(weeks, self._most)))
        self._traffic = 1.0
        """The stream's rows over those of the fitted reference."""
        self._basis: list[Kept] = []
        """The windows that the detector was fitted to. While there are none, it is the fitted reference's."""
        self._members = self._first_members() if options.rolling else []
        """The windows that it will be fitted to next."""
        self._recent: list[Kept] = []
        """The last windows of the stream, members or not."""
        self._admitted = 0
        self._fitted = Detector(reference, options)

    @functools.cached_property
    def detector(self) -> Detector:
        if self._basis:
            windows = [kept.sampled() for kept in self._basis]
            reference, standings = refit(self._reference, windows, self._options), [w.standing for w in windows]
            return Detector(reference, self._options, standings=standings, lender=self._fitted)
        if self._traffic == 1:
            return self._fitted
        scaled = tuple(replace(window, rows=round(window.rows * self._traffic)) for window in self._reference.windows)
        return Detector(replace(self._reference, windows=scaled), self._options)

    def sketches_before(self, span: Span) -> Mapping[str, Sketch]:
        """Those of the stream's last window with rows, if it lies before `span`."""
        earlier = (kept for kept in reversed(self._recent) if kept.is_filled and kept.span.end <= span.start)
        return next((kept.sketches() for kept in earlier), {})

    def observe(self, window: Summary, gross: Collection[str], marginal: Collection[str]) -> list[str]:
        """Take note of a judged window, and of the subjects that drifted in it. Returns those that have settled."""
        kept = Kept.of(window, self._capacity, self._spill)
        kept = replace(kept, excluded=frozenset([*gross, *marginal]), marginal=frozenset(marginal))
        self._recent = [*self._recent, kept][-self._recent_size - 1 :]
        if window.span.is_special or not (self._options.rolling or self._is_regrowing()):
            return []
        self._members = retained([*self._members, kept], self._size, self._most, self._columns)
        self._admitted += 1
        if settled := frozenset(name for name in marginal if self._options.rolling and self._has_settled(name)):
            self._change(lambda kept: kept.admitted(kept.marginal & settled, vouched=True))
        # A subject that has few windows, as after an accept, needs each new one at once.
        stale = self._admitted >= max(self._fewest_usable() // _REFITS, 1)
        if settled or stale or not (self._options.rolling or self._is_regrowing()):
            self._refit()
        return sorted(settled)

    def accept(self, subjects: Collection[str], windows: int | None) -> int:
        """Make the last `windows` the reference of some subjects. Returns how many of those have rows.

        Without a number, it is the recent windows, as far as no incident has excluded them.
        """
        chosen, names = self._last(windows or len(self._recent)), frozenset(subjects)
        if windows is None:
            names = frozenset(name for name in names if any(k.is_filled and name not in k.excluded for k in chosen))
        count = sum(kept.is_filled and (windows is not None or names.isdisjoint(kept.excluded)) for kept in chosen)
        if not count and not (windows and names.isdisjoint(self._columns)):
            why = "the last windows lack rows" if windows else "no window has been judged outside a past incident"
            raise OptionError(f"there is nothing to accept yet: {why}")
        numbers = {kept.sample.number for kept in self._join(chosen)}

        def accepted(kept: Kept) -> Kept:
            if kept.sample.number not in numbers:
                return replace(kept, excluded=kept.excluded | names, marginal=kept.marginal - names)
            return kept if windows is None else kept.admitted(names, vouched=False)

        self._change(accepted)
        self._refit()
        return count or len(chosen)

    def dismiss(self, subjects: Collection[str], windows: int, vouched: bool = True) -> None:
        """Let some subjects learn from the last `windows`. If those are `vouched` for, their like is ordinary too."""
        numbers = {kept.sample.number for kept in self._join(self._last(windows))}
        self._change(lambda k: k.admitted(frozenset(subjects), vouched) if k.sample.number in numbers else k)
        self._refit()

    def rescale(self, factor: float, but_last: int) -> None:
        """Take it that all windows had `factor` times their rows, except for the last few of the stream."""
        spared = {kept.sample.number for kept in self._last(but_last)}
        self._change(lambda kept: kept if kept.sample.number in spared else replace(kept, rows=kept.rows * factor))
        self._traffic *= factor
        self._refit()

    def windows_since_change(self, subjects: Collection[str]) -> int | None:
        """For how many windows running these subjects have drifted, or None if they did not in the last."""
        for age, kept in enumerate(reversed(self._recent)):
            if kept.is_filled and kept.excluded.isdisjoint(subjects):
                return age or None
        return len(self._recent) or None

    def recent_windows(self, count: int) -> list[tuple[float, Span]]:
        """The size and the span of each of the last windows."""
        return [(kept.rows, kept.span) for kept in self._last(count)]

    @property
    def parts(self) -> list[Part]:
        return [part for kept in (*self._basis, *self._members, *self._recent) for part in kept.parts]

    def state(self) -> dict[str, Any]:
        lists = {name: [kept.state() for kept in getattr(self, f"_{name}")] for name in _LISTS}
        return {**lists, "admitted": self._admitted, "traffic": self._traffic}

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        windowing = Windowing(self._options)
        self._basis, members, self._recent = ([Kept.restore(k, parts, windowing) for k in state[n]] for n in _LISTS)
        self._admitted, self._traffic = state["admitted"], state["traffic"]
        self._members = members or (self._first_members() if self._options.rolling else [])
        vars(self).pop("detector", None)

    def _last(self, count: int) -> list[Kept]:
        return self._recent[-count:] if count else []

    def _join(self, windows: list[Kept]) -> list[Kept]:
        """Make members of some recent windows, as a fixed reference has not done by itself."""
        self._members = self._members or self._first_members()
        known = {kept.sample.number for kept in self._members}
        self._members = [*self._members, *(kept for kept in windows if kept.sample.number not in known)]
        return windows

    def _change(self, change: Callable[[Kept], Kept]) -> None:
        self._members, self._recent = list(map(change, self._members)), list(map(change, self._recent))

    def _refit(self) -> None:
        self._basis, self._admitted = self._members, 0
        vars(self).pop("detector", None)

    def _fewest_usable(self) -> int:
        """How many windows with rows the subject with the fewest has."""
        filled = [kept for kept in self._members if kept.is_filled]
        return len(filled) - max(Counter(name for kept in filled for name in kept.excluded).values(), default=0)

    def _is_regrowing(self) -> bool:
        return bool(self._members) and self._fewest_usable() < self._recent_size

    def _has_settled(self, subject: str) -> bool:
        """Whether the last few times that it drifted were all marginal."""
        troubled = [kept for kept in self._members[-self._size :] if subject in kept.excluded][-SETTLING_WINDOWS:]
        return len(troubled) == SETTLING_WINDOWS and all(subject in kept.marginal for kept in troubled)

    def _first_members(self) -> list[Kept]:
        """The reference's last windows. Where it has none of this size, pieces of its sample stand in."""
        windows, rows = [w for w in self._reference.windows if not w.span.is_special], self._reference.whole.sample
        if not self._reference.filled:
            pieces = (rows.slice(start, self._capacity) for start in range(0, rows.num_rows, self._capacity))
            blank = replace(self._reference.whole, sketches={}, span=Span())
            windows = [replace(blank, rows=len(piece), reservoir=Sample.of(piece, len(piece))) for piece in pieces]
        kept = [Kept.of(window, self._capacity, self._spill) for window in windows]
        return retained([replace(k, rows=k.rows * self._traffic) for k in kept], self._size, self._most, self._columns)
