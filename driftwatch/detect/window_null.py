"""The window null: how far a window may lie from the windows like it, in units of how far they lie themselves.

Arrays are indexed [test, window, coordinate]. Coordinates are in units of a typical window's sampling noise.
"""

import functools
from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Array, Flags, Floats, Ints
from driftwatch.checks.base import ENOUGH_WINDOWS
from driftwatch.detect.contexts import Calendar, median, residuals

FEWEST_WINDOWS = 6
"""Fewer windows have no tail to extrapolate."""

_LEAST_START, _LEAST_EXCESS = 1.0, 0.25
"""A tail is never lighter than that of sampling noise, even if every reference window looks the same."""
_LONGEST_TAIL = 14
_OUTLYING = (8.0, 2.0), (5.5, 3.0)
"""An outlier meets either pair: its -log p beside the other windows, and how many times as far out it lies as any."""
_ODD_NEG_LOG_P = 5.0
"""A window that was vouched for is a precedent if it is this unlikely, and otherwise one of the rest."""
_PRIOR_WINDOWS = 3
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Tail:
    """The law of each test's score: the reference's own scores, and from their top few on a Pareto tail."""

    scores: Floats
    """Falling along each row. A window that was left out has -1."""
    windows: Ints
    top: Ints
    start: Floats
    excess: Floats
    is_heavy: bool
    """Whether it is exponential in the scores' roots. Of many coordinates, now one and now another wanders far."""

    @classmethod
    def of(cls, scores: Floats, kept: Flags, is_heavy: bool = False) -> "Tail":
        ordered, windows = -np.sort(-np.where(kept, scores, -1), axis=1), kept.sum(axis=1)
        top = np.minimum(_tail_length(windows), np.maximum(windows - 1, 1))
        tests = np.arange(len(scores))
        start = ordered[tests, np.minimum(top, scores.shape[1] - 1)]
        excess = np.maximum(ordered.cumsum(axis=1)[tests, top - 1] / top - start, _LEAST_EXCESS)
        return cls(ordered, windows, top, np.maximum(start, _LEAST_START), excess, is_heavy)

    def neg_log_p(self, scores: Floats) -> Floats:
        """-log of the chance that an ordinary window reaches each test's score."""
        reached = np.maximum((self.scores >= scores[:, None]).sum(axis=1), self.top)
        start, excess, level = self.start, self.excess, scores
        if self.is_heavy:
            start, excess, level = np.sqrt(start), np.sqrt(start + excess) - np.sqrt(start), np.sqrt(scores)
        beyond = _pareto(level, self.windows, self.top, start, excess)
        return np.asarray(np.where(scores > self.start, beyond, np.log((self.windows + 1) / (reached + 1))))

    def score_at(self, neg_log_p: float) -> Floats:
        further = np.maximum(neg_log_p - np.log((self.windows + 1) / (self.top + 1)), 0)
        return np.asarray(self.start + self.excess * self.top * np.expm1(further / self.top))


def _tail_length(windows: Ints) -> Ints:
    """How many of the top scores give the tail. More fix its scale better, but lie further from its end."""
    return np.clip((1.5 * np.sqrt(windows)).astype(np.int64), 4, _LONGEST_TAIL)


def _pareto(scores: Floats, windows: Ints, top: Ints, start: Floats, excess: Floats) -> Floats:
    """An exponential tail whose scale is estimated from `top` scores, and is no surer than that."""
    beyond = np.maximum(scores - start, 0)
    return np.asarray(np.log((windows + 1) / (top + 1)) + top * np.log1p(beyond / (excess * top)))


@dataclass(frozen=True, eq=False)
class Variation:
    """How the tests of one check vary from window to window."""

    calendar: Calendar
    points: Floats
    models: Ints
    """Each test's likeness of windows."""
    trust: Floats
    """How much each window counts for each test: by its size, and not at all if it is an outlier."""
    outliers: Flags
    odd: dict[tuple[int, int], Floats]
    """The residuals, by test and window, of the outliers and of the precedents, whose like is ordinary too."""
    precision: Floats
    """The inverse covariance of each test's residuals."""
    spreads: Floats
    """Each window's score over the usual one. Windows like those with high ones are allowed more."""
    tail: Tail
    side_tails: tuple[Tail, Tail] | None
    """For a single number, the tails of its falls and of its rises. One of them is often much the lighter."""
    plain: Floats
    """The windows' plain distances from their mean, or -1. A reference with too few windows borrows them."""

    @classmethod
    def learn(
        cls, points: Floats, weights: Floats, calendar: Calendar, vouched: Flags, borrowed: Floats | None = None
    ) -> "Variation":
        """From each window's `points`, and its size over the typical size, at most 1. Some may be `vouched` for.

        A test with too few windows takes their mean, and the `borrowed` plain distances as its yardstick.
        """
        step = max(_CELLS_AT_ONCE // points[0].size, 1)
        chunks = [slice(first, first + step) for first in range(0, len(points), step)]
        learned = [_learn(points[chunk], weights[chunk], calendar, vouched[chunk]) for chunk in chunks]
        models, outliers, precision, scores, spreads, gaps, plain = map(np.concatenate, zip(*learned, strict=True))
        trust, signs = np.where(outliers, 0, weights), gaps[:, :, 0]
        odd = {(test, window): gaps[test, window].copy() for test, window in np.argwhere(outliers).tolist()}
        kept, few = trust > 0, np.count_nonzero(weights, axis=1) < ENOUGH_WINDOWS
        plain = np.where(kept, plain, -1)
        if borrowed is not None and few.any():
            models[few], precision[few], spreads[few] = 0, np.eye(points.shape[2]), 1
            widened = borrowed * np.sqrt(1 + 1 / np.maximum(kept.sum(axis=1, keepdims=True), 1))
            signs = np.hstack([signs, np.zeros(borrowed.shape)])
            scores, kept = (
                np.hstack([scores, widened]),
                np.hstack([kept & ~few[:, None], (borrowed >= 0) & few[:, None]]),
            )
        sides = Tail.of(scores * (signs <= 0), kept), Tail.of(scores * (signs >= 0), kept)
        one_number = points.shape[2] == 1
        tail = Tail.of(scores, kept, is_heavy=not one_number)
        return cls(
            calendar,
            points,
            models,
            trust,
            outliers & ~vouched,
            odd,
            precision,
            spreads,
            tail,
            sides if one_number else None,
            plain,
        )

    @functools.cached_property
    def precedents(self) -> list[tuple[int, Floats]]:
        return [(test, residual) for (test, window), residual in self.odd.items() if not self.outliers[test, window]]

    def like(self, context: Calendar) -> Floats:
        """How much each window counts in each test's prediction for one `context`, the likest counting 1."""
        likeness = {model: self.calendar.likeness(model, context)[0] for model in set(self.models.tolist())}
        weights = np.array([likeness[model] for model in self.models.tolist()]) * (self.trust > 0)
        return np.asarray(weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-300))

    def predict(self, like: Floats) -> tuple[Floats, Floats]:
        """Each test's usual point, and its usual spread, among the windows that are `like` a new one."""
        trust = like * self.trust
        centre = np.einsum("tw,twr->tr", trust, self.points) / np.maximum(trust.sum(axis=1, keepdims=True), 1e-300)
        return centre, _spread((like * self.spreads).sum(axis=1), like.sum(axis=1))

    def neg_log_p(self, gap: Floats, weight: Floats, spread: Floats) -> Floats:
        """For a new window, `gap` from the usual. A small one is allowed more noise, but a large one no less."""
        score = np.sqrt(np.maximum(weight * np.einsum("tr,trs,ts->t", gap, self.precision, gap), 0)) / spread
        found = self.tail.neg_log_p(score)
        if self.side_tails:
            falls, rises = (tail.neg_log_p(score) for tail in self.side_tails)
            found = np.maximum(found, np.where(gap[:, 0] < 0, falls, rises) - np.log(2))
        return found

    def unlike_precedents(self, gap: Floats, weight: Floats) -> Floats:
        """The same for the distance from the nearest precedent, which is as noisy as the new window."""
        if not self.precedents:
            return np.full(len(gap), np.inf)
        nearest = np.full(len(gap), np.inf)
        for test, precedent in self.precedents:
            apart = gap[test] - precedent
            nearest[test] = min(nearest[test], apart @ self.precision[test] @ apart / 2)
        return self.tail.neg_log_p(np.sqrt(np.maximum(nearest, 0) * np.maximum(weight, 1e-9)))


def _spread(total: Floats, windows: Floats) -> Floats:
    """The mean spread of some windows, drawn towards the usual one. A few quiet windows prove no quiet context."""
    return np.asarray(np.maximum((total + _PRIOR_WINDOWS) / (windows + _PRIOR_WINDOWS), 0.6))


def _learn(points: Floats, weights: Floats, calendar: Calendar, vouched: Flags) -> tuple[Array, ...]:
    usable = weights > 0
    models, distances = calendar.choose(points, weights)
    # Faulty windows would vouch for each other, so the suspects are first set aside together.
    most = np.where(usable.sum(axis=1) >= 10, -(-usable.sum(axis=1) // 5), 0)
    suspects = _ranks(np.where(usable & ~vouched, distances, -1)) < most[:, None]
    _, scores, _, _ = _fit(points, np.where(suspects | vouched, 0, weights), weights, calendar, models)
    ordinary = usable & ~vouched
    outliers = _outliers(scores, ordinary, most)
    outliers |= usable & vouched & (scores > Tail.of(scores, ordinary & ~outliers).score_at(_ODD_NEG_LOG_P)[:, None])
    trust = np.where(outliers, 0, weights)
    precision, scores, spreads, gaps = _fit(points, trust, weights, calendar, models)
    plain = np.sqrt(weights * np.square(residuals(points, trust, calendar.smoother(0))).sum(axis=2))
    return models, outliers, precision, scores, spreads, gaps, plain


def _fit(points: Floats, trust: Floats, weights: Floats, calendar: Calendar, models: Ints) -> tuple[Floats, ...]:
    """The precision of the residuals; and each window's held-out score, spread and residual."""
    gaps, kept = np.empty_like(points), trust > 0
    smoothers = {model: calendar.smoother(model) for model in set(models.tolist())}
    for model, smoother in smoothers.items():
        gaps[models == model] = residuals(points[models == model], trust[models == model], smoother)
    precision, scores = held_out_scores(gaps, trust, weights)
    usual = (scores * kept).sum(axis=1, keepdims=True) / np.maximum(kept.sum(axis=1, keepdims=True), 1)
    spreads = np.where(models[:, None] > 0, np.minimum((scores + 1) / (usual + 1), 4), 1)
    for model in smoothers.keys() - {0}:
        own, like = models == model, smoothers[model]
        scores[own] /= _spread((spreads * kept)[own] @ like.T, kept[own] @ like.T)
    return precision, scores, spreads, gaps


def held_out_scores(gaps: Floats, trust: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The precision of the `gaps`, and each one's Mahalanobis length without itself and its two neighbours.

    Woodbury's identity takes those three out of the one inverse. A single number needs no yardstick but the tail.
    """
    tests, windows, dimensions = gaps.shape
    if dimensions == 1:
        return np.ones((tests, 1, 1)), np.sqrt(weights) * np.abs(gaps[:, :, 0])
    parts = np.sqrt(trust / np.maximum(np.count_nonzero(trust, axis=1, keepdims=True) - 1, 1))
    weighted = gaps * parts[:, :, None]
    precision = np.linalg.inv(np.eye(dimensions) + weighted.transpose(0, 2, 1) @ weighted)
    span = 3 if windows >= ENOUGH_WINDOWS else 1
    own = np.arange(windows)
    held = np.clip(own - span // 2, 0, windows - span)[:, None] + np.arange(span)
    scaled = gaps @ precision
    bands = np.zeros((tests, windows, span))  # The products of each gap with itself and the next ones
    for lag in range(span):
        bands[:, : windows - lag, lag] = np.einsum("twr,twr->tw", scaled[:, : windows - lag], gaps[:, lag:])

    def products(first: Ints, second: Ints) -> Floats:
        return np.asarray(bands[:, np.minimum(first, second), np.abs(first - second)])

    among = products(held[:, :, None], held[:, None, :]) * parts[:, held, None] * parts[:, held][:, :, None, :]
    across = products(own[:, None], held) * parts[:, held]
    returned = (across * np.linalg.solve(np.eye(span) * (1 + 1e-9) - among, across[..., None])[..., 0]).sum(axis=2)
    return precision.astype(np.float64), np.sqrt(weights * np.maximum(bands[:, :, 0] + returned, 0))


def _outliers(scores: Floats, usable: Flags, most: Ints) -> Flags:
    """The largest number of windows, up to `most`, that all lie far beyond the others."""
    ordered, windows = -np.sort(-np.where(usable, scores, 0), axis=1), usable.sum(axis=1, keepdims=True)
    count, last = np.arange(1, most.max() + 1), scores.shape[1] - 1
    if not len(count):
        return np.zeros_like(usable)
    others = np.maximum(windows - count, 1)
    top, sums = _tail_length(others), ordered.cumsum(axis=1)
    start = np.take_along_axis(ordered, np.minimum(count + top, last), axis=1)
    mean = (np.take_along_axis(sums, np.minimum(count + top - 1, last), axis=1) - sums[:, count - 1]) / top
    nearest, middle = ordered[:, count - 1], median(scores, usable)
    unlikely = _pareto(nearest, others, top, np.maximum(start, _LEAST_START), np.maximum(mean - start, _LEAST_EXCESS))
    gap = (nearest - middle) / np.maximum(ordered[:, np.minimum(count, last)] - middle, 1e-9)
    outlying = np.any([(unlikely > bar) & (gap > times) for bar, times in _OUTLYING], axis=0)
    found = (count * (outlying & (count <= most[:, None]))).max(axis=1, keepdims=True)
    return np.asarray(_ranks(np.where(usable, scores, -1)) < found)


def _ranks(values: Floats) -> Ints:
    """From 0 for the largest."""
    return np.argsort(np.argsort(-values, axis=1, kind="stable"), axis=1)
