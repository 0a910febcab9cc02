"""The one forecaster. Several plain forecasts compete, and each statistic takes the one that has erred least.

Arrays are indexed [window, statistic], on each statistic's scale. NaN is a value that was not measured or not learned.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from driftwatch.arrays import Array, Flags, Floats, Ints
from driftwatch.encode.spans import Context, Span
from driftwatch.encode.windows import DAY

RECENT, ALIKE, TREND = 3, 8, 14
"""How many values make a recent level, how many like windows a usual one, and how many changes a slope."""
IGNORED_EPISODES = 3
"""So many of the worst runs of errors widen no band, since they may have been faults."""
RECURRED_SHIFT, RECURRED_BREAK = 2, 4
"""An error is ordinary once its like has come so many times."""
MARGIN = 1.25
"""How much further than such a precedent an error may go."""
COMPLEXITY = 1.04
"""By how much a forecast must beat a plainer one."""

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_BASES = 4
"""All windows, and up to three likenesses, each narrower than the last."""
METHODS = 2 * _BASES + 2
"""Each base's median; the same plus its recent error; and the first and the last base along a trend."""
_IS_LOCAL = np.arange(METHODS) >= _BASES
_BASE_OF = [*range(_BASES), *range(_BASES), 0, _BASES - 1]
_PENALTIES = COMPLEXITY ** np.array([0, 1, 1.5, 2, 1, 2, 2.5, 3, 2, 4])


@dataclass(frozen=True, eq=False)
class Past:
    """The windows that forecasts come from, the oldest first."""

    numbers: Ints
    spans: Sequence[Span]
    values: Floats
    errors: Array
    """Of each method, as [method, window, statistic]."""
    weights: Floats
    """Less than 1 for the errors of small windows."""
    gaps: Floats
    """The errors of the forecasts that judged, also in the windows that were not learned."""
    lookback: int
    """How many values make the usual level."""

    @functools.cached_property
    def calendar(self) -> Ints:
        """Each window's hour, weekday and day of the month, or -1."""
        return np.array([_fields(span.context) for span in self.spans], np.int64).reshape(-1, 3)

    def alike(self, context: Context | None) -> list[Flags]:
        """The windows of each likeness that a window in `context` has, the broadest first."""
        hour, weekday, _ = _fields(context)
        if weekday < 0:
            return []
        hours, weekdays, _ = self.calendar.T
        same_kind, same_day = (weekdays >= 0) & ((weekdays >= 5) == (weekday >= 5)), weekdays == weekday
        if hour < 0:
            return [same_kind, same_day]
        return [hours == hour, (hours == hour) & same_kind, (hours == hour) & same_day]

    def has_seen(self, context: Context | None) -> bool:
        """Whether some window lay at this time of the week. Nights cannot be forecast from days."""
        alike = self.alike(context)
        return not alike or bool(alike[1].any())

    def before(self, number: int) -> "Past":
        end = int(np.searchsorted(self.numbers, number))
        parts = {name: getattr(self, name)[:end] for name in ("numbers", "spans", "values", "weights", "gaps")}
        return replace(self, **parts, errors=self.errors[:, :end])


def _fields(context: Context | None) -> list[int]:
    fields = (context.hour, context.weekday, context.day) if context else (None,) * 3
    return [-1 if field is None else field for field in fields]


def candidates(past: Past, context: Context | None, number: int) -> Floats:
    """Each method's forecast for the window of this `number`, from the other windows. Only earlier ones are recent."""
    others, earlier = past.numbers != number, int(np.searchsorted(past.numbers, number))
    alike = [like & others for like in past.alike(context)]
    if len(alike) == _BASES - 1 and alike[1].sum() < 2:  # The hours of weekdays say little of those of a weekend.
        alike = []
    found = np.full((METHODS, past.values.shape[1]), np.nan)
    level = found[0] = median(latest(past.values if earlier == len(others) else past.values[others], past.lookback))
    for base, like in enumerate(alike, _BASES - len(alike)):
        level = found[base] = _median_or(level, latest(past.values[like], max(ALIKE, past.lookback // 7)))
    if earlier < RECENT:
        return found

    values = past.values[:earlier]
    found[_BASES] = median(latest(values, RECENT))
    for base in range(_BASES - len(alike), _BASES):
        found[_BASES + base] = found[base] + median(latest(past.errors[base, :earlier], RECENT))

    # A change over one whole cycle has no season in it.
    cycle = 24 if context and context.hour is not None else 7
    if earlier >= cycle + RECENT:
        steps = (past.numbers[cycle:earlier] - past.numbers[: earlier - cycle])[:, None]
        slope = median(latest((values[cycle:] - values[:-cycle]) / steps, TREND))
        carried = values + slope * (number - past.numbers[:earlier, None])
        found[-2] = median(latest(carried, RECENT))
        if alike:
            found[-1] = _median_or(found[-2], latest(carried[alike[-1][:earlier]], RECENT))
    return found


def usual(candidates: Floats) -> Floats:
    """The median of the likest windows."""
    return np.asarray(np.where(np.isnan(candidates[_BASES - 1]), candidates[0], candidates[_BASES - 1]))


@dataclass(frozen=True, eq=False)
class Choice:
    """The method that each statistic takes, and how it has erred. Pairs of lines are for falls and for rises."""

    method: Ints
    errors: Floats
    """Weighted."""
    staleness: Floats

    @classmethod
    def of(cls, past: Past, follows: Flags, available: Flags) -> "Choice":
        """Only a statistic that `follows` the stream may take a recent level or a trend."""
        weighted = past.errors * past.weights.astype(np.float32)
        is_known = _known(weighted)
        counts = is_known.sum(axis=1)
        # Roots, so that a few wild windows do not choose.
        roots = np.sqrt(np.abs(weighted), where=is_known, out=np.zeros_like(weighted))
        loss = roots.sum(axis=1) / np.maximum(counts, 1)

        # A recent level ages while its statistic is broken, as a random walk would.
        places = np.arange(1, len(past.values) + 1)[:, None]
        last_learned = np.where(np.isnan(past.values), 0, places).max(axis=0, initial=0)
        age = np.count_nonzero(~np.isnan(past.gaps) & (places > last_learned), axis=0)
        staleness = np.where(_IS_LOCAL[:, None], np.sqrt(1 + age / RECENT), 1)

        usable = available & (2 * counts > counts[0]) & (follows | ~_IS_LOCAL[:, None])
        method = np.where(usable, (loss + 1e-6) * np.sqrt(staleness) * _PENALTIES[:, None], np.inf).argmin(axis=0)
        each = np.arange(len(method))
        return cls(method, weighted[method, :, each].T, staleness[method, each])

    @functools.cached_property
    def windows(self) -> Ints:
        return np.asarray(np.count_nonzero(~np.isnan(self.errors), axis=0))

    @functools.cached_property
    def peaks(self) -> Floats:
        return episode_peaks(self.errors)

    def spreads(self, ignoring: int = 1) -> Floats:
        """The standard deviation that the bulk of the errors suggests, or their tail if that is heavier."""
        known = np.maximum(self.windows, 1)
        ignored = ignoring * np.clip(known // 7 - 1, 0, np.maximum(IGNORED_EPISODES, known // 30))
        peak = self.peaks[:, np.minimum(ignored, self.peaks.shape[1] - 1), np.arange(len(known))]
        tail = peak / np.maximum(-special.ndtri(np.minimum((ignored + 0.7) / known, 0.5)), 1)
        return np.asarray(np.fmax(median(np.abs(self.errors)) / special.ndtri(0.75), tail) * self.staleness)

    def like(self, statistic: int, context: Context | None) -> tuple[int, str]:
        """Which of `Past.alike` a statistic's forecast came from, or -1; and that in words, such as "a Sunday"."""
        base = _BASE_OF[self.method[statistic]]
        if not base or context is None or context.weekday is None:
            return -1, ""
        days = "a weekend day" if context.weekday >= 5 else "a weekday", f"a {_DAYS[context.weekday]}"
        if context.hour is None:
            return base - 2, days[base - 2]
        hour = f"{context.hour:02}:00"
        return base - 1, [hour, f"{hour} on {days[0]}", f"{hour} on {days[1]}"][base - 1]


def episode_peaks(errors: Floats) -> Floats:
    """The largest error of each run of falls and of each run of rises, as [side, rank, statistic]."""
    windows, statistics = errors.shape
    if not windows:
        return np.zeros((2, 1, statistics))
    # A window without a value neither ends a run nor starts one.
    last_known = np.maximum.accumulate(np.where(np.isnan(errors), 0, np.arange(windows)[:, None]), axis=0)
    lines = np.nan_to_num(np.take_along_axis(errors, last_known, axis=0)).T.ravel()
    signs = np.sign(lines)
    is_start = np.append(True, signs[1:] != signs[:-1])
    is_start[::windows] = True
    starts, peaks = np.flatnonzero(is_start), np.zeros(len(lines), lines.dtype)
    peaks[starts] = np.maximum.reduceat(np.abs(lines), starts) * signs[starts]
    ordered = np.sort(peaks.reshape(statistics, windows), axis=1).T
    return np.maximum(np.stack([-ordered, ordered[::-1]]), 0)


def recurred(peaks: Floats, times: int) -> Floats:
    """How large an error is ordinary, given that its like must have come so many `times`."""
    return MARGIN * peaks[:, times - 1] if peaks.shape[1] >= times else np.zeros_like(peaks[:, 0])


def monthly_effect(past: Past, span: Span) -> Floats:
    """How far this day of the month has lain from its forecast in each of the last two or three months.

    Only what the same day of the week before did not share counts, or a lasting fault would pass for a monthly one.
    """
    hour, _, day = _fields(span.context)
    starts = np.array([other.start for other in past.spans], np.int64)
    same = np.flatnonzero((past.calendar[:, 2] == day) & (past.calendar[:, 0] == hour) & (starts != span.start))[-3:]
    if day < 0 or len(same) < 2:
        return np.zeros(past.values.shape[1])
    week_before = np.nan_to_num(past.gaps[np.searchsorted(starts, starts[same] - 7 * DAY)])
    is_known = (starts[same] - 7 * DAY >= starts[0])[:, None]
    effects = np.nan_to_num(np.concatenate([past.gaps[same], past.gaps[same] - week_before * is_known]))
    return np.asarray(np.maximum(effects.min(axis=0), 0) + np.minimum(effects.max(axis=0), 0))


def neighbouring_hours(past: Past, context: Context | None, choice: Choice) -> Floats:
    """How far the hour before and the hour after usually lie from this one, for the statistics that follow the hour.

    Where times do not follow the local clocks, a change of the clocks moves each day's pattern by an hour.
    """
    if context is None or context.hour is None or past.spans[-1].end - past.spans[-1].start > DAY // 24:
        return np.zeros((0, len(choice.method)))
    before, now, after = (
        median(latest(past.values[past.alike(replace(context, hour=(context.hour + step) % 24))[1]], ALIKE))
        for step in (-1, 0, 1)
    )
    return np.asarray(np.nan_to_num([before - now, after - now]) * (np.take(_BASE_OF, choice.method) > 0))


def latest(values: Array, count: int) -> Array:
    """Each statistic's last `count` values that are known."""
    tail = values[-count:]
    if len(values) > count and len(gappy := np.flatnonzero(np.isnan(tail.sum(axis=0)))):
        tail, some = tail.copy(), values[:, gappy]
        tail[:, gappy] = some[np.argsort(_known(some), axis=0, kind="stable")[-count:], np.arange(len(gappy))]
    return tail


def median(values: Array) -> Array:
    """Of each statistic's known values."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    ordered = np.sort(values, axis=0)  # NaN comes last. `np.nanmedian` is far slower.
    known, each = _known(values).sum(axis=0), np.arange(values.shape[1])
    return np.asarray((ordered[(known - 1) // 2, each] + ordered[known // 2, each]) / 2)


def _median_or(fallback: Floats, values: Floats) -> Floats:
    """One value is no pattern."""
    return np.where(_known(values).sum(axis=0) >= 2, median(values), fallback)


def _known(values: Array) -> Flags:
    return ~np.isnan(values)
