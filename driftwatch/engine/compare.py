"""One verdict on two data sets of any size."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.detector import Detector
from driftwatch.detect.evaluate import Evaluation, annotated, evaluate, too_few_rows
from driftwatch.detect.inspection import reference_notes
from driftwatch.detect.partitions import PARTITION_SHARE
from driftwatch.detect.reference import Reference
from driftwatch.detect.window_null import FEWEST_WINDOWS
from driftwatch.encode.layout import Layout
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import NO_TIME, Windowing, require_time_column
from driftwatch.engine.backends import open_backend
from driftwatch.engine.examples import with_examples
from driftwatch.engine.fit import adapt, as_fitted, learn_layout
from driftwatch.engine.measure import measure_joint
from driftwatch.engine.passes import Passes, read_both
from driftwatch.engine.scan import Scan, file_paths, files_per_partition
from driftwatch.engine.side import CURRENT, REFERENCE, Side, open_side
from driftwatch.options import CompareOptions, FitOptions
from driftwatch.phrases import harmless, listed
from driftwatch.results import Result, Rows

_UNEQUAL = 1.5
_MARGIN = 100
"""The tests share `alpha` unequally, so a column's p-value must be this far below an even share to be remarked on."""
_PERIODS_DIFFER = harmless(
    "If these are two periods and not two copies: real periods always differ a little. To allow for the "
    "reference's ordinary variation, add --window, as in --time-column NAME --window 1d."
)


def run_comparison(reference: Any, current: Any, options: CompareOptions) -> Evaluation:
    if (fitted := as_fitted(reference)) is not None:
        fitted, options = adapt(fitted, options)
    require_time_column(options)
    with open_backend(options) as backend, contextlib.ExitStack() as stack:
        source: Reference | Side
        layout: Layout | None
        if fitted:
            source = fitted if _uses_windows(options) else replace(fitted, windows=())
            layout = fitted.layout
        else:
            allow_heads = not _uses_windows(options)  # Which windows there are, only all rows can tell.
            source = stack.enter_context(
                open_side(reference, REFERENCE, backend, options, options.reference_filter, allow_heads=allow_heads)
            )
            layout = learn_layout(source, options) if source.rows >= MIN_ROWS else None
        side = stack.enter_context(
            open_side(current, CURRENT, backend, options, options.filter, layout, allow_heads=True)
        )
        if layout is None or side.rows < MIN_ROWS:
            result = too_few_rows(Rows(source.rows, side.rows), "sampling", options.method)
            return Evaluation(annotated(result, side.rejected, [*source.notes, *side.notes]))
        return _evaluate(read_both(source, side, layout, options, _uses_windows(options)), options)


def _uses_windows(options: FitOptions) -> bool:
    return options.null == "windows" or (options.null == "auto" and "window" in options.model_fields_set)


def _evaluate(read: Passes, options: FitOptions) -> Evaluation:
    side, found, before = read.current, read.current_scan, read.reference_scan
    reserve = PARTITION_SHARE * side.dataset.partitioned
    span = _one_window(side, options)
    detector = Detector(
        read.reference,
        options,
        fewest_windows=FEWEST_WINDOWS,
        reserve=reserve,
        contextual=bool(span.label),
        bank=read.bank,
    )
    encoded = detector.layout.encode(side.sample)
    evaluation = evaluate(
        replace(side.summary(found.summary), span=span),
        detector,
        encoded=encoded,
        joint=measure_joint(detector, encoded, found, read.pooled, before),
        partitions=_partitions(side, found, detector.layout) if side.dataset.partitioned else None,
        reference_partitions=list(before.partitions.values()) if before else (),
        outcomes=found.outcomes,
        thorough=True,
    )
    result, notes = evaluation.result, [*reference_notes(detector), *side.notes]
    notes += _unequal_sizes(result.rows.current, detector.window_rows if span.label else result.rows.reference, span)
    if result.status != "drift":
        notes += _small_changes(result, options)
    elif options.null == "auto" and not _uses_windows(options) and not (evaluation.verdict and evaluation.verdict.lost):
        notes.append(_PERIODS_DIFFER)
    if result.status == "drift" and not side.is_sample:
        paths, broken = [split.path for split in side.dataset.splits], _broken_files(side, result, detector.layout)
        result = with_examples(result, detector, side.drawn, paths, found.candidates, broken)
    return replace(evaluation, result=annotated(result, side.rejected, notes))


def _one_window(side: Side, options: FitOptions) -> Span:
    """The window of time that all the rows lie in, if any. It counts as partial, so that volume is not judged."""
    if options.window.unit != "seconds":
        return Span()
    windowing = Windowing(options)
    keys = np.unique(windowing.keys(side.sample))
    return replace(windowing.span(int(keys[0])), partial=True) if len(keys) == 1 and keys[0] != NO_TIME else Span()


def _unequal_sizes(rows: int, usual: float, span: Span) -> list[str]:
    if 1 / _UNEQUAL < rows / usual < _UNEQUAL:
        return []
    other = "a typical window of the reference" if span.label else "the reference"
    return [harmless(f"The sizes differ, which is no drift here: {rows:,} rows, where {other} has {usual:,.0f}.")]


def _partitions(side: Side, found: Scan, layout: Layout) -> dict[str, Summary]:
    """Each partition under its file's name, or under the first and last of the files that share it."""
    names = list(_partition_files(side, layout))
    return {names[key]: part for key, part in found.partitions.items()}


def _partition_files(side: Side, layout: Layout) -> dict[str, list[str]]:
    paths, size = file_paths(side), files_per_partition(side, layout)
    shares = (paths[first : first + size] for first in range(0, len(paths), size))
    return {" to ".join(dict.fromkeys([files[0], files[-1]])): files for files in shares}


def _broken_files(side: Side, result: Result, layout: Layout) -> set[str]:
    """The files of the partitions in which the first cause drifted."""
    files, first_cause = _partition_files(side, layout), set(result.cause[:1])
    return {file for part in result.partitions or [] if first_cause & set(part.cause) for file in files[part.path]}


def _small_changes(result: Result, options: FitOptions) -> list[str]:
    """A note on the columns that only `min_effect` keeps from being drift. In a copy, they are faults."""
    beyond_doubt = options.alpha / (_MARGIN * max(len(result.columns), 1))
    names = [c.name for c in result.columns if c.p_value < beyond_doubt and c.effect < options.min_effect]
    if not names or result.null != "sampling":
        return []
    note = (
        f"There is a real change in {listed(names)}, but it is smaller than --min-effect {options.min_effect:g}. "
        "To check that a copy is faithful, pass --min-effect 0."
    )
    return [harmless(note)]
