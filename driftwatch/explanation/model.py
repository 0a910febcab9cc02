"""Whether the model minds: each column's impact on its predictions, and its performance."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftwatch.checks.base import Observation
from driftwatch.checks.performance import AUC, ESTIMATE, Performance
from driftwatch.detect.reference import Reference
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.buffers import numbers
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.summary import Summary
from driftwatch.errors import DataError
from driftwatch.explanation.surrogate import Surrogate
from driftwatch.native.bins import INVALID, MISSING, VALUE_BINS
from driftwatch.options import FitOptions
from driftwatch.phrases import Phrase, harmless, quoted
from driftwatch.results import METRICS, ModelResult, Result

_GAPS, _STRANGE, _STUCK = 0.02, 0.05, 0.1
"""The share of the rows that must newly be missing or invalid, far out or unseen, or on one value, to be a fault."""
_FELT = 0.02
"""The least impact that shows a column to be used, in standard deviations of the prediction."""
_NO_METRIC = harmless(
    "The model's performance is not given: there are too few labels, or they do not suit the predictions."
)
_NO_CALIBRATION = harmless("the reference has too few labels to calibrate the scores")
_UNJUDGED = harmless("The model's performance is not judged, as the reference has too few labels.")


def require_model(reference: Reference, options: FitOptions) -> None:
    layout, name = reference.layout, options.prediction
    if name is None:
        return
    if name not in layout.names or layout.encoder(name).kind not in ("numeric", "categorical"):
        raise DataError(f"--prediction names {name!r}, but the reference tests no such number or category")
    if options.label is not None and options.label not in reference.whole.sample.column_names:
        raise DataError(f"--label names {options.label!r}, but the reference has no such column")


def with_model(result: Result, verdict: Verdict) -> Result:
    """`result` with its `model`, and with its causes ranked by their impact. Without a prediction, it is unchanged."""
    detector, summary = verdict.detector, verdict.observation.summary
    if (prediction := detector.options.prediction) is None:
        return result
    normal = detector.basis.whole
    surrogate = normal.once(_surrogate, prediction)
    before, now = normal.summary.counts.bins, summary.counts.bins
    impacts = {name: surrogate.impact(i, before[i], now[i]) for i, name in enumerate(detector.layout.names)}
    # A column that changed only beside others has its usual histogram, from which no impact can be told.
    unmeasured = set(result.cause) - {c.name for c in result.columns if c.drift}
    columns = [replace(c, impact=None if c.name in unmeasured else impacts[c.name]) for c in result.columns]
    result = _ranked(replace(result, columns=columns, _prediction=prediction), _FELT * surrogate.spread)
    if detector.options.label is None:
        return result
    return _with_performance(result, verdict, _fault(result, normal, summary, surrogate))


def _surrogate(normal: Observation, name: str) -> Surrogate:
    """Of predicted classes, it follows the chance of the most frequent one."""
    index, is_numeric = normal.layout.names.index(name), normal.layout.encoder(name).kind == "numeric"
    values = numbers(normal.values(name)) if is_numeric else (normal.sample_bins[index] == 0).astype(float)
    return Surrogate(normal.layout, normal.encoded, index, values)


def _ranked(result: Result, felt: float) -> Result:
    """What is broken comes first, and then impact decides.

    An input whose impact is unknown counts for as much of the predictions' move as the others do not explain.
    """
    impacts, prediction = {c.name: c.impact for c in result.columns}, result._prediction or ""
    inputs = {name: impacts.get(name) for name in result.cause if name != prediction}
    weights = {name: impact if impact > felt else 0 for name, impact in inputs.items() if impact is not None}
    unexplained = max((impacts[prediction] or 0) - sum(weights.values()), felt)
    weights |= {name: unexplained for name, impact in inputs.items() if impact is None}
    # The prediction's own change is an effect, unless no input accounts for it.
    weights[prediction] = -1 if any(weights.values()) else 1
    broken = {name for finding in result.findings if finding.severity == "broken" for name in finding.columns}
    cause = sorted(result.cause, key=lambda name: (name not in broken, -weights[name]))
    places = {name: place for place, name in enumerate(cause)}

    def place_of(*names: str) -> int:
        return min(places.get(name, len(places)) for name in names)

    columns = sorted(result.columns, key=lambda c: (place_of(c.name), -(c.impact or 0)))
    # Findings on columns are put in that order, and those on the table keep their places.
    of_columns = iter(sorted((f for f in result.findings if f.columns), key=lambda f: place_of(*f.columns)))
    findings = [next(of_columns) if finding.columns else finding for finding in result.findings]
    findings.sort(key=lambda finding: finding.severity != "broken")
    return replace(result, cause=cause, columns=columns, findings=findings)


def _with_performance(result: Result, verdict: Verdict, fault: Phrase | None) -> Result:
    """The figures are those that were judged. A `fault` in the inputs withholds the estimate."""
    scores, observation, members = verdict.scores, verdict.observation, verdict.detector.suite.members
    check, start = next((m.check, m.places.start) for m in members if isinstance(m.check, Performance))
    places = {statistic.name: place for place, statistic in enumerate(check.statistics, start)}
    name = check.metric or check.metric_of(observation)
    if name is None:
        return replace(result, notes=[*result.notes, _NO_METRIC])

    withheld, estimated, place = None, None, places[name]
    if name == AUC:
        withheld = fault if ESTIMATE in places else _NO_CALIBRATION
        estimated = None if withheld else _known(scores.value[places[ESTIMATE]])
    model = ModelResult(
        metric=next(metric for metric, own in METRICS.items() if own == name),
        reference=_known(scores.expected[place]),
        estimated=estimated,
        realised=_known(scores.value[place]),
        labelled=int(scores.rows[place]) or check.outcomes(observation).labelled,
        withheld=withheld,
        lost_most=check.greatest_loss(observation) or None,
    )
    notes = [_UNJUDGED] if model.realised is not None and model.reference is None else []
    findings = [finding for finding in result.findings if not (withheld and finding.statistic == ESTIMATE)]
    return replace(result, model=model, findings=findings, notes=[*result.notes, *notes])


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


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
            strange = gain[:VALUE_BINS][encoder.far_bins()].sum() if name in felt else 0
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
