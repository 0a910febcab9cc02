"""Which of the reference's windows are like a given one. Each test takes the likeness that predicts its windows best.

Arrays are indexed [test, window, coordinate].
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Flags, Floats, Ints
from driftwatch.checks.base import ENOUGH_WINDOWS
from driftwatch.encode.spans import Context

_LIKENESSES: tuple[tuple[tuple[str, ...], ...], ...] = (
    (),
    (("month_end",),),
    (("weekend",),),
    (("weekday",), ("weekend",)),
    (("day",), ("month_end",)),
    (("hour",), ("hours",)),
    (("hours",),),
    (("hour", "weekend"), ("hours",)),
    (("hours", "weekend"), ("hours",)),
    (("hour", "weekday"), ("hour", "weekend"), ("hours",)),
)
"""The fields in which like windows agree, and then those that stand in where no window does.

"hours" lets the neighbouring hours count by half, and "day" is the weekday unless it is a month-end.
"""
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_STAND_IN = 1e-4
_LEAST_GAIN = 1.5
"""In standard errors: by how much a likeness must beat taking all windows alike."""


@dataclass(frozen=True, eq=False)
class Calendar:
    """The contexts of the reference's windows."""

    fields: dict[str, Ints]

    @classmethod
    def of(cls, contexts: Sequence[Context | None]) -> "Calendar":
        """A field that a window lacks is -1."""
        hour, weekday, month_end = (
            np.array([-1 if (value := getattr(context, name, None)) is None else value for context in contexts], int)
            for name in ("hour", "weekday", "month_end")
        )
        day = np.where(month_end > 0, 7, weekday)
        weekend = np.where(weekday < 0, -1, weekday >= 5)
        return cls(
            {"hour": hour, "hours": hour, "weekday": weekday, "weekend": weekend, "month_end": month_end, "day": day}
        )

    def likeness(self, model: int, others: "Calendar") -> Floats:
        """How much each of these windows counts in predicting each of the `others`: [other, window]."""
        levels = _LIKENESSES[model]
        weights = np.full((len(others.fields["hour"]), len(self.fields["hour"])), _STAND_IN ** len(levels))
        for depth, names in enumerate(levels):
            weights += _STAND_IN**depth * np.prod([self._agree(name, others) for name in names], axis=0)
        return weights

    def _agree(self, name: str, others: "Calendar") -> Floats:
        apart = np.abs(others.fields[name][:, None] - self.fields[name])
        return np.asarray((apart == 0) + 0.5 * (name == "hours") * np.isin(apart, (1, 23)))

    def smoother(self, model: int) -> Floats:
        """The likeness of these windows to each other, less each one's own and its neighbours', which resemble it."""
        weights, places = self.likeness(model, self), np.arange(len(self.fields["hour"]))
        dates = np.cumsum(np.diff(self.fields["weekday"], prepend=-1) != 0)
        # The hours of one day share its weather, which the hours of a new day will not.
        weights[(dates[:, None] == dates) & (self.fields["hour"] >= 0)] *= _STAND_IN**4
        return np.where(np.abs(places[:, None] - places) > (len(places) >= ENOUGH_WINDOWS), weights, 0)

    def has_seen(self, context: Context, weights: Floats) -> Flags:
        """For each test, whether a window that it learned from lay at this time of the week."""
        names = ("weekday",) if context.hour is None else ("hour", "weekend")
        return np.asarray(weights @ np.prod([self._agree(name, Calendar.of([context]))[0] for name in names], 0) > 0)

    def choose(self, points: Floats, weights: Floats) -> tuple[Ints, Floats]:
        """Each test's likeness, and its windows' squared distances from what that predicts robustly."""
        varied = {name for name, values in self.fields.items() if values.min() != values.max()}
        usable = weights > 0
        chosen, best = np.zeros(len(points), np.int64), np.zeros(len(points))
        plain = distances = _robust_distances(points, weights, self.smoother(0))
        for model, levels in enumerate(_LIKENESSES):
            if levels and varied.issuperset(levels[0]) and (levels[0] != ("day",) or "month_end" in varied):
                squares = _robust_distances(points, weights, self.smoother(model))
                floor = 1 + np.minimum(median(squares, usable), median(plain, usable))
                gains = np.log((floor + plain) / (floor + squares)) * usable
                gain = gains.sum(axis=1)
                better = (gain > _LEAST_GAIN * np.sqrt(np.square(gains).sum(axis=1))) & (gain > 1.05 * best + 1)
                chosen[better], best[better] = model, gain[better]
                distances = np.where(better[:, None], squares, distances)
        return chosen, distances


def residuals(points: Floats, trust: Floats, smoother: Floats) -> Floats:
    """Each window's point less the mean of those like it, which count as far as they are trusted."""
    totals = np.maximum(trust @ smoother.T, 1e-300)
    if points.shape[2] == 1:
        return np.asarray(points - ((trust * points[:, :, 0]) @ smoother.T / totals)[:, :, None])
    return np.asarray(points - smoother @ (trust[:, :, None] * points) / totals[:, :, None])


def _robust_distances(points: Floats, weights: Floats, smoother: Floats) -> Floats:
    squares = weights * np.square(residuals(points, weights, smoother)).sum(axis=2)
    trust = weights / (1 + np.square(squares / (1 + 6 * median(squares, weights > 0))))
    return np.asarray(weights * np.square(residuals(points, trust, smoother)).sum(axis=2))


def median(values: Floats, usable: Flags) -> Floats:
    """Of each row's usable values, as a column. A row without any has 0."""
    ordered = np.sort(np.where(usable, values, np.inf), axis=1)
    middle = np.take_along_axis(ordered, usable.sum(axis=1, keepdims=True) // 2, axis=1)
    return np.where(np.isfinite(middle), middle, 0)


def in_words(model: int, context: Context | None) -> str:
    """Which windows a test compares one in this `context` with, such as "a Sunday". Nothing if it is all of them."""
    names = _LIKENESSES[model][0] if model else ()
    if context is None or context.weekday is None:
        return ""
    day = ""
    if context.month_end and {"month_end", "day"} & set(names):
        day = "a month-end"
    elif {"weekday", "day"} & set(names):
        day = f"a {_DAYS[context.weekday]}"
    elif "weekend" in names:
        day = "a weekend day" if context.weekday >= 5 else "a weekday"
    hour = f"{context.hour:02}:00" if {"hour", "hours"} & set(names) and context.hour is not None else ""
    return " on ".join(filter(None, [hour, day]))
