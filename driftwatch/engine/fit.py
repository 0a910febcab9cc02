"""Learning a reference from data, or taking up one that was learned before."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.archive import is_archive
from driftwatch.detect.reference import Reference, load, most_windows, windows_to_keep
from driftwatch.detect.window_null import FEWEST_WINDOWS
from driftwatch.encode.coverage import Coverage
from driftwatch.encode.layout import Layout
from driftwatch.encode.sample import window_capacity
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import NO_TIME, Windowing, require_time_column
from driftwatch.engine.backends import open_backend
from driftwatch.engine.named_columns import ignored_notes, unmatched
from driftwatch.engine.scan import Scan, WindowPlan, file_paths, scan
from driftwatch.engine.side import REFERENCE, Side, open_side
from driftwatch.errors import DataError, OptionError
from driftwatch.options import ColumnOptions, FitOptions, LearningOptions, VerdictOptions
from driftwatch.phrases import flag, harmless
from driftwatch.sources.headings import Finder

Options = TypeVar("Options", bound=FitOptions)

_BAKED_IN = (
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
        open_side(data, REFERENCE, backend, options, options.reference_filter) as side,
    ):
        if side.rows < MIN_ROWS:
            raise DataError(f"a reference needs at least {MIN_ROWS} rows, but {side.dataset.name} gives {side.rows}")
        layout = learn_layout(side, options)
        found = scan(side, layout, options, windows=plan_windows(side, layout, options))
        return assemble(side, layout, found, options), options


def as_fitted(data: Any) -> Reference | None:
    return data if isinstance(data, Reference) else load(data) if is_archive(data) else None


def learn_layout(side: Side, options: FitOptions) -> Layout:
    side.require_columns(options)
    layout = Layout.learn(side.sample, side.rows, options)
    layout.require_tests()
    return layout


def plan_windows(side: Side, layout: Layout, options: FitOptions) -> WindowPlan:
    if options.window.unit == "seconds":
        keys = np.setdiff1d(Windowing(options).keys(side.sample), [NO_TIME])
        if not len(keys):
            raise DataError(f"the time column {options.time_column!r} of {side.dataset.name} holds no times")
        keys = _with_short_gaps(keys, options.window.size)
        kept = keys[windows_to_keep(len(keys), most_windows(layout))]
    else:
        count = len(file_paths(side)) if options.window.unit == "file" else -(-side.rows // options.window.size)
        kept = windows_to_keep(count, _MOST_UNTIMED_WINDOWS)
    return WindowPlan(kept, window_capacity(side.sample, len(kept)))


def _with_short_gaps(keys: Ints, seconds: int) -> Ints:
    """Nights and weekends without rows are windows too. A longer gap is a hole in the data, or a stray timestamp."""
    longest = min(max(_LONGEST_GAP_SECONDS // seconds, 5), _MOST_KEYS // len(keys))
    gaps = [np.arange(first, last) for first, last in itertools.pairwise(keys) if 1 < last - first <= longest + 1]
    return np.unique(np.concatenate([keys, *gaps]))


def assemble(side: Side, layout: Layout, found: Scan, options: FitOptions) -> Reference:
    windowing, windows = Windowing(options), list[Summary]()
    if found.windows and options.window.unit == "seconds":
        empty, coverage, times = Summary.empty(layout), Coverage(windowing, side.sample), windowing.times(side.sample)
        for key in plan_windows(side, layout, options).keys.tolist():
            window, span = found.windows.get(key, empty), windowing.span(key)
            own = windowing.times(window.sample)
            if len(own) and (span.start <= times[times != NO_TIME].min() or span.end > times.max()):
                first, last = own.min() if not windows else None, own.max() if span.end > times.max() else None
                span = replace(span, partial=coverage.is_partial(span, len(own), first, last))
            windows.append(replace(window, span=span))
    else:
        paths = file_paths(side) if options.window.unit == "file" else None
        for key, window in sorted(found.windows.items()):
            if window.rows >= MIN_ROWS:
                windows.append(replace(window, span=Span(label=paths[key]) if paths else windowing.span(key)))
    return Reference(_settings(options), layout, side.summary(found.summary), tuple(windows), side.notes)


def _in_calendar(windows: Sequence[Summary], options: FitOptions) -> tuple[Summary, ...]:
    """The windows with their contexts under these options, whose holidays may be new.

    Version 1 of the reference file left out thin and empty windows. If any is missing, row counts would mislead.
    """
    spans = list(map(Windowing(options).located, (window.span for window in windows)))
    is_old = not any(window.span.end for window in windows)
    latest = spans[-_MOST_UNTIMED_WINDOWS // 2 :]
    if is_old and any(earlier.end != later.start for earlier, later in itertools.pairwise(latest)):
        spans = [replace(span, partial=True) for span in spans]
    return tuple(replace(window, span=span) for window, span in zip(windows, spans, strict=True))


def adapt(reference: Reference, options: Options) -> tuple[Reference, Options]:
    """Apply new options to a fitted reference, as far as they can be without its data."""
    fitted = FitOptions.parse(reference.settings)
    names, finder = reference.layout.names, Finder(reference.layout.names)
    for name in _BAKED_IN:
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
    for name in unmatched(options.columns, names):
        if name not in finder.expand(fitted.columns):
            raise DataError(f"--columns names {name!r}, but the reference has no such column")
    # What the fit itself ignored is gone, and its name must not now match a column in another case.
    newly_ignored = sorted(set(finder.expand(options.ignore)) - set(finder.expand(fitted.ignore)))
    ignored, notes = finder.find_all(newly_ignored), reference.notes + ignored_notes(unmatched(newly_ignored, names))
    chosen = (finder.find_all(options.columns) if options.columns else set(range(len(names)))) - ignored
    untested = (options.time_column, options.label)
    wanted = {n for i, n in enumerate(names) if n == options.by or (i in chosen and n not in untested)}
    reference = replace(reference.restricted(wanted), settings=_settings(options), notes=notes)
    reference.layout.require_tests()
    if (options.window.unit, options.window.size) == (fitted.window.unit, fitted.window.size):  # 7d stands for 1w.
        return replace(reference, windows=_in_calendar(reference.windows, options)), options
    if options.null != "sampling" and "window" in fitted.model_fields_set and len(reference.filled) >= FEWEST_WINDOWS:
        raise OptionError(
            f"the reference was fitted with --window {fitted.window}, so it cannot tell how windows of "
            f"{options.window} vary. Fit it again with this window, or pass --null sampling"
        )
    note = harmless(f"The reference was not fitted with --window {options.window}, so rows are taken as independent.")
    return replace(reference, windows=(), notes=reference.notes + (note,) * (options.null == "auto")), options


def _settings(options: FitOptions) -> dict[str, Any]:
    zone = {"timezone": options.timezone} if "timezone" in options.model_fields_set else {}
    return options.given(ColumnOptions) | options.given(LearningOptions) | options.given(VerdictOptions) | zone
