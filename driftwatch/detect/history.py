"""The past windows that a detector remembers: each one's statistics, a little of its rows, and what it may teach.

A *subject* is what a finding is about: a column, or a check of the whole table.
"""

import functools
import math
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from driftwatch.arrays import Array, Flags, Floats, Ints
from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.forecast import METHODS, Past
from driftwatch.detect.rule import Rule
from driftwatch.encode.summary import Summary
from driftwatch.options import FitOptions
from driftwatch.sources.plain import concat

FEWEST_KEPT, MOST_KEPT = 112, 504
"""Windows whose errors are remembered: at least three months of days, and at most three weeks of hours."""
FEWEST_POOLED = 14
_TWO_WEEKS = 14 * 86_400
_KEPT_KEYS = 8192


@dataclass(frozen=True, eq=False)
class Row:
    """One window's statistics, as its rows were when it was judged."""

    ids: Ints
    numbers: Floats
    """A line for each of `VALUE` to `SCORE`."""
    errors: Array
    """Of each method of forecasting."""

    def aligned(self, ids: Ints) -> "Row":
        """With the statistics of `ids`. Those that it lacks are NaN."""
        if np.array_equal(ids, self.ids):
            return self
        places = dict(zip(self.ids.tolist(), range(len(self.ids)), strict=True))
        taken = [places.get(identity, -1) for identity in ids.tolist()]
        numbers, errors = (np.pad(a, ((0, 0), (0, 1)), constant_values=np.nan) for a in (self.numbers, self.errors))
        return Row(ids, numbers[:, taken], errors[:, taken])

    @functools.cached_property
    def digest(self) -> int:
        return zlib.crc32(self.ids.tobytes() + self.numbers.tobytes())


VALUE, ROWS, NEG_LOG_P, LINKED, WEIGHT, GAP, SCORE = range(7)
UNMEASURED = Row(np.zeros(0, np.int64), np.zeros((7, 0)), np.zeros((METHODS, 0), np.float32))


@dataclass(frozen=True)
class Label:
    """What may be learned from a window. The rule sets it, and feedback changes it."""

    frozen: frozenset[int] = frozenset()
    """The statistics that do not learn from it, by their ids."""
    broken: frozenset[str] = frozenset()
    """The subjects that were broken in it. Its rows are no reference for them."""
    only: frozenset[str] | None = None
    """If the reference does not roll: the subjects that learn from it all the same."""
    dismissed: frozenset[str] = frozenset()
    """The subjects for which a user has called it ordinary."""
    unfinished: frozenset[int] = frozenset()
    """The statistics that are frozen only because they passed as those of a young window."""
    due: int | None = None
    """The window by which they should have become those of a finished one."""

    def teaches(self, subject: str) -> bool:
        return subject not in self.broken and (self.only is None or subject in self.only)


class Look(NamedTuple):
    """A window's statistics before a revision, when it was so many windows old."""

    age: int
    row: Row


def _stage(age: int) -> int:
    """Ages that are within a fifth of each other count as the same."""
    return int(4 * math.log2(1 + age))


@dataclass(frozen=True, eq=False)
class PastWindow:
    number: int
    """Its index in the stream. The reference's windows count back from -1."""
    summary: Summary
    """With its exact counts, and a small sample."""
    row: Row = UNMEASURED
    label: Label = field(default_factory=Label)
    age: int = 0
    """How many windows had passed since, when it was last judged."""
    looks: tuple[Look, ...] = ()
    """Its earlier rows, the oldest first."""

    @property
    def first_age(self) -> int:
        return self.looks[0].age if self.looks else self.age

    def look_at(self, age: int) -> Look | None:
        """How it looked at some age, unless it was not seen then or has not changed since."""
        stage = _stage(age)
        if same := [look for look in self.looks if _stage(look.age) == stage]:
            return same[0]
        younger = [look for look in self.looks if _stage(look.age) < stage]
        return younger[-1] if younger and _stage(self.age) > stage else None

    def looks_until_now(self) -> tuple[Look, ...]:
        """Of each stage, the first and the last are kept."""
        looks = self.looks
        if len(looks) > 1 and _stage(looks[-2].age) == _stage(self.age):
            looks = looks[:-1]
        return (*looks, Look(self.age, replace(self.row, errors=self.row.errors[:0])))

    @property
    def is_filled(self) -> bool:
        """Whether its rows can be a reference."""
        return self.summary.rows >= MIN_ROWS and not self.summary.span.is_special

    def cut(self, rows: int) -> "PastWindow":
        """With a copy of no more than so many sampled rows, which frees the others."""
        summary = self.summary
        sample = concat([summary.sample.slice(0, min(rows, summary.sample.num_rows))])
        sketches = {name: sketch.cut(min(sketch.size, _KEPT_KEYS)) for name, sketch in summary.sketches.items()}
        return replace(self, summary=replace(summary.with_sample(sample), sketches=sketches))


@dataclass(frozen=True)
class Step:
    """A change of level that has become normal. It was seen in the windows from `first` to `last`."""

    first: int
    last: int
    sizes: Mapping[int, float]
    """By the statistics' ids, on their scales. Earlier values are moved by as much, which keeps their pattern."""
    may_end: bool = False
    """Whether the level before it is still ordinary. Nobody has said that a shift is right, and it may be repaired."""


@dataclass(frozen=True)
class Horizon:
    """How far back a detector looks, in windows."""

    level: int
    """For the usual level of a statistic, and for the rows that count as normal."""
    errors: int
    thinning: int = 1
    """Of the older windows, only one in so many is kept."""

    @classmethod
    def of(cls, options: FitOptions, rolling: int | None, reference_windows: int) -> "Horizon":
        """Windows of under a day go back two weeks, or a reference might hold nothing but a weekend."""
        level = rolling or max(reference_windows, FEWEST_POOLED)
        if options.window.unit != "seconds":
            return cls(level, max(level, FEWEST_KEPT))
        in_two_weeks = _TWO_WEEKS // options.window.size
        level = max(level, FEWEST_POOLED, min(in_two_weeks, 2 * MOST_KEPT // 3))
        errors = max(level, FEWEST_KEPT, min(2 * level, MOST_KEPT))
        return cls(level, errors, thinning=max(math.ceil(3 * in_two_weeks / MOST_KEPT) - 1, 1))


@dataclass(frozen=True, eq=False)
class History:
    """It never changes, so feedback is undone by going back to an earlier one."""

    windows: tuple[PastWindow, ...]
    steps: tuple[Step, ...] = ()
    since: Mapping[str, int] = field(default_factory=dict)
    """For each column whose change was accepted, the first window of its new normal."""

    def with_window(self, window: PastWindow) -> "History":
        windows = sorted([*self.without(window.number).windows, window], key=lambda each: each.number)
        return replace(self, windows=tuple(windows))

    def without(self, number: int) -> "History":
        return replace(self, windows=tuple(window for window in self.windows if window.number != number))

    def window(self, number: int) -> PastWindow | None:
        return next((window for window in reversed(self.windows) if window.number == number), None)

    def caught_up(self, later: "History") -> "History":
        """With the windows that a `later` history has gained or revised. They teach nothing, whatever it said."""
        windows = {window.number: window for window in self.windows}
        for window in later.windows:
            known = windows.get(window.number)
            if window.number >= 0 and (known is None or known.row.digest != window.row.digest):
                windows[window.number] = replace(window, label=replace(window.label, only=frozenset()))
        return replace(self, windows=tuple(windows[number] for number in sorted(windows)))

    def relabelled(self, labels: Mapping[int, Label]) -> "History":
        windows = (replace(w, label=labels[w.number]) if w.number in labels else w for w in self.windows)
        return replace(self, windows=tuple(windows))

    def pool(self, column: str, size: int) -> list[PastWindow]:
        """The windows whose rows are the reference of a column."""
        first = self.since.get(column, -np.inf)
        return [w for w in self.windows if w.is_filled and w.number >= first and w.label.teaches(column)][-size:]

    @functools.cached_property
    def singled_out(self) -> set[str]:
        """The subjects that do not simply learn from the same windows as all others."""
        labels = [window.label for window in self.windows]
        return {*self.since, *(name for label in labels for name in (*label.broken, *(label.only or ())))}

    def pruned(self, horizon: Horizon) -> "History":
        """Without the windows that no subject needs. One that is broken keeps those from before, however old."""
        needed = {window.number for window in self.windows[-FEWEST_KEPT // 2 :]}  # Feedback may be about these.
        newest = self.windows[-1].number
        # By lot, because even steps could fall in with a daily or weekly cycle.
        drawn = [
            window
            for window in self.windows
            if newest - window.number < horizon.errors // 2
            or window.number < 0
            or not zlib.crc32(str(window.number).encode()) % horizon.thinning
        ]
        for subject in {"", *self.singled_out}:
            usable = [w for w in drawn if w.label.teaches(subject) or subject in w.label.dismissed]
            needed.update(window.number for window in usable[-horizon.errors :])
            needed.update([window.number for window in usable if window.is_filled][-horizon.level :])
        windows = tuple(window for window in self.windows if window.number in needed)
        steps = tuple(step for step in self.steps if step.last >= windows[0].number)
        return replace(self, windows=windows, steps=steps)


class Tables:
    """A history as arrays of [window, statistic], for one `rule`. Steps have been applied to them."""

    def __init__(self, history: History, rule: Rule, lookback: int) -> None:
        windows, self._rule = history.windows, rule
        rows = [window.row if window.row.ids is rule.ids else window.row.aligned(rule.ids) for window in windows]
        numbers = np.array([window.number for window in windows], np.int64)
        stacked = np.stack([row.numbers for row in rows], axis=1)
        self.rows, self.neg_log_p, linked, gaps = stacked[ROWS], stacked[NEG_LOG_P], stacked[LINKED], stacked[GAP]

        learned = self._learned([window.label for window in windows]) & ~np.isnan(linked)
        self.dismissed = np.zeros_like(learned)
        for place, window in enumerate(windows):
            if window.label.dismissed:
                self.dismissed[place] = rule.about(window.label.dismissed)

        self.current = np.ones_like(learned)
        """Whether a window came after its statistic's last step."""
        self.step_sizes = np.zeros(len(rule.ids))
        """Of the steps that few windows have followed."""
        self.way_back = np.zeros(len(rule.ids))
        """From the forecast to the level before the recent steps that may end."""
        for step in history.steps:
            sizes = np.array([step.sizes.get(identity, 0) for identity in rule.ids.tolist()])
            moved, during = sizes != 0, (numbers >= step.first) & (numbers <= step.last)
            linked[numbers < step.first] += sizes
            learned[np.ix_(during, moved)], gaps[np.ix_(during, moved)] = False, np.nan
            self.current[np.ix_(numbers <= step.last, moved)] = False
            may_end = step.may_end and numbers[-1] - step.last < lookback
            self.way_back[moved] = (self.way_back - sizes)[moved] if may_end else 0
            if numbers[-1] - step.last < FEWEST_POOLED:
                self.step_sizes[moved] = np.abs(sizes[moved])

        self.learned = learned
        unlearned = np.where(learned, 0, np.nan)  # Adding it blanks what may not be learned.
        errors = np.stack([row.errors for row in rows], axis=1)
        errors += unlearned.astype(np.float32)
        spans = [window.summary.span for window in windows]
        self.past = Past(numbers, spans, linked + unlearned, errors, stacked[WEIGHT], gaps, lookback)

    def _learned(self, labels: Sequence[Label]) -> Flags:
        learned = np.ones((len(labels), len(self._rule.ids)), np.bool_)
        about = functools.cache(self._rule.about)
        for line, label in zip(learned, labels, strict=True):
            if label.only is not None:
                line &= about(label.only)
            if label.frozen:
                line[self._rule.places_of(label.frozen)] = False
        return learned


def ids_of(rule: Rule, chosen: Flags) -> frozenset[int]:
    return frozenset(rule.ids[chosen].tolist())


def without(label: Label, subjects: Collection[str], rule: Rule) -> Label:
    """The label of a window from which some subjects may learn after all."""
    only = None if label.only is None else label.only.union(subjects)
    frozen = label.frozen - ids_of(rule, rule.about(subjects))
    return replace(label, frozen=frozen, broken=label.broken.difference(subjects), only=only)
