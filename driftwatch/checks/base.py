"""The Check plug point. A check asks one sort of question of every column or pair, and answers them all in arrays."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.bank import Bank
from driftwatch.encode.layout import Encoded, Layout
from driftwatch.encode.sample import Sample
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.summary import Summary
from driftwatch.options import FitOptions
from driftwatch.phrases import Phrase
from driftwatch.sources.plain import concat

MIN_ROWS = 30
"""With fewer rows on a side there is no verdict."""
ENOUGH_WINDOWS = 14
"""It takes so many to learn how windows vary."""


@dataclass(frozen=True)
class Test:
    """One question: has this aspect of these columns changed, in all rows or in one segment?"""

    aspect: str
    columns: tuple[str, ...]
    """A column, a pair, or none for the table as a whole."""
    segment: str | None = None
    companion: str | None = None
    """For a missing share: it counts only what exceeds that of this other column."""


def subjects(check: str, test: Test, layout: Layout) -> Sequence[str]:
    """What a test is about: its columns, all of them for whole rows, or else its check of the table."""
    return test.columns or (layout.names if check == "joint" else (table_subject(check),))


def table_subject(check: str) -> str:
    return f"<{check}>"


@dataclass(frozen=True)
class Standing:
    """The subjects that must not learn from a reference window, and those for which it is known to be ordinary."""

    excluded: frozenset[str] = frozenset()
    vouched: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Observation:
    """The rows to be judged: their summary, and all of them or its sample encoded."""

    summary: Summary
    encoded: Encoded
    draw: int = 0
    """Sets this observation's shuffles apart from those of the others."""
    previous: Mapping[str, Sketch] = field(default_factory=dict)
    """The sketches of the window before."""
    place: int | None = None
    """Which of the reference's windows it is, if it is one."""


@dataclass(frozen=True, eq=False)
class Judgement:
    """For each test: -log of its p-value for independent rows, its effect, and whether `min_effect` is waived."""

    neg_log_p: Floats
    effect: Floats
    exempt: Flags | bool = False
    calibrated: Flags | bool = False
    """Whether the p-value already allows for how windows vary, so that the window null need not."""

    def only(self, tests: Flags) -> "Judgement":
        """The same, with nothing found by the other tests."""
        return replace(self, neg_log_p=np.where(tests, self.neg_log_p, 0), effect=np.where(tests, self.effect, 0))


@dataclass(frozen=True, eq=False)
class Basis:
    """What a check learns from: the reference, or one `segment` of it."""

    layout: Layout
    options: FitOptions
    whole: Observation
    windows: Sequence[Summary] = ()
    standings: Sequence[Standing] = ()
    segment: str | None = None
    bank: Bank | None = None
    """The joint test's kernels, if they have been learned already."""

    def usable(self, *names: str) -> list[int]:
        """The places of the windows with rows that may teach about all these subjects."""
        unfit = {place for place, standing in enumerate(self.standings) if not standing.excluded.isdisjoint(names)}
        filled = (i for i, w in enumerate(self.windows) if w.counts.rows >= MIN_ROWS and not w.span.is_special)
        return [place for place in filled if place not in unfit]

    @functools.cached_property
    def clumps(self) -> Floats:
        """For each column, about how many more rows come with each one, as the lines of an order do.

        It is the excess of the windows' Pearson statistics over that of independent rows: 0 without windows.
        """
        if len(places := self.usable()) < 5:
            return np.zeros(len(self.layout.names))
        counts = np.array([self.windows[place].counts.bins for place in places[-64:]], np.float64)
        expected = counts.sum(axis=2, keepdims=True) * counts.sum(axis=0) / counts.sum(axis=(0, 2))[:, None]
        pearson = (np.square(counts - expected) / np.maximum(expected, 1e-9)).sum(axis=2)
        freedom = np.maximum(np.count_nonzero(counts.sum(axis=0), axis=1) - 1, 1)
        return np.asarray(np.maximum(np.median(pearson, axis=0) / freedom - 1.2, 0))

    def pooled(self, places: Iterable[int], rows: int = 16_384) -> Summary:
        """The reference, with a sample of up to so many `rows` of some of its windows in place of its own."""
        samples = [self.windows[place].sample for place in places]
        sample = concat([sample.slice(0, rows // len(samples)) for sample in samples])
        return replace(self.whole.summary, reservoir=Sample.of(sample, sample.num_rows))


@dataclass(frozen=True, eq=False)
class Change:
    """What one test saw: its statistics and the rows' summaries, before and now."""

    index: int
    """Of the test, in its check."""
    before: Floats
    now: Floats
    reference: Summary
    current: Summary
    effect: float
    layout: Layout
    told: Collection[str] = ()
    """The aspects of its column that are being described, so that no clause need repeat another."""
    like: str = ""
    """The windows that `before` comes from, such as "a Sunday"; empty if from all."""
    usual: tuple[float, float] | None = None
    """Their usual range of positions, where a position is one number."""

    def samples(self, name: str) -> tuple[pa.Array, pa.Array]:
        """A column's sampled values, before and now. A partition has none."""
        before, now = (self.layout.tested_values(part.sample, name) for part in (self.reference, self.current))
        return before, now


class Check(ABC):
    """Its sufficient statistics have a row for each test. Those of disjoint rows add up; column 0 counts the rows."""

    windows: ClassVar[Literal["optional", "preferred", "required"]] = "optional"
    """Whether it takes the null in use, the window null wherever the reference has windows enough, or only that."""
    fewest_rows: ClassVar[int] = MIN_ROWS
    counts_suffice: ClassVar[bool] = False
    """Whether it needs no sampled rows, and can thus judge partitions."""
    weight: ClassVar[float]
    """The check's claim on alpha, which its tests share equally."""
    gross_effect: ClassVar[float] = 0.15
    """From this effect on, a change does not become ordinary by lasting."""
    special_effect: ClassVar[float] = 0.7
    """The least effect that counts on a holiday."""
    tests: list[Test]
    baseline: Floats
    """The reference's statistics."""

    @abstractmethod
    def measure(self, observation: Observation) -> Floats:
        """The statistics of the observed rows."""

    @abstractmethod
    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        """Compare two sets of statistics, taking rows to be independent."""

    @abstractmethod
    def position(self, stats: Floats, typical: Floats) -> Floats:
        """A point for each test, in units of the sampling noise of `typical` rows. The window null works on these.

        `stats` and `typical` may hold the tests of several windows, one window after another.
        """

    @abstractmethod
    def describe(self, change: Change) -> Phrase:
        """What changed, in a clause."""


def sizes(stats: Floats) -> Floats:
    """How many rows each test used, as a divisor."""
    return np.asarray(np.maximum(stats[:, 0], 1))


def means(stats: Floats) -> Floats:
    """Each test's sums as averages."""
    return np.asarray(stats[:, 1:] / sizes(stats)[:, None])


def root(squared: Floats) -> Floats:
    """An effect from an unbiased estimate of its square."""
    return np.sqrt(np.maximum(squared, 0))


def spectrum(covariances: Floats) -> tuple[Floats, Floats, Floats]:
    """The sums of λ, λ² and λ⁴ over the eigenvalues of each matrix, which must be real."""
    squares = covariances @ covariances
    return np.einsum("tii->t", covariances), np.einsum("tii->t", squares), np.einsum("tij,tji->t", squares, squares)
