"""What every check of tests can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.encode.layout import Counts, Encoded

Aspect = Literal["shape", "missing", "invalid", "far", "zero", "unseen", "content", "pair", "joint"]

MIN_ROWS = 30
"""With fewer rows on a side there is no verdict."""


@dataclass(frozen=True)
class Test:
    """One question: has this aspect of these columns changed, in all rows or in one segment?"""

    aspect: Aspect
    columns: tuple[str, ...]
    segment: str | None = None
    companion: str | None = None
    """For a missing share: it counts only what exceeds that of this other column."""


@dataclass(frozen=True, eq=False)
class Observation:
    """The rows to be judged: the exact counts of all of them, and all or a uniform sample of them encoded."""

    counts: Counts
    encoded: Encoded
    draw: int = 0
    """Sets this observation's shuffles apart from those of the others."""


@dataclass(frozen=True, eq=False)
class Judgement:
    """For each test: -log of its p-value for independent rows, its effect, and whether `min_effect` is waived."""

    neg_log_p: Floats
    effect: Floats
    exempt: Flags | bool = False


class Check(ABC):
    """A *tally* has one row for each test. Tallies of disjoint rows add up, and column 0 counts the rows used."""

    weight: ClassVar[float]
    """The check's claim on alpha, which its tests share equally."""
    wild_ratio: ClassVar[float] = 3.0
    """A reference window is broken if it lies this many times as far out as any ordinary one."""
    tests: list[Test]
    baseline: Floats
    """The reference's tally."""

    @abstractmethod
    def measure(self, observation: Observation) -> Floats:
        """The tally of the observed rows."""

    @abstractmethod
    def judge(self, tally: Floats, baseline: Floats) -> Judgement:
        """Compare two tallies, taking rows to be independent."""

    @abstractmethod
    def position(self, tally: Floats, typical: Floats) -> Floats:
        """A point for each test, in units of the sampling noise of `typical` rows. The window null works on these."""


def sizes(tally: Floats) -> Floats:
    """How many rows each test used, as a divisor."""
    return np.asarray(np.maximum(tally[:, 0], 1))


def means(tally: Floats) -> Floats:
    """Each test's sums as averages."""
    return np.asarray(tally[:, 1:] / sizes(tally)[:, None])


def root(squared: Floats) -> Floats:
    """An effect from an unbiased estimate of its square."""
    return np.sqrt(np.maximum(squared, 0))


def spectrum(covariances: Floats) -> tuple[Floats, Floats, Floats]:
    """The sums of λ, λ² and λ⁴ over the eigenvalues of each symmetric matrix."""
    squares = covariances @ covariances
    return np.einsum("tii->t", covariances), np.einsum("tii->t", squares), np.einsum("tij,tij->t", squares, squares)
