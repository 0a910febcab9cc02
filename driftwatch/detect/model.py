"""Whether the model minds: each column's impact on its predictions, and its performance."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftwatch.detect.performance import performance
from driftwatch.detect.reference import Reference
from driftwatch.detect.surrogate import Surrogate
from driftwatch.encode.buffers import numbers
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.outcomes import Outcomes
from driftwatch.encode.summary import Summary
from driftwatch.errors import DataError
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

    def __init__(self, reference: Reference, options: FitOptions, fitted: "Model | None") -> None:
        """A reference that has rolled on may have no labels yet, so it keeps those of the one that was `fitted`."""
        layout, name, sample = reference.layout, options.prediction or "", reference.whole.sample
        self._labelled: pa.Table = fitted._labelled if fitted else sample
        self._reference, self._has_label = reference, options.label is not None
        if name not in layout.names or layout.encoders[layout.names.index(name)].kind not in ("numeric", "categorical"):
            raise DataError(f"--prediction names {name!r}, but the reference tests no such number or category")
        if options.label is not None and options.label not in self._labelled.column_names:
            raise DataError(f"--label names {options.label!r}, but the reference has no such column")
        self._index, encoded = layout.names.index(name), layout.encode(sample)
        self._numeric = layout.encoders[self._index].kind == "numeric"
        # Of predicted classes, the surrogate follows the chance of the most frequent one.
        values = (
            numbers(layout.tested_values(sample, name))
            if self._numeric
            else 1.0 * (encoded.bins[self._index, : len(sample)] == 0)
        )
        self._surrogate = Surrogate(layout, encoded, self._index, values)
        self._outcomes = Outcomes.of(layout, options, self._labelled, layout.encode(self._labelled))

    def assess(self, result: Result, summary: Summary, outcomes: Outcomes) -> Result:
        """`result` with its `model`, and with the columns that drifted ranked by their impact."""
        names, before, now = self._reference.layout.names, self._reference.whole.counts.bins, summary.counts.bins
        impacts = {name: self._surrogate.impact(i, before[i], now[i]) for i, name in enumerate(names)}
        columns = [replace(c, impact=impacts[c.name]) for c in result.columns]
        columns.sort(key=lambda c: (not c.drift, c.name == names[self._index], -(c.impact or 0)))
        result = replace(result, columns=columns, _prediction=names[self._index])
        if not self._has_label:
            return result
        model = performance(self._outcomes, outcomes, now[self._index], self._numeric, self._fault(result, summary))
        return replace(result, model=model, notes=[*result.notes, *([] if model else [_NO_METRIC])])

    def _fault(self, result: Result, summary: Summary) -> Phrase | None:
        """Why scores can no longer be trusted to mean what they did, if an input is broken rather than shifted."""
        layout, before, counts = self._reference.layout, self._reference.whole.counts, summary.counts
        moved = {c.name for c in result.columns if c.drift}
        felt = {c.name for c in result.columns if (c.impact or 0) > _FELT * self._surrogate.spread}
        for name in result.cause:
            index = layout.names.index(name)
            encoder, gain = layout.encoders[index], counts.bins[index] / counts.rows - before.bins[index] / before.rows
            strange, stuck = counts.unseen[index] / counts.rows - before.unseen[index] / before.rows, 0.0
            if isinstance(encoder, NumericEncoder):
                # Far-out values may be a mere shift, which harms nothing in a column that the model ignores.
                strange = gain[:VALUE_BINS][encoder.far_bins()].sum() * (name in felt)
                stuck = _spike(*(layout.tested_values(side.sample, name) for side in (self._reference.whole, summary)))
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
