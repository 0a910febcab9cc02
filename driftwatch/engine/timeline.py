"""Where the two sides of a comparison lie in time, which tells whether they are two periods or the same one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import batch_of
from driftwatch.arrow.times import as_times
from driftwatch.detect.history import FEWEST_POOLED
from driftwatch.detect.reference import Reference, most_windows, windows_to_keep
from driftwatch.encode.buffers import column, take
from driftwatch.encode.layout import Layout
from driftwatch.encode.sample import window_capacity
from driftwatch.encode.windows import DAY, HOUR, NO_TIME, Windowing, event_times
from driftwatch.engine.census import Extent, row_counts, total
from driftwatch.engine.fit import count_windows
from driftwatch.engine.guesses import TimeGuesser, date_keys, guess_window
from driftwatch.engine.scan import WindowPlan
from driftwatch.engine.side import Side
from driftwatch.errors import DataError
from driftwatch.options import FitOptions
from driftwatch.results import Question

_STRAYS = 0.01
"""So many of the rows at either end of a period may have stray times."""
_THIN = 0.05
"""A window at either end with less than this share of the usual rows holds only strays."""
_ZONE_STEP, _WIDEST_ZONE = HOUR // 4, 14 * HOUR


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each side's rows by window."""

    options: FitOptions
    """With the time column and the window, whether given or guessed."""
    before: dict[int, Extent]
    now: dict[int, Extent]

    @property
    def is_same_period(self) -> bool:
        """Whether most rows of each side lie within the other's time, and the current side has not simply moved on."""
        if self.exact_shift:
            return True
        old_before, old_after = _outside(self.before, self.now)
        new_before, new_after = _outside(self.now, self.before)
        if max(old_before + old_after, new_before + new_after) > 0.5:
            return False
        moved = max(min(old_before, new_after), min(old_after, new_before))  # At both ends, forward or back
        fewest = min(row_counts(side).total() for side in (self.before, self.now))
        return moved <= 2 * _STRAYS + 10 / fewest

    @property
    def exact_shift(self) -> int:
        """By how much the first and the last time have both moved, if that is as by another time zone; or else 0."""
        old, new = (sum(side.values(), Extent()) for side in (self.before, self.now))
        shifts = new.first - old.first, new.last - old.last
        if old.first % _ZONE_STEP == old.last % _ZONE_STEP == 0:  # Such times lie whole hours apart by nature.
            return 0
        is_zone = all(0 < abs(shift) <= _WIDEST_ZONE and shift % _ZONE_STEP == 0 for shift in shifts)
        return shifts[0] if is_zone and abs(shifts[0] - shifts[1]) <= HOUR else 0

    def question(self) -> Question:
        windowing = Windowing(self.options)

        def period(side: Mapping[int, Extent]) -> tuple[str, str]:
            keys = _without_strays(side)
            return windowing.label(side[keys[0]].first), windowing.label(side[keys[-1]].last)

        return Question(
            kind="same_period" if self.is_same_period else "two_periods",
            time_column=self.options.time_column,
            window=str(self.options.window),
            reference=period(self.before),
            current=period(self.now),
        )

    def current_plan(self, side: Side, layout: Layout) -> WindowPlan:
        """The current windows to judge. Those without rows count, unless the reference has long gaps too."""
        keys = _without_strays(self.now)
        usual = _without_strays(self.before)
        if np.diff(usual).max(initial=1) <= 3 and keys[-1] - keys[0] < 10 * len(keys):
            keys = list(range(keys[0], keys[-1] + 1))
        kept = [keys[place] for place in windows_to_keep(len(keys), most_windows(layout))]
        # Unreadable lines have no time, so they are judged in the whole only.
        extents = {key: Extent(self.now[key].rows if key in self.now else 0) for key in kept}
        return WindowPlan(extents, dict.fromkeys(kept, window_capacity(side.sample, len(kept))))


def find_timeline(source: Reference | Side, current: Side, name: str, options: FitOptions) -> Timeline | None:
    """By the time column of this `name`. None if a side has no times in it."""
    if isinstance(source, Reference):
        return _beside_fitted(source, current, options)
    if options.time_column:
        return _count(source, current, options)
    options = _with(options, time_column=name)
    try:
        return _count(source.timed(options), current.timed(options), options)
    except DataError:  # Nobody has said that the column holds times, so it is compared as any other.
        return None


def sampled_times(sample: pa.Table, options: FitOptions) -> Ints:
    """The times that some rows have, in whichever form they were read."""
    name = options.time_column or ""
    times = event_times(batch_of([as_times(column(sample, name), name, options)], [name], len(sample)), name)
    return np.asarray(times[times != NO_TIME])


def _beside_fitted(reference: Reference, current: Side, options: FitOptions) -> Timeline | None:
    windowing, now = Windowing(options), _census(current, options)
    kept = {windowing.key_at(w.span.start): Extent(w.rows, w.span.start, w.span.end - 1) for w in reference.windows}
    if len(kept) >= most_windows(reference.layout):  # It has kept only some, and says nothing of those between them.
        first, last = min(kept), max(kept)
        now = {key: extent for key, extent in now.items() if key in kept or not first < key < last}
    before = {key: extent for key, extent in kept.items() if extent.rows}
    return Timeline(options, before, now) if before and now else None


def time_column_of(side: Reference | Side, layout: Layout, options: FitOptions) -> str | None:
    """As given, or else as guessed among the columns whose values are not tested. A fitted reference needs windows."""
    if isinstance(side, Reference):
        return options.time_column if options.window.unit == "seconds" else None
    if options.time_column:
        return options.time_column
    keys = date_keys(side.folder_keys)
    untested = {encoder.name for encoder in layout.encoders if encoder.kind is None} - set(options.identifiers)
    sample = side.sample.select([name for name in side.sample.column_names if name in untested])
    for key in set(keys).difference(side.sample.column_names, options.ignore):
        sample = sample.append_column(key, side.sampled_key(key))
    if not sample.num_columns:
        return None
    name: str | None = TimeGuesser(take(sample, side.data_order), options, keys).time_column().value
    return name


def _count(reference: Side, current: Side, options: FitOptions) -> Timeline | None:
    """Both sides by window, which is guessed from the reference unless it is given."""
    counting, hours = options, None
    if "window" not in options.model_fields_set:
        # Counting by the hour is slow on years of shuffled rows, and with enough days no hours are needed.
        days = np.unique(sampled_times(reference.sample, options) // DAY)
        hours = 24 if len(days) > FEWEST_POOLED else 1
        counting = _with(options, window=f"{hours}h")
    before, now = _census(reference, counting), _census(current, counting)
    if not before or not now:
        return None
    if hours is None:
        return Timeline(options, before, now)
    starts, rows = np.array(list(before)) * hours, np.array([extent.rows for extent in before.values()])
    options = _with(options, window=guess_window(starts, rows, FEWEST_POOLED, busy_hour=math.inf).value)
    return Timeline(options, _regrouped(before, options), _regrouped(now, options))


def _with(options: FitOptions, **more: str) -> FitOptions:
    return options.parse(options.given() | more)


def _census(side: Side, options: FitOptions) -> dict[int, Extent]:
    return {key: extent for key, extent in count_windows(side, options).items() if extent.rows}


def _regrouped(extents: Mapping[int, Extent], options: FitOptions) -> dict[int, Extent]:
    keys = Windowing(options).keys_at(np.array([extent.first for extent in extents.values()]))
    return total({key: extent} for key, extent in zip(keys.tolist(), extents.values(), strict=True))


def _outside(side: Mapping[int, Extent], other: Mapping[int, Extent]) -> tuple[float, float]:
    """The shares of a side's rows that lie before and after the period of the `other`."""
    keys, rows = np.array(list(side)), np.array([extent.rows for extent in side.values()])
    weights = [extent.rows for extent in other.values()]
    first, last = np.quantile(list(other), [_STRAYS, 1 - _STRAYS], weights=weights, method="inverted_cdf")
    return float(rows[keys < first].sum() / rows.sum()), float(rows[keys > last].sum() / rows.sum())


def _without_strays(side: Mapping[int, Extent]) -> list[int]:
    """A side's windows in their order, from the first to the last that holds more than strays."""
    keys = sorted(side)
    rows = np.array([side[key].rows for key in keys])
    filled = np.flatnonzero(rows >= _THIN * np.quantile(rows, 0.5, weights=rows, method="inverted_cdf"))
    return keys[filled[0] : filled[-1] + 1]
