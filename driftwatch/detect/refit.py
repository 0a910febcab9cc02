"""A reference learned anew from samples of some windows, each of which may be unfit for some columns."""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftwatch.checks.base import Standing
from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import column, take
from driftwatch.encode.sample import Sample, capacity_for
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.options import FitOptions
from driftwatch.sources.plain import concat


class SampledWindow(NamedTuple):
    rows: int
    sample: pa.Table
    sketches: Mapping[str, Sketch]
    span: Span
    standing: Standing


def refit(reference: Reference, windows: Sequence[SampledWindow], options: FitOptions) -> Reference:
    """The same columns, kinds and segments. Each column's bins come from the windows that are fit for it."""
    layout, filled = reference.layout, [i for i, window in enumerate(windows) if window.sample.num_rows]

    def fit_for(names: Sequence[str]) -> tuple[int, ...]:
        return tuple(i for i in filled if windows[i].standing.excluded.isdisjoint(names))

    @functools.cache
    def pooled(places: tuple[int, ...]) -> tuple[pa.Table, int]:
        rows = concat([windows[i].sample for i in places])
        shuffled = np.random.default_rng(options.seed).permutation(rows.num_rows)
        return take(rows, shuffled[: capacity_for(rows)]), rows.num_rows

    sources = {name: fit_for([name]) or tuple(filled) for name in layout.names}
    for places in set(sources.values()):
        layout = layout.relearn(*pooled(places), options, [name for name in sources if sources[name] == places])
    counted = [Summary.of(layout, window.sample, own=True, sketches=window.sketches) for window in windows]
    if clean := fit_for(layout.names):
        whole = functools.reduce(operator.add, (counted[i] for i in clean))
        whole = replace(whole, reservoir=Sample.of(*pooled(clean)))
    else:  # One column's change was accepted while another was broken, so each comes from rows of its own.
        rows = min(pooled(places)[0].num_rows for places in sources.values())
        sample = pa.table({name: column(pooled(places)[0], name).slice(0, rows) for name, places in sources.items()})
        whole = replace(Summary.of(layout, sample, own=True), reservoir=Sample.of(sample, rows))
    summaries = (
        replace(summary, rows=window.rows, reservoir=Sample.of(window.sample, window.rows), span=window.span)
        for summary, window in zip(counted, windows, strict=True)
    )
    return Reference(reference.settings, layout, whole, tuple(summaries))
