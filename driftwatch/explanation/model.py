"""Whether the model minds: each column's impact on its predictions, and its performance."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftwatch.checks.base import Basis, Observation
from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import numbers
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.outcomes import Outcomes
from driftwatch.encode.summary import Summary
from driftwatch.errors import DataError
from driftwatch.explanation.performance import performance
from driftwatch.explanation.surrogate import Surrogate
from driftwatch.native.bins import INVALID, MISSING, VALUE_BINS
from driftwatch.options import FitOptions
from driftwatch.phrases import Phrase, harmless, quoted
from driftwatch.results import Result

_GAPS, _STRANGE, _STUCK = 0.02, 0.05, 0.1
"""The share of the rows that must newly be missing or invalid, far out or unseen, or on one value, to be a fault."""
_FELT = 0.02
"""The least impact that shows a column to be used, in standard deviations of the prediction."""
_NO_METRIC = harmless("The model's performance is not given: it needs a label of two classes, or of numbers.")


class Model:
    """What the reference shows of the model behind the `prediction` column."""

    def __init__(self, reference: Reference, options: FitOptions) -> None:
        """A reference that has rolled on may have no labels yet, so those of the fitted one are kept."""
        layout, name = reference.layout, options.prediction or ""
        self._options, self._labelled = options, reference.whole.sample
        if name not in layout.names or layout.encoder(name).kind not in ("numeric", "categorical"):
            raise DataError(f"--prediction names {name!r}, but the reference tests no such number or category")
        if options.label is not None and options.label not in self._labelled.column_names:
            raise DataError(f"--label names {options.label!r}, but the reference has no such column")
        self._name, self._index = name, layout.names.index(name)
        self._is_numeric = layout.encoder(name).kind == "numeric"

    def assess(self, result: Result, basis: Basis, summary: Summary) -> Result:
        """`result` with its `model`, and with the columns that drifted ranked by their impact."""
        surrogate, outcomes = basis.whole.once(self._learn, self._name)
        before, now = basis.whole.summary.counts.bins, summary.counts.bins
        impacts = {name: surrogate.impact(i, before[i], now[i]) for i, name in enumerate(basis.layout.names)}
        columns = [replace(c, impact=impacts[c.name]) for c in result.columns]
        columns.sort(key=lambda c: (not c.drift, c.name == self._name, -(c.impact or 0)))
        result = replace(result, columns=columns, _prediction=self._name)
        if self._options.label is None:
            return result
        fault = _fault(result, basis.whole, summary, surrogate)
        model = performance(outcomes, summary.outcomes, now[self._index], self._is_numeric, fault)
        return replace(result, model=model, notes=[*result.notes, *([] if model else [_NO_METRIC])])

    def _learn(self, normal: Observation, name: str) -> tuple[Surrogate, Outcomes]:
        layout = normal.layout
        # Of predicted classes, the surrogate follows the chance of the most frequent one.
        values = numbers(normal.values(name)) if self._is_numeric else 1.0 * (normal.sample_bins[self._index] == 0)
        outcomes = Outcomes.of(layout, self._options, self._labelled, layout.encode(self._labelled).bins)
        return Surrogate(layout, normal.encoded, self._index, values), outcomes


def _fault(result: Result, normal: Observation, summary: Summary, surrogate: Surrogate) -> Phrase | None:
    """Why scores can no longer be trusted to mean what they did, if an input is broken rather than shifted."""
    layout, before, counts = normal.layout, normal.summary.counts, summary.counts
    moved = {c.name for c in result.columns if c.drift}
    felt = {c.name for c in result.columns if (c.impact or 0) > _FELT * surrogate.spread}
    for name in result.cause:
        index, encoder = layout.names.index(name), layout.encoder(name)
        m, n = before.bins[index].sum(), counts.bins[index].sum()
        gain = counts.bins[index] / n - before.bins[index] / m
        strange, stuck = counts.unseen[index] / n - before.unseen[index] / m, 0.0
        if isinstance(encoder, NumericEncoder):
            # Far-out values may be a mere shift, which harms nothing in a column that the model ignores.
            strange = gain[:VALUE_BINS][encoder.far_bins()].sum() * (name in felt)
            stuck = _spike(normal.values(name), layout.tested_values(summary.sample, name))
        if encoder.kind and (gain[[MISSING, INVALID]].sum() > _GAPS or strange > _STRANGE or stuck > _STUCK):
            return harmless(f"{quoted(name)} looks broken rather than shifted")
    if pair := next((p for p in result.pairs if p.drift and not moved.intersection(p.columns)), None):
        return harmless(f"{' and '.join(map(quoted, pair.columns))} no longer go together as they did")
    return None


def _spike(before: pa.Array, now: pa.Array) -> float:
    """The share that the most frequent value has gained, if it was rare before: a default in place of real values."""
    old, new = numbers(before), numbers(now)
    values, counts = np.unique(new[np.isfinite(new)], return_counts=True)
    if not len(values):
        return 0
    was, share = float(np.mean(old == values[counts.argmax()])), counts.max() / len(new)
    return share - was if share > 3 * was or share > 0.999 else 0
