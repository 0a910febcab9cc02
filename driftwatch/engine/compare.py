"""One verdict on two data sets of any size."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.detector import Detector
from driftwatch.detect.inspection import blind_columns, reference_notes
from driftwatch.detect.reference import Reference
from driftwatch.detect.verdict import too_few_rows
from driftwatch.detect.window_null import FEWEST_WINDOWS
from driftwatch.encode.layout import Layout
from driftwatch.encode.windows import require_time_column
from driftwatch.engine.backends import open_backend
from driftwatch.engine.examples import example_rows
from driftwatch.engine.fit import adapt, as_fitted, learn_layout
from driftwatch.engine.measure import Measurement, measure
from driftwatch.engine.partitions import PARTITION_SHARE, judge_partitions
from driftwatch.engine.passes import read_both
from driftwatch.engine.scan import Scan, file_paths, files_per_partition
from driftwatch.engine.side import CURRENT, REFERENCE, Side, open_side
from driftwatch.options import CompareOptions, FitOptions
from driftwatch.phrases import harmless, listed
from driftwatch.results import Result, Rows

_MARGIN = 100
"""The tests share `alpha` unequally, so a column's p-value must be this far below an even share to be remarked on."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """A result, and what `explain` needs to dig further. Without a verdict there is no measurement."""

    result: Result
    measurement: Measurement | None = None


def run_comparison(reference: Any, current: Any, options: CompareOptions) -> Comparison:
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
            may_glance = not _uses_windows(options)  # Which windows there are, only all rows can tell.
            source = stack.enter_context(
                open_side(reference, REFERENCE, backend, options, options.reference_filter, may_glance=may_glance)
            )
            layout = learn_layout(source, options) if source.rows >= MIN_ROWS else None
        side = stack.enter_context(
            open_side(current, CURRENT, backend, options, options.filter, layout, may_glance=True)
        )
        if layout is None or side.rows < MIN_ROWS:
            rows = Rows(source.rows, side.rows, side.rejected)
            return Comparison(too_few_rows(rows, "sampling", options.method, [*source.notes, *side.notes]))

        read = read_both(source, side, layout, options, _uses_windows(options))
        side, before = read.current, read.reference_scan
        reserve = PARTITION_SHARE * side.dataset.partitioned
        detector = Detector(read.reference, options, fewest_windows=FEWEST_WINDOWS, reserve=reserve, bank=read.bank)
        witness = before.witness if before else None
        measurement = measure(detector, side, read.current_scan, read.pooled, witness, thorough=True)
        return Comparison(_report(measurement, side, before), measurement)


def _uses_windows(options: FitOptions) -> bool:
    return options.null == "windows" or (options.null == "auto" and "window" in options.model_fields_set)


def _report(measurement: Measurement, side: Side, before: Scan | None) -> Result:
    """The verdict, and where the drift lies."""
    detector, found = measurement.verdict.detector, measurement.scan
    result = measurement.verdict.result(
        side.rejected, blind_columns(detector), [*reference_notes(detector), *side.notes]
    )
    if side.dataset.partitioned:
        paths, size = file_paths(side), files_per_partition(side, detector.layout)
        shared = {key: paths[key * size : (key + 1) * size] for key in found.partitions}
        parts = {
            " to ".join(dict.fromkeys([files[0], files[-1]])): found.partitions[key] for key, files in shared.items()
        }
        earlier = list(before.partitions.values()) if before else []
        partitions, score = judge_partitions(detector, found.totals.counts, parts, earlier)
        cause = list(dict.fromkeys([*result.cause, *(name for partition in partitions for name in partition.cause)]))
        status = "drift" if score > 1 else result.status
        result = replace(result, status=status, cause=cause, score=max(result.score or 0, score), partitions=partitions)
    if result.status != "drift":
        return replace(result, notes=[*result.notes, *_small_changes(result, detector.options)])
    if not side.is_sample:
        columns = [column.name for column in result.columns]
        result = replace(result, examples=example_rows(detector, side, found.candidates, columns))
    if detector.options.null == "auto" and not _uses_windows(detector.options) and not measurement.verdict.lost:
        hint = (
            "If these are two periods and not two copies: real periods always differ a little. To allow for the "
            "reference's ordinary variation, add --window, as in --time-column NAME --window 1d."
        )
        result = replace(result, notes=[*result.notes, harmless(hint)])
    return result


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
