"""Reference files of earlier formats. All that is special about them is settled here, as they are loaded."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from driftwatch.encode.layout import Layout
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import Windowing
from driftwatch.options import FitOptions

_RENAMED = {"slots": "bins", "zero_slot": "zero_bin", "discreet": "redacted"}
_LATEST_WINDOWS = 64


def current_fields(kind: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of one stored record, as its class has them today."""
    found = {_RENAMED.get(name, name): value for name, value in fields.items()}
    if kind == "summary" and "totals" in found:
        totals = found["totals"]
        return {
            **totals,
            "rows": totals["counts"].rows,
            "reservoir": found["sample"],
            "span": Span(label=found["label"]),
        }
    if kind == "row keys" and "clock" in found:
        clock = found.pop("clock")
        found["marks"] = (clock,) if clock else ()
    found.pop("month_end", None)  # Contexts are worked out again from the windows' times.
    return found


def current_content(content: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a reference of version 1 or 2."""
    layout, whole, options = content["layout"], content["whole"], FitOptions.parse(content["settings"])
    if layout.blanks is None:
        layout = layout.upgraded(whole.sample)
    if options.key and layout.row_keys.keys:
        layout = replace(layout, row_keys=replace(layout.row_keys, declared=layout.row_keys.keys[0]))

    spans = [located(window.span, options) for window in content["windows"]]
    # Version 1 left out thin and empty windows. If any is missing, row counts would mislead.
    has_gaps = any(earlier.end != later.start for earlier, later in itertools.pairwise(spans[-_LATEST_WINDOWS:]))
    if has_gaps and not any(window.span.end for window in content["windows"]):
        spans = [replace(span, partial=True) for span in spans]
    windows = (replace(_stamped(w, layout), span=span) for w, span in zip(content["windows"], spans, strict=True))
    return {**content, "layout": layout, "whole": _stamped(whole, layout), "windows": tuple(windows)}


def located(stored: Span, options: FitOptions) -> Span:
    """A span with its times and its context. Version 1 kept only its label, which was then in UTC."""
    if options.window.unit == "seconds" and stored.label and not stored.end:
        stored = replace(stored, start=int(np.datetime64(stored.label.removesuffix("Z"), "us").astype(np.int64)))
    return Windowing(options).located(stored)


def _stamped(summary: Summary, layout: Layout) -> Summary:
    """Counts now say which encoders made them."""
    segments = {value: replace(counts, digests=layout.digests) for value, counts in summary.segments.items()}
    return replace(summary, counts=replace(summary.counts, digests=layout.digests), segments=segments)
