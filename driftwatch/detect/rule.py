"""The one rule. A statistic has drifted if it is beyond sampling noise, beyond its past errors, and large enough.

Arrays have a value for each statistic. Pairs of arrays are for a fall and for a rise.
"""

import copy
import functools
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from driftwatch.arrays import Array, Flags, Floats, Ints
from driftwatch.checks.base import DOWN, FEWEST_WINDOWS, Statistic
from driftwatch.checks.histograms import root
from driftwatch.errors import OptionError
from driftwatch.options import FitOptions, MonitorOptions
from driftwatch.results import StatisticName
from driftwatch.sources.headings import Finder

SHARE_FLOOR, COUNT_FLOOR = 0.01, 10
"""Added before the logarithm is taken, since tiny shares and counts vary most."""
LEAST_ODDS, LEAST_SHARE = 1.5, 2
"""Where windows vary, a share must change its odds by the one factor, and by the other times `min_effect`."""
CLEAR = 1.35
"""A broken statistic lies so many times as far out as its past allows."""
VAST = 2
"""A level has changed vastly once it has by so many times its gross size."""
CLUMPED_ROWS, CLUMPED_VALUES = 150, 4
"""However clumped its rows are, a window is worth so many independent rows, and so many values."""
SPECIAL_EFFECT = 0.7
"""On a holiday, what the data says must change by this much."""
HIGHEST_SCORE = 1000

_EFFECT_OF_SIZE = {"share": 2**0.5, "level": 0.35, "count": 1.0, "mmd": 1.0}
"""A change of size 1 as an MMD, which is the unit of `min_effect` and of tolerances."""
_SIDES = np.array([[-1.0], [1.0]])
_HALVINGS, _SMALLEST_GAP, _WIDEST_GAP = 12, 2.0**-16, 2.0**6


@dataclass(frozen=True, eq=False)
class Forecast:
    """What the past says of one window. All but `mean` is on each statistic's scale."""

    centres: Floats
    """The forecast, then the others that would be as ordinary. The nearest counts."""
    spreads: Floats
    precedents: Floats
    """Errors of this size are ordinary, as they have recurred."""
    episodes: Floats
    """Errors of this size have come and gone several times."""
    dismissed: Floats
    """The same for those that a user has dismissed."""
    windows: Ints
    """How many past errors the spreads rest on."""
    typical: Floats
    """The rows behind a usual value."""
    mean: Floats
    """The value over all past rows, which is what independent rows would repeat."""
    rows: Floats
    """How many those are."""
    unfinished: Floats | float = 0
    """How far windows of this age lie from what they become. The last of the `centres` is then theirs."""
    new_rows: Floats | float = 1
    """The share of the rows that a change must lie in, since the others have passed before."""


class Rule:
    """The declarations of some statistics as arrays, and the options that judge them."""

    def __init__(self, statistics: Sequence[Statistic], columns: Sequence[str], options: FitOptions) -> None:
        self.statistics, self.options, self._columns = statistics, options, columns
        kinds = self._each("kind", str)
        self.is_share, self.is_count, self.is_level, self.is_mmd = (
            kinds == kind for kind in ("share", "count", "level", "mmd")
        )
        self.direction, self.least, self.gross, self.odds, self.centre, self.scale = (
            self._each(name, float) for name in ("direction", "least", "gross", "odds", "centre", "scale")
        )
        self.corruption, self.constraint, self.form, self.needs_past, self.relative, self.traffic = (
            self._each(name, bool) for name in ("corruption", "constraint", "form", "needs_past", "relative", "traffic")
        )
        self.of_bulk, self.of_values = self._each("of_bulk", bool), self._each("of_values", bool)
        self.width, self.late = self._each("width", float), self._each("late", bool)
        self.ids = np.array([_identity(statistic) for statistic in statistics], np.int64)
        self._places = {identity: place for place, identity in enumerate(self.ids.tolist())}
        self.effect_of_size = np.array([_EFFECT_OF_SIZE[statistic.kind] for statistic in statistics])
        self.skipped = np.isin(self._each("check", str), options.skip_checks)
        self._by_subject = self._index_subjects()
        self.tolerance = self._tolerances()

        weights = np.maximum(self._each("weight", float), 1e-3)
        self.shares = weights / weights.sum()
        """Of alpha. They add up to 1, so alpha holds for all statistics together."""
        self.bar = -np.log(options.alpha * self.shares)
        """The -log p from which a statistic is beyond sampling noise."""
        budget = options.alarm_budget if isinstance(options, MonitorOptions) else MonitorOptions().alarm_budget
        self.alarm_bar = -np.log(self.shares / (2 * budget))
        """Half of the alarm budget goes to single broken windows, and half to shifts that last."""

    @functools.cached_property
    def names(self) -> tuple[StatisticName, ...]:
        return tuple(
            StatisticName(
                next(iter(s.columns), None), s.segment, str(s.name), getattr(s.name, "redacted", s.name), s.kind
            )
            for s in self.statistics
        )

    @functools.cached_property
    def of_column(self) -> dict[str, Ints]:
        """For each column, the statistics of it alone, in all rows."""
        is_own = np.array([len(s.columns) == 1 and s.segment is None for s in self.statistics])
        each = ((name, np.array(self._by_subject[name])) for name in self._columns)
        return {name: places[is_own[places]] for name, places in each}

    def about(self, subjects: Iterable[str]) -> Flags:
        """The statistics that concern any of some columns, or checks of the table."""
        found = np.zeros(len(self.statistics), np.bool_)
        for subject in subjects:
            found[self._by_subject.get(subject, [])] = True
        return found

    def with_bar(self, bar: Floats) -> "Rule":
        """The same, but with another -log p for what is beyond sampling noise."""
        other = copy.copy(self)
        other.bar = bar
        return other

    def among(self, chosen: Flags) -> list[Statistic]:
        return [self.statistics[place] for place in np.flatnonzero(chosen).tolist()]

    def places_of(self, ids: Iterable[int]) -> list[int]:
        return [self._places[identity] for identity in ids if identity in self._places]

    def link(self, values: Floats) -> Floats:
        """Values on the scale on which their errors are compared: log odds, log counts, or asinh."""
        with np.errstate(all="ignore"):
            odds = (values + SHARE_FLOOR) / (1 - values + SHARE_FLOOR)
            logs = np.log(np.where(self.is_share, odds, values + COUNT_FLOOR))
            levels = np.arcsinh(np.clip((values - self.centre) / self.scale, -1e30, 1e30))
        return np.where(self.is_mmd, values, np.where(self.is_level, levels, logs))

    def unlink(self, linked: Floats) -> Floats:
        with np.errstate(all="ignore"):
            powers = np.exp(np.minimum(linked, 70))
            shares = np.clip((powers * (1 + SHARE_FLOOR) - SHARE_FLOOR) / (1 + powers), 0, 1).round(12)
            others = np.maximum(np.where(self.is_count, (powers - COUNT_FLOOR).round(6), linked), 0)
            levels = self.centre + self.scale * np.sinh(np.clip(linked, -70, 70))
        return np.where(self.is_share, shares, np.where(self.is_level, levels, others))

    def effect(self, sizes: Floats) -> Floats:
        """The sizes of changes as MMDs, which cannot exceed √2."""
        return np.asarray(np.minimum(sizes * self.effect_of_size, 2**0.5))

    def error_weight(self, rows: Floats, expected: Floats, typical: Floats) -> Floats:
        """A small window is allowed more error than a typical one, but a large one no less."""
        size = np.where(self.is_count, expected + COUNT_FLOOR, rows)
        return np.asarray(np.sqrt(np.fmin(np.maximum(size, 1) / np.maximum(typical, 1), 1)))

    def _each(self, field: str, kind: type) -> Array:
        return np.array([getattr(statistic, field) for statistic in self.statistics], kind)

    def _index_subjects(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, statistic in enumerate(self.statistics):
            for subject in {statistic.subject, *(self._columns if statistic.of_rows else statistic.columns)}:
                found.setdefault(subject, []).append(index)
        return found

    def _tolerances(self) -> Floats:
        """For each statistic, the highest tolerance of its columns, or NaN."""
        finder, tolerances = Finder(self._columns), np.full(len(self.statistics), np.nan)
        is_shared = np.array([statistic.of_rows or len(statistic.columns) > 1 for statistic in self.statistics])
        for name, tolerance in self.options.tolerance:
            if not (found := finder.find(name)) and name not in self.options.ignore:
                raise OptionError(f"--tolerance names {name!r}, but the reference has no such column")
            own = self.about([self._columns[i] for i in found])
            if tolerance < self.options.min_effect:  # Other columns can drift in the same pair or row.
                own &= ~is_shared
            tolerances[own] = np.fmax(tolerances[own], tolerance)
        return tolerances


def _identity(statistic: Statistic) -> int:
    """What stored windows know a statistic by."""
    key = repr((statistic.check, str(statistic.name), statistic.columns, statistic.segment))
    return int.from_bytes(hashlib.blake2b(key.encode(errors="backslashreplace"), digest_size=6).digest())


class Scores:
    """The rule applied to one window's statistics. Each condition is a ratio, and the `score` is the least of them.

    With a `design_effect`, that many rows are worth one independent row, and past errors apply. Without, rows are
    independent, and past errors apply only to the statistics that have no other yardstick.
    """

    def __init__(
        self, rule: Rule, measured: Floats, forecast: Forecast, design_effect: Floats | None, is_special: bool = False
    ) -> None:
        self.rule, self.forecast, self.is_special = rule, forecast, is_special
        self.design_effect, self.is_independent = design_effect, design_effect is None
        self.value, self.rows, self._stderr, self._own_neg_log_p = measured.T
        self.linked = rule.link(self.value)
        # A fault of form that no past row had is telling even if it is small, or in one clump.
        self._is_novel = rule.form & (forecast.mean == 0)
        self._worth = self._worth_of_a_row()
        with np.errstate(all="ignore"):
            self._choose_yardsticks()
            self._find_gaps()
            self._apply_conditions()
            self._tell_broken_from_shifted()

    def _worth_of_a_row(self) -> Floats:
        """In independent rows."""
        fewest = np.where(self.rule.of_values & ~self._is_novel, CLUMPED_VALUES, CLUMPED_ROWS)
        least = 1 if self.design_effect is None else 1 / self.design_effect
        return np.asarray(np.clip(fewest / np.maximum(self.rows, 1), least, 1))

    def _choose_yardsticks(self) -> None:
        """Which statistics are judged `by_past` errors, and which can be judged at all."""
        rule, forecast = self.rule, self.forecast
        has_past = (forecast.windows >= FEWEST_WINDOWS) & ~np.isnan(forecast.centres[0])
        by_noise = ~rule.needs_past & ~np.isnan(forecast.mean)
        if self.is_independent:
            self.by_past = has_past & (rule.needs_past | rule.is_level | rule.is_count | (forecast.unfinished != 0))
            self._must_be_gross = ~has_past & rule.is_count
        else:
            self.by_past, self._must_be_gross = has_past, ~has_past
            # The reference's own rows say too little of how values will go together.
            by_noise &= rule.form | ~(rule.relative & rule.of_values)
        self.is_judged = ~np.isnan(self.value) & (self.by_past | by_noise)

    def _find_gaps(self) -> None:
        """How far each value lies from the nearest forecast, and how far it may."""
        rule, forecast = self.rule, self.forecast
        nearest = np.argmin(np.nan_to_num(np.abs(forecast.centres - self.linked), nan=np.inf), axis=0)
        centre = forecast.centres[nearest, np.arange(len(nearest))]
        self.centre = np.where(self.by_past, centre, rule.link(forecast.mean))
        self.expected = np.where(self.by_past, rule.unlink(centre), forecast.mean)
        self.gap = self.linked - self.centre
        self.weight = rule.error_weight(self.rows, self.expected, forecast.typical)
        self.reach = self._reach_of_past()
        looks_young = self.by_past & (nearest == len(forecast.centres) - 1)
        self.is_unfinished = looks_young & (np.abs(forecast.unfinished) > self.reach.min(axis=0) / 2)

    def _apply_conditions(self) -> None:
        rule = self.rule
        self.neg_log_p = np.where(self.is_judged, self._beyond_noise(self.value), 0)
        self.unusual = np.abs(self.gap) / np.where(self.gap > 0, self.reach[1], self.reach[0])
        self.size, large = self._size(self.value, self.gap)
        self.effect = np.where(self.is_judged, rule.effect(self.size), 0)

        counts = self.is_judged & ~rule.skipped & (self.gap * rule.direction >= 0) & (self.gap != 0)
        least = np.fmin.reduce([self.neg_log_p / rule.bar, self.unusual, large], initial=HIGHEST_SCORE)
        self.score = np.where(counts, least, 0)
        self.is_large = counts & (large > 1)

    def _tell_broken_from_shifted(self) -> None:
        rule, forecast = self.rule, self.forecast
        is_gross = (self.score > 1) & (self.size >= rule.gross * forecast.new_rows)
        is_clear = (self.unusual > CLEAR) & (self.neg_log_p > rule.alarm_bar)
        # Surges and lulls of traffic that keep coming and going are only shifts.
        recurred = np.where(self.gap > 0, forecast.episodes[1], forecast.episodes[0])
        is_new = ~rule.traffic | (np.abs(self.gap) * self.weight > recurred)
        self.broken = is_gross & is_clear & is_new
        self.doubtful = is_gross & (rule.form | (rule.is_level & (self.size >= VAST * rule.gross)))
        """These are not learned, even if they are not clear enough to page at once."""

    def band_of(self, index: int) -> tuple[float, float]:
        """One statistic's `band`. Where its past alone decides that, no search is needed."""
        near, far = self._bracket
        band = self._band_within(near, far) if (near == far)[:, index].all() else self.band
        low, high = band[:, index].tolist()
        return low, high

    @functools.cached_property
    def band(self) -> Floats:
        """The lowest and the highest value that would be no drift. It is open on a side that does not count.

        Each condition only grows with the gap, so the least gap that meets all three is found by halving.
        """
        near, far = self._bracket
        for _ in range(_HALVINGS):
            middle = np.clip(np.sqrt(np.maximum(near, _SMALLEST_GAP) * far), near, far)
            is_beyond = self._would_drift(middle)
            near, far = np.where(is_beyond, near, middle), np.where(is_beyond, middle, far)
        return self._band_within(near, far)

    @functools.cached_property
    def _bracket(self) -> tuple[Floats, Floats]:
        """The gaps between which the band ends."""
        near = np.minimum(self.reach, _WIDEST_GAP)
        return near, np.where(self._would_drift(near), near, _WIDEST_GAP)

    def _would_drift(self, gaps: Floats) -> Flags:
        values = self.rule.unlink(self.centre + _SIDES * gaps)
        with np.errstate(all="ignore"):
            is_large = self._size(values, _SIDES * gaps)[1] > 1
            return np.asarray(is_large & (self._beyond_noise(values) > self.rule.bar))

    def _band_within(self, near: Floats, far: Floats) -> Floats:
        rule = self.rule
        # The last step is too coarse for a value that lies within it.
        own = np.where(np.sign(self.gap) == _SIDES, np.abs(self.gap), np.nan)
        gaps = np.where(self.score > 1, np.fmin(near, own * (1 - 1e-6)), np.fmax(near, own * (1 + 1e-6)))
        is_open = (far == _WIDEST_GAP) | (rule.direction == -_SIDES)
        ends = rule.unlink(self.centre + _SIDES * np.where(is_open, np.inf, gaps))
        is_bounded = rule.is_share | (~rule.is_level & (_SIDES < 0))
        ends = np.where(is_open & ~is_bounded, _SIDES * np.inf, ends)
        return np.where(self.is_judged & ~rule.skipped, ends, np.nan)

    def _reach_of_past(self) -> Floats:
        """How far past errors allow a value to lie from its forecast."""
        forecast, freedom = self.forecast, np.maximum(self.forecast.windows, FEWEST_WINDOWS)
        normal = special.ndtri_exp(-self.rule.bar - np.log(2))
        student = np.sqrt(freedom * np.expm1(np.square(normal) / (freedom - 0.5)))
        usual = student * forecast.spreads
        # The allowance for heavy tails must not hide a vast change of level.
        most = np.where(self.rule.is_level, np.maximum(usual, VAST * self.rule.gross), np.inf)
        ordinary = np.fmax(np.minimum(self.rule.width * usual, most), forecast.precedents)
        reach = np.fmax(np.where(self.by_past, ordinary, 0), forecast.dismissed) / self.weight
        return np.asarray(np.abs(reach))  # A gap is divided by it, so a zero must not be negative.

    def _beyond_noise(self, values: Floats) -> Floats:
        """-log of the chance that independent rows lie so far from the expected value."""
        rule, expected, past_rows = self.rule, self.expected, np.maximum(self.forecast.rows, 1)
        # A median of rare events is too low, by up to one of them in a window.
        rare = np.where(self.by_past & (expected > 0), 0.5 / self.forecast.typical, 0)
        expected_share = np.where(values > expected, np.minimum(expected + rare, values), expected)
        z = share_z(values, self.rows * self._worth, expected_share, past_rows * self._worth)

        # A count is no noisier than Poisson's, and may have been far steadier.
        poisson = np.sqrt(expected + 1) / (expected + COUNT_FLOOR)
        steadier = np.clip(self.forecast.spreads.max(axis=0) / self.weight / poisson, 0.1, 1)
        z = np.where(rule.is_count, 2 * np.abs(np.sqrt(values + 3 / 8) - np.sqrt(expected + 3 / 8)) / steadier, z)

        stderr = self._stderr * np.sqrt((1 + self.rows / past_rows) / np.where(rule.needs_past, 1, self._worth)) + 1e-9
        z = np.where(rule.is_level, np.abs(rule.link(values) - self.centre) / stderr, z)
        neg_log_p = -np.log(2) - special.log_ndtr(-z)

        # An MMD comes with its own test, whose tail is close to exponential in the square.
        further = (np.square(values) - np.square(self.value)) / (self._stderr + 1e-12)
        neg_log_p = np.where(rule.is_mmd, (self._own_neg_log_p + further) * self._worth, neg_log_p)
        return np.where(rule.constraint & (expected == 0) & (values > 0), np.inf, neg_log_p)

    def _size(self, values: Floats, gap: Floats) -> tuple[Floats, Floats]:
        """The size of each change, and its ratio to the least that counts."""
        rule, expected = self.rule, self.expected
        size = np.where(rule.is_share, np.abs(values - expected), np.abs(gap))
        size = np.where(rule.is_count, np.abs(values - expected) / np.maximum(np.maximum(values, expected), 1), size)
        size = np.where(rule.is_mmd, root(np.square(values) - np.square(expected)), size)
        log_odds = np.abs(special.logit(values) - special.logit(expected))
        log_odds = np.where(rule.direction == DOWN, np.abs(np.log(values / expected)), log_odds)

        # A column's own tolerance knows no exemptions.
        has_tolerance = ~np.isnan(rule.tolerance)
        large = rule.effect(size) / np.where(has_tolerance, rule.tolerance, rule.options.min_effect)
        wanders = rule.is_share & self.by_past & ~self._is_novel & ~has_tolerance
        large = np.where(wanders, size / (LEAST_SHARE * rule.options.min_effect), large)
        is_worse = np.where(rule.direction == DOWN, gap < 0, gap > 0)
        large = np.where(rule.corruption & is_worse & ~has_tolerance, np.fmax(large, log_odds / np.log(2)), large)

        least_odds = np.maximum(rule.odds, np.where(self.by_past, LEAST_ODDS, 1))
        large = np.where(rule.is_share, np.fmin(large, log_odds / np.log(least_odds)), large)
        return size, np.where(size > 0, np.fmin(large, size / self._least_size), 0)

    @functools.cached_property
    def _least_size(self) -> Floats:
        rule = self.rule
        least = np.maximum(rule.least, np.where(self._must_be_gross, np.minimum(rule.gross, SPECIAL_EFFECT), 0))
        if self.is_special:
            least = np.maximum(least, np.where(rule.form, rule.gross, SPECIAL_EFFECT / rule.effect_of_size))
        return np.asarray(least)


def share_z(now: Floats, n: Floats, before: Floats, m: Floats) -> Floats:
    """The root of the G statistic of two shares of `n` and of `m` rows, with Yates's correction for continuity."""
    pooled = (now * n + before * m) / (n + m)
    excess = n * (now - pooled)
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    deviance = sum(
        2 * rows * (special.rel_entr(share, pooled) + special.rel_entr(1 - share, 1 - pooled))
        for rows, share in ((n, pooled + excess / n), (m, pooled - excess / m))
    )
    return root(np.asarray(deviance))
