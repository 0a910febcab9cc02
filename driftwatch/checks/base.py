"""The Check plug point. A check asks one sort of question of every column or pair, and answers them all in arrays."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.bank import Bank
from driftwatch.encode.layout import Encoded, Layout
from driftwatch.encode.summary import Summary
from driftwatch.options import FitOptions
from driftwatch.phrases import Phrase

MIN_ROWS = 30
"""With fewer rows on a side there is no verdict."""


@dataclass(frozen=True)
class Test:
    """One question: has this aspect of these columns changed, in all rows or in one segment?"""

    aspect: str
    columns: tuple[str, ...]
    """A column, a pair, or none for the table as a whole."""
    segment: str | None = None
    companion: str | None = None
    """For a missing share: it counts only what exceeds that of this other column."""


@dataclass(frozen=True, eq=False)
class Observation:
    """The rows to be judged: their summary, and all of them or its sample encoded."""

    summary: Summary
    encoded: Encoded
    draw: int = 0
    """Sets this observation's shuffles apart from those of the others."""


@dataclass(frozen=True, eq=False)
class Judgement:
    """For each test: -log of its p-value for independent rows, its effect, and whether `min_effect` is waived."""

    neg_log_p: Floats
    effect: Floats
    exempt: Flags | bool = False

    def only(self, tests: Flags) -> "Judgement":
        """The same, with nothing found by the other tests."""
        return Judgement(np.where(tests, self.neg_log_p, 0), np.where(tests, self.effect, 0), self.exempt)


@dataclass(frozen=True, eq=False)
class Basis:
    """What a check learns from: the reference, or one `segment` of it."""

    layout: Layout
    options: FitOptions
    whole: Observation
    windows: Sequence[Summary] = ()
    segment: str | None = None
    bank: Bank | None = None
    """The joint test's kernels, if they have been learned already."""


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

    def samples(self, name: str) -> tuple[pa.Array, pa.Array]:
        """A column's sampled values, before and now. A partition has none."""
        before, now = (self.layout.tested_values(part.sample, name) for part in (self.reference, self.current))
        return before, now


class Check(ABC):
    """Its sufficient statistics have a row for each test. Those of disjoint rows add up; column 0 counts the rows."""

    counts_suffice: ClassVar[bool] = False
    """Whether it needs no sampled rows, and can thus judge partitions."""
    weight: ClassVar[float]
    """The check's claim on alpha, which its tests share equally."""
    outlier_ratio: ClassVar[float] = 3.0
    """A reference window is broken if it lies this many times as far out as any ordinary one."""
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
        """A point for each test, in units of the sampling noise of `typical` rows. The window null works on these."""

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
    """The sums of λ, λ² and λ⁴ over the eigenvalues of each symmetric matrix."""
    squares = covariances @ covariances
    return np.einsum("tii->t", covariances), np.einsum("tii->t", squares), np.einsum("tij,tij->t", squares, squares)
