"""Learning a reference from data, or taking up one that was learned before."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.checks.base import FEWEST_WINDOWS, MIN_ROWS
from driftwatch.detect.archive import is_archive
from driftwatch.detect.reference import Reference, load, most_windows, windows_to_keep
from driftwatch.encode.buffers import column, present
from driftwatch.encode.coverage import Coverage
from driftwatch.encode.layout import Layout
from driftwatch.encode.sample import window_capacity
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import Windowing, require_time_column
from driftwatch.engine.backends import open_backend
from driftwatch.engine.census import Extent, row_counts, rows_by_place, take_census, total
from driftwatch.engine.named_columns import ignored_notes, require_named_columns, unmatched
from driftwatch.engine.scan import Scan, WindowPlan, file_paths, scan
from driftwatch.engine.side import REFERENCE, Side, file_numbers, open_side
from driftwatch.errors import DataError, OptionError
from driftwatch.options import ColumnOptions, FitOptions, LearningOptions, VerdictOptions
from driftwatch.phrases import flag, harmless
from driftwatch.sources.headings import Finder

Options = TypeVar("Options", bound=FitOptions)

BAKED_IN = (
    "numeric",
    "categorical",
    "text",
    "identifiers",
    "key",
    "by",
    "max_segments",
    "reference_filter",
    "timezone",
)
_MOST_UNTIMED_WINDOWS = 128
"""Without a calendar to learn, more would add little."""
_LONGEST_GAP_SECONDS, _MOST_KEYS = 5 * 86_400, 10**6


def prepare(data: Any, options: Options) -> tuple[Reference, Options]:
    """The reference that `data` is or stands for, and the options completed by those that it was fitted with."""
    if (fitted := as_fitted(data)) is not None:
        return adapt(fitted, options)
    require_time_column(options)
    with (
        open_backend(options) as backend,
        open_side(data, REFERENCE, backend, options, options.reference_filter, allow_heads=True) as side,
    ):
        require_rows(side)
        while True:  # A second time only if a head sample lacks a column
            side, layout = learn_layout(side, options)
            plan = plan_windows(side, layout, options)
            found = scan(side, layout, options, windows=plan)
            if has_every_column(side, found.summary.sample):
                return assemble(side, layout, found, plan, options), options
            side = side.with_sample(found.summary.reservoir)


def require_rows(side: Side) -> None:
    if side.rows < MIN_ROWS:
        raise DataError(f"a reference needs at least {MIN_ROWS} rows, but {side.dataset.name} gives {side.rows}")


def as_fitted(data: Any) -> Reference | None:
    if isinstance(data, Reference):
        return data
    return load(data) if is_archive(data) else None


def learn_layout(side: Side, options: FitOptions) -> tuple[Side, Layout]:
    """The features of a side, and that side with the sample that they come from."""
    if side.heads_only:
        try:
            layout = _learn_layout(side, options)
        except DataError:  # What the heads lack may come later.
            side = side.resampled()
        else:
            if (sampled := side.evenly_sampled(layout)) is side:
                return side, layout
            side = sampled
    return side, _learn_layout(side, options)


def _learn_layout(side: Side, options: FitOptions) -> Layout:
    require_named_columns(options, side.dataset.name, side.sample.column_names, side.headings)
    layout = Layout.learn(side.sample, side.rows, options)
    layout.require_tests()
    return layout


def has_every_column(side: Side, whole: pa.Table) -> bool:
    """Whether the sample that features came from had values in each column that has any. If not, one is untested."""
    if not side.heads_only:
        return True
    filled = (name for name in whole.column_names if present(column(whole, name)).any())
    return all(present(column(side.sample, name)).any() for name in filled)


def count_windows(side: Side, options: FitOptions) -> dict[int, Extent]:
    return total(census.windows for census in take_census(list(side.units.values()), options, side.backend))


def plan_windows(side: Side, layout: Layout, options: FitOptions, known: dict[int, Extent] | None = None) -> WindowPlan:
    """Windows of time are counted, unless they are `known`."""
    if options.window.unit == "seconds":
        extents = known or count_windows(side, options)
        if not (rows := row_counts(extents)):
            raise DataError(f"the time column {options.time_column!r} of {side.dataset.name} holds no times")
        keys, most = _with_short_gaps(np.array(sorted(rows)), options.window.size), most_windows(layout)
    else:
        extents = total(rows_by_place(side.split_rows, file_numbers(side.dataset).tolist(), options))
        keys, most = np.array(sorted(extents)), _MOST_UNTIMED_WINDOWS
    kept = keys[windows_to_keep(len(keys), most)].tolist()
    capacities = dict.fromkeys(kept, window_capacity(side.sample, len(kept)))
    return WindowPlan({key: extents.get(key, Extent()) for key in kept}, capacities)


def _with_short_gaps(keys: Ints, seconds: int) -> Ints:
    """Nights and weekends without rows are windows too. A longer gap is a hole in the data, or a stray timestamp."""
    longest = min(max(_LONGEST_GAP_SECONDS // seconds, 5), _MOST_KEYS // len(keys))
    gaps = [np.arange(first, last) for first, last in itertools.pairwise(keys) if 1 < last - first <= longest + 1]
    return np.unique(np.concatenate([keys, *gaps]))


def assemble(side: Side, layout: Layout, found: Scan, plan: WindowPlan | None, options: FitOptions) -> Reference:
    """The reference that a scan has `found`."""
    side = side.with_sample(found.summary.reservoir)
    keys = list(plan.extents) if plan else []
    windows = spanned(keys, found.windows, layout, side.sample, file_paths(side.dataset), options)
    return Reference(settings_of(options), layout, side.summary(found.summary), windows, side.notes)


def spanned(
    keys: Sequence[int],
    found: Mapping[int, Summary],
    layout: Layout,
    sample: pa.Table,
    paths: Sequence[str],
    options: FitOptions,
) -> tuple[Summary, ...]:
    """A reference's windows with their spans. Thin and empty ones count only where windows are of time."""
    windowing = Windowing(options)
    if options.window.unit != "seconds":
        filled = (key for key in keys if key in found and found[key].rows >= MIN_ROWS)
        if options.window.unit == "file":
            return tuple(replace(found[key], span=Span(label=paths[key])) for key in filled)
        return tuple(replace(found[key], span=windowing.span(key)) for key in filled)
    empty, coverage, windows = Summary.empty(layout), Coverage(windowing, sample), []
    for key in keys:
        window, span = found.get(key, empty), windowing.span(key)
        if window.rows and key in (keys[0], keys[-1]):  # The data may begin or end within it.
            times = windowing.times(window.sample)
            first = times.min() if key == keys[0] else None
            last = times.max() if key == keys[-1] else None
            span = coverage.cut(span, len(times), first, last)
        windows.append(replace(window, span=span))
    return tuple(windows)


def adapt(reference: Reference, options: Options) -> tuple[Reference, Options]:
    """Apply new options to a fitted reference, as far as they can be without its data."""
    fitted = FitOptions.parse(reference.settings)
    finder = Finder(reference.layout.names)
    for name in BAKED_IN:
        now, then = getattr(options, name), getattr(fitted, name)
        if isinstance(now, tuple):
            now, then = finder.expand(now), finder.expand(then)
        if name in options.model_fields_set and now != then:
            raise OptionError(f"the reference was fitted with another {flag(name)}. Fit it again with this one")
    given = options.given()
    if options.ignore:
        given["ignore"] = [*fitted.ignore, *options.ignore]
    options = type(options).parse(reference.settings | given)
    require_time_column(options)
    return _with_window(_with_columns(reference, fitted, options), fitted, options), options


def _with_columns(reference: Reference, fitted: FitOptions, options: FitOptions) -> Reference:
    names, finder = reference.layout.names, Finder(reference.layout.names)
    for name in unmatched(options.columns, names):
        if name not in finder.expand(fitted.columns):
            raise DataError(f"--columns names {name!r}, but the reference has no such column")
    # What the fit itself ignored is gone, and its name must not now match a column in another case.
    newly_ignored = sorted(set(finder.expand(options.ignore)) - set(finder.expand(fitted.ignore)))
    notes = reference.notes + ignored_notes(unmatched(newly_ignored, names))
    chosen = finder.find_all(options.columns) if options.columns else set(range(len(names)))
    tested = {names[index] for index in chosen - finder.find_all(newly_ignored)} - {options.time_column, options.label}
    wanted = {name for name in names if name in tested or name == options.by}
    reference = replace(reference.restricted(wanted), settings=settings_of(options), notes=notes)
    reference.layout.require_tests()
    return reference


def _with_window(reference: Reference, fitted: FitOptions, options: FitOptions) -> Reference:
    if options.window == fitted.window:
        windows = (replace(window, span=Windowing(options).located(window.span)) for window in reference.windows)
        return replace(reference, windows=tuple(windows))
    if options.null != "sampling" and "window" in fitted.model_fields_set and len(reference.filled) >= FEWEST_WINDOWS:
        raise OptionError(
            f"the reference was fitted with --window {fitted.window}, so it cannot tell how windows of "
            f"{options.window} vary. Fit it again with this window, or pass --null sampling"
        )
    note = harmless(f"The reference was not fitted with --window {options.window}, so rows are taken as independent.")
    return replace(reference, windows=(), notes=(*reference.notes, note) if options.null == "auto" else reference.notes)


def settings_of(options: FitOptions) -> dict[str, Any]:
    zone = {"timezone": options.timezone} if "timezone" in options.model_fields_set else {}
    return options.given(ColumnOptions) | options.given(LearningOptions) | options.given(VerdictOptions) | zone
