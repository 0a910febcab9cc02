"""The window null: how far a window may lie from the reference's windows, in units of how they vary themselves.

Arrays are indexed [test, window, coordinate]. Coordinates are in units of a typical window's sampling noise.
"""

from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Flags, Floats

FEWEST_WINDOWS = 6
"""Fewer windows have no tail to extrapolate."""
ENOUGH_WINDOWS = 14

_LEAST_START, _LEAST_EXCESS = 1.0, 0.25
"""A tail is never lighter than that of sampling noise, even if every reference window looks the same."""
_NO_WEIGHT = 1e-4
_OUTLIER_P_VALUE = 1e-3
_TESTS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class Tail:
    """The law of each test's score: the reference's own scores, and beyond their top fifth a Pareto tail."""

    scores: Floats
    """Falling along each row. A window that was left out has -1."""

    @classmethod
    def of(cls, scores: Floats, left_out: Flags | bool = False) -> "Tail":
        return cls(-np.sort(-np.where(left_out, -1, scores), axis=1))

    def neg_log_p(self, scores: Floats) -> Floats:
        """-log of the chance that an ordinary window reaches scores[test, ...]."""
        windows = np.count_nonzero(self.scores >= 0, axis=1)[:, None]
        top = max(4, self.scores.shape[1] // 5)
        start = self.scores[:, top, None]
        excess = np.maximum(self.scores[:, :top].mean(axis=1, keepdims=True) - start, _LEAST_EXCESS)
        beyond = scores - np.maximum(start, _LEAST_START)
        extrapolated = np.log((windows + 1) / (top + 1)) + top * np.log1p(np.maximum(beyond, 0) / (excess * top))
        reached = np.maximum((self.scores[:, None, :] >= scores[:, :, None]).sum(axis=2), top)
        return np.asarray(np.where(beyond > 0, extrapolated, np.log((windows + 1) / (reached + 1))))


@dataclass(frozen=True, eq=False)
class Variation:
    """How the tests of one check vary from window to window."""

    centre: Floats
    precision: Floats | None
    """The inverse covariance of each test. None stands for plain distances."""
    tail: Tail
    plain_tail: Tail
    """The tail of plain distances, which a reference with too few windows of its own can borrow."""
    outliers: Flags
    """The windows that look broken to each test. It learns nothing from them."""

    @classmethod
    def learn(cls, points: Floats, weights: Floats, outlier_ratio: float) -> "Variation":
        """From each window's `points` and `weights`, which are its size over the typical size, at most 1."""
        chunks = (slice(first, first + _TESTS_AT_ONCE) for first in range(0, len(points), _TESTS_AT_ONCE))
        parts = [_learn(points[chunk], np.maximum(weights[chunk], _NO_WEIGHT), outlier_ratio) for chunk in chunks]
        centre, precision, scores, plain, outliers = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return cls(centre, precision, Tail.of(scores, outliers), Tail.of(plain, outliers), outliers)

    @classmethod
    def borrow(cls, points: Floats, weights: Floats, plain_scores: Floats) -> "Variation":
        """Centre on a few new windows, and keep the plain distances of an earlier reference as the yardstick."""
        tail = Tail(np.where(plain_scores < 0, -1, plain_scores * np.sqrt(1 + 1 / points.shape[1])))
        return cls(
            _centre(points, np.maximum(weights, _NO_WEIGHT)), None, tail, tail, np.zeros(weights.shape, np.bool_)
        )

    def neg_log_p(self, point: Floats, weight: Floats) -> Floats:
        """Against one new window. A small window is allowed more noise; a large one is not allowed less."""
        gap = point - self.centre
        scaled = gap if self.precision is None else (self.precision @ gap[:, :, None])[:, :, 0]
        score = np.sqrt(np.maximum(weight * np.einsum("tr,tr->t", gap, scaled), 0))
        return self.tail.neg_log_p(score[:, None])[:, 0]


def _centre(points: Floats, weights: Floats) -> Floats:
    return np.asarray(np.einsum("tw,twr->tr", weights, points) / weights.sum(axis=1, keepdims=True))


def _learn(points: Floats, weights: Floats, outlier_ratio: float) -> tuple[Floats, Floats, Floats, Floats, Flags]:
    windows, dimensions = points.shape[1:]
    outliers = _outlier_windows(points, weights, outlier_ratio)
    kept = np.where(outliers, _NO_WEIGHT, weights)
    centre = _centre(points, kept)
    gaps = points - centre[:, None]
    covariance = (gaps * np.where(outliers, 0, weights)[:, :, None]).transpose(0, 2, 1) @ gaps / (windows - 1)
    plain = np.sqrt(weights * np.square(gaps).sum(axis=2)) * windows / (windows - 1)
    return (
        centre,
        np.linalg.inv(covariance + np.eye(dimensions)),
        _held_out_scores(gaps, kept, weights),
        plain,
        outliers,
    )


def _outlier_windows(points: Floats, weights: Floats, ratio: float) -> Flags:
    """Up to a tenth of the windows, if they lie far outside all the others.

    Faulty windows would vouch for each other, so the suspects are first set aside together, by plain distance.
    """
    most = points.shape[1] // 10
    gaps = points - np.median(points, axis=1, keepdims=True)
    suspects = _largest(weights * np.square(gaps).sum(axis=2), most)
    scores = _held_out_scores(gaps, np.where(suspects, _NO_WEIGHT, weights), weights)
    tail = Tail.of(scores, _largest(scores, most))
    far = (tail.neg_log_p(scores) > -np.log(_OUTLIER_P_VALUE)) & (scores > ratio * tail.scores[:, :1])
    return np.asarray(far & _largest(scores, most))


def _largest(values: Floats, count: int) -> Flags:
    return np.asarray(np.argsort(np.argsort(-values, axis=1, kind="stable"), axis=1) < count)


def _held_out_scores(points: Floats, trust: Floats, weights: Floats) -> Floats:
    """Each window's Mahalanobis distance from the others, leaving out its neighbours too, which resemble it.

    The distance is the residual of kriging the window from the others, so one inverse of their Gram matrix serves all.
    """
    windows = points.shape[1]
    ridge = (windows - 1) / trust
    inverse = np.linalg.inv(points @ points.transpose(0, 2, 1) + ridge[:, :, None] * np.eye(windows))
    sums = inverse.sum(axis=2)
    inverse -= sums[:, :, None] * sums[:, None, :] / sums.sum(axis=1)[:, None, None]  # The mean is estimated too.
    span = 3 if windows >= ENOUGH_WINDOWS else 1
    own = np.arange(windows)
    firsts = np.clip(own - span // 2, 0, windows - span)
    held = firsts[:, None] + np.arange(span)
    residuals = np.linalg.inv(inverse[:, held[:, :, None], held[:, None, :]])[:, own, own - firsts, own - firsts]
    others = np.maximum(trust.sum(axis=1, keepdims=True) - trust[:, held].sum(axis=2), _NO_WEIGHT)
    return np.asarray(np.sqrt(weights * np.maximum(residuals - ridge - (windows - 1) / others, 0)))
