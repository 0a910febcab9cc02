"""The detector: it measures a window with the suite, forecasts it from the history, and judges it by the rule."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import FEWEST_WINDOWS, Basis, Observation
from driftwatch.detect import forecast as forecasting
from driftwatch.detect.forecast import Choice, Past
from driftwatch.detect.history import History, Horizon, Row, Tables
from driftwatch.detect.pooling import Pooler, Pools, design_effects, pooled_sample
from driftwatch.detect.reference import Reference
from driftwatch.detect.rule import Forecast, Rule, Scores, share_z
from driftwatch.detect.suite import Suite, part_of
from driftwatch.encode.spans import Span
from driftwatch.options import FitOptions
from driftwatch.results import NullName

AFTER_A_STEP = 1 / 3
"""Of a step's size: the error that is ordinary until the new level has shown how it varies."""
_FAILURE_LEVEL = 0.002
"""The chance that independent rows are taken to vary from window to window."""


@dataclass(frozen=True, eq=False)
class Memory:
    """All that a detector has learned beyond its reference."""

    history: History
    null: NullName = "sampling"
    pooled_until: int = -1
    """The last window that has been pooled. Pooling costs more than judging, so it is done every few windows."""
    relearned: Reference | None = None
    """The rows from which the features were last learned, once those are no longer the reference's."""
    regrowing: Mapping[str, int] = field(default_factory=dict)
    """The subjects that learn from the stream although the reference is fixed, each up to some window."""


@dataclass(frozen=True, eq=False)
class Outlook:
    """A `forecast`, and how it came about."""

    forecast: Forecast
    candidates: Floats
    choice: Choice
    past: Past


class Detector:
    """It judges by whichever `memory` it was last given. With `rolling`, that many windows make the usual level."""

    def __init__(self, reference: Reference, options: FitOptions, rolling: int | None, memory: Memory) -> None:
        self.reference, self.options, self.rolling = reference, options, rolling
        self.horizon = Horizon.of(options, rolling, len(reference.windows))
        self.muted: frozenset[str] = frozenset()
        """Columns that are measured but find no drift. Nor do whole rows then, which they are part of."""
        self.memory = memory
        self._pools: Pools | None = None
        self._learn_features()

    def remember(self, memory: Memory) -> None:
        before, self.memory = self.memory, memory
        if memory.relearned is not before.relearned:
            self._learn_features()
        self._forget_forecasts()
        vars(self).pop("tables", None)

    def pool(self, history: History | None = None) -> None:
        """Measure against the windows that the memory has pooled, or else against those of another `history`."""
        if history is None:
            history, until = self.memory.history, self.memory.pooled_until
            history = replace(history, windows=tuple(window for window in history.windows if window.number <= until))
        pools = Pools.of(history, self.layout.names, self.horizon.level)
        if pools != self._pools:
            fitted = None if self.memory.relearned else (self.reference.filled_numbers, self.reference.whole)
            self._pools, self.basis = pools, self._pooler.basis(history, pools, fitted)
            self.suite.follow(self.basis)
            self._forget_forecasts()
            for name in "of_basis", "design_effect":
                vars(self).pop(name, None)

    def score_by(self, forecast: Forecast, measured: Floats, span: Span) -> Scores:
        design_effect = self.design_effect if self.memory.null == "windows" else None
        return Scores(self.rule, measured, forecast, design_effect, span.is_special)

    def outlook(self, span: Span, number: int) -> Outlook:
        if (span, number) not in self._outlooks:
            past = self.tables.past
            candidates = forecasting.candidates(past, span.context, number)
            choice, common = self._chosen(available=~np.isnan(candidates))
            windows = np.where(past.has_seen(span.context) | ~self.rule.needs_past, choice.windows, 0)
            forecast = replace(common, centres=self.centres(span, candidates, choice), windows=windows)
            self._outlooks[span, number] = Outlook(forecast, candidates, choice, past)
        return self._outlooks[span, number]

    def centres(self, span: Span, candidates: Floats, choice: Choice) -> Floats:
        """The chosen forecast, the same with its day of the month's effect, and any others that are as ordinary."""
        past = self.tables.past
        centre = candidates[choice.method, np.arange(len(choice.method))]
        offsets = [np.zeros(len(centre)), forecasting.monthly_effect(past, span), self.tables.way_back]
        # A recent level may itself have been the fault, so a return to the usual one is none.
        offsets.append(np.where(self.rule.is_level, forecasting.usual(candidates) - centre, 0))
        if "timezone" not in self.options.model_fields_set:
            offsets += list(forecasting.neighbouring_hours(past, span.context, choice))
        return np.asarray(centre + offsets)

    def recurred_breaks(self, among: Flags) -> Floats:
        """The size of the errors that have kept coming and going `among` some past windows and statistics."""
        peaks = forecasting.episode_peaks(np.where(among, self.tables.past.gaps * self.tables.past.weights, 0))
        return forecasting.recurred(peaks, forecasting.RECURRED_BREAK)

    def typical_rows(self) -> Floats:
        """The mean size of the window that a row lies in, so that many thin nights count for little."""
        tables = self.tables
        sizes = np.where(self.rule.is_count, np.exp(np.minimum(tables.past.values, 70)), tables.rows)
        sizes = np.where(tables.learned, sizes, 0)
        return np.asarray(np.square(sizes).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1))

    def _chosen(self, available: Flags) -> tuple[Choice, Forecast]:
        """Both cost as much as the history is long, so the windows that are judged by one history share them."""
        if (key := available.tobytes()) not in self._choices:
            choice = Choice.of(self.tables.past, self.follows, available)
            self._choices[key] = choice, self._forecast_without_centres(choice)
        return self._choices[key]

    def _forecast_without_centres(self, choice: Choice) -> Forecast:
        tables, past = self.tables, self.tables.past
        episodes = self.recurred_breaks(among=~tables.learned)
        recurred = np.maximum(forecasting.recurred(choice.peaks, forecasting.RECURRED_SHIFT), episodes)
        recurred = np.where(self.rule.form, forecasting.recurred(choice.peaks, forecasting.RECURRED_BREAK), recurred)
        dismissed = np.zeros_like(recurred)
        if tables.dismissed.any():
            errors = np.where(tables.dismissed, past.gaps * past.weights, 0)
            dismissed = forecasting.recurred(forecasting.episode_peaks(errors), 1)
        mean, total = self._mean_of_past()
        return Forecast(
            centres=np.empty((0, len(mean))),
            spreads=choice.spreads(),
            precedents=np.maximum(recurred, AFTER_A_STEP * tables.step_sizes),
            episodes=episodes,
            dismissed=dismissed,
            windows=choice.windows,
            typical=self.typical_rows(),
            mean=mean,
            rows=total,
        )

    def row(self, scores: Scores, outlook: Outlook) -> Row:
        """What is stored of a judged window."""
        centres, linked = outlook.forecast.centres, scores.linked
        if scores.is_special:
            linked = np.full_like(linked, np.nan)
        # An error that the day of the month explains must not widen the band of all other days.
        monthly = np.where(np.abs(linked - centres[1]) < np.abs(linked - centres[0]), centres[1] - centres[0], 0)
        gap = linked - np.where(np.isnan(centres[0]), scores.centre, centres[0])
        numbers = np.array([scores.value, scores.rows, scores.neg_log_p, linked, scores.weight, gap, scores.score])
        return Row(self.rule.ids, numbers, (linked - monthly - outlook.candidates).astype(np.float32))

    @property
    def pools(self) -> Pools:
        assert self._pools
        return self._pools

    @functools.cached_property
    def tables(self) -> Tables:
        return Tables(self.memory.history, self.rule, self.horizon.level)

    @property
    def follows(self) -> Flags:
        """The statistics that learn from the stream."""
        return self.rule.traffic | self.rule.about(self.memory.regrowing) | bool(self.rolling)

    def choose_null(self) -> NullName:
        """Past errors cost power, so `auto` applies them only once the windows differ more than independent rows do."""
        if self.options.null != "auto":
            return self.options.null
        has_past = sum(window.is_filled for window in self.memory.history.windows) >= FEWEST_WINDOWS
        return "windows" if self.memory.null == "windows" or (has_past and self.windows_vary()) else "sampling"

    def windows_vary(self) -> bool:
        tables, rule = self.tables, self.rule
        tested = tables.learned & tables.current & (rule.is_share | rule.is_mmd) & ~rule.needs_past
        mean, total = self._mean_of_past()
        with np.errstate(all="ignore"):
            z = share_z(rule.unlink(tables.past.values), tables.rows, mean, total)
        neg_log_p = np.where(rule.is_mmd, tables.neg_log_p, -np.log(2) - special.log_ndtr(-z))
        # Fisher's method: it notices a few outliers as well as many slightly odd windows.
        chances = special.gammaincc(np.maximum(tested.sum(axis=0), 1), np.where(tested, neg_log_p, 0).sum(axis=0))
        return bool((chances < _FAILURE_LEVEL * rule.shares).any())

    def values_before(self, name: str, segment: str | None = None, alike: Flags | None = None) -> pa.Array:
        return self.rows_before(name, segment, alike).values(name)

    def rows_before(self, name: str, segment: str | None = None, alike: Flags | None = None) -> Observation:
        """Normal rows of a column. They may be narrowed to some of the history's windows."""
        numbers = self.pools.columns[name]
        wanted = set(numbers if alike is None else self.tables.past.numbers[alike].tolist())
        windows = [w for w, number in zip(self.basis.windows[name], numbers, strict=True) if number in wanted]
        if not windows or (len(windows) == len(numbers) and numbers == self.pools.rows):
            return part_of(self.basis.whole, segment)
        parts = [part_of(window, segment).summary for window in windows]
        return Observation(parts[0].with_sample(pooled_sample(parts, self.options.seed)), self.layout)

    @property
    def window_rows(self) -> float:
        """The size of a typical window."""
        if self.options.window.unit == "rows":
            return self.options.window.size
        windows = max(self.basis.windows.values(), key=len)
        return float(np.median([window.summary.rows for window in windows]))

    def _learn_features(self) -> None:
        source = self.memory.relearned or self.reference
        self.layout = source.layout
        fitted = self.reference.whole if self.memory.relearned else None
        whole = Observation(source.whole, self.layout)
        self.suite = Suite(Basis(self.options, whole, is_thin=self.reference.is_thin, fitted=fitted))
        self.rule = Rule(self.suite.statistics, self.layout.names, self.options)
        self._pooler = Pooler(self.layout, self.options)
        self._pools = None
        self._forget_forecasts()

    def _forget_forecasts(self) -> None:
        self._outlooks: dict[tuple[Span, int], Outlook] = {}
        self._choices: dict[bytes, tuple[Choice, Forecast]] = {}

    def _mean_of_past(self) -> tuple[Floats, Floats]:
        """Each statistic's value over all past rows, and their number. Without enough windows, it is the basis' own."""
        tables, rule = self.tables, self.rule
        counted = tables.learned & tables.current
        rows = np.where(counted, tables.rows, 0)
        total = rows.sum(axis=0)
        sums = np.where(counted, rule.unlink(tables.past.values) * rows, 0).sum(axis=0)
        mean = np.where(rule.is_mmd, 0, sums / np.maximum(total, 1e-9))
        is_short = ~rule.needs_past & ~rule.is_mmd & (counted.sum(axis=0) < FEWEST_WINDOWS)
        if is_short.any():
            mean, total = np.where(is_short, self.of_basis[:, :2].T, [mean, total])
        return mean, total

    @functools.cached_property
    def of_basis(self) -> Floats:
        return self.suite.measure_basis()

    @functools.cached_property
    def design_effect(self) -> Floats:
        """Of each statistic: that of its columns if it is of their values, and else that of the typical column."""
        effects = design_effects(max(self.basis.windows.values(), key=len))
        typical = float(np.median([*effects.values()] or 1))
        each = (
            max(effects.get(name, typical) for name in s.columns) if s.of_values else typical
            for s in self.rule.statistics
        )
        return np.fromiter(each, np.float64)
