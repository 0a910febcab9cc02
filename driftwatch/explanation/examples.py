"""Example rows: of those that show the change which the headline tells of, the ones where most mass was gained."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.histograms import GROUPS, bins_of, coarse_groups
from driftwatch.detect.detector import Detector
from driftwatch.encode.buffers import Rows, column
from driftwatch.encode.sample import Drawn, Sample
from driftwatch.explanation.location import in_location
from driftwatch.explanation.pictures import all_rows, own_rows
from driftwatch.native.bins import MISSING
from driftwatch.results import ExampleRow, Result, plain

_SHOWN, _SHOWN_COLUMNS, _LONGEST_TEXT = 5, 12, 200
_SAMPLED, _FIRST_ANCHORS, _FINALISTS = 4096, 256, 128
_NEARLY_ALL = 0.9


def with_examples(
    result: Result, detector: Detector, sample: Drawn, paths: Sequence[str], candidates: Sample | None = None
) -> Result:
    """Add some rows of the `sample`, or of a scan's `candidates`. `paths` has each split's file, if known."""
    if not result.cause or result._samples is None:
        return result
    name = result.where.changed if result.where else result.cause[0]
    before = (own_rows(result._samples, name) or all_rows(result._samples)).reference
    is_known = np.array([bool(path) for path in paths])

    def at_fault(drawn: Drawn) -> Drawn:
        inside = in_location(result, drawn.rows, detector)
        return drawn.take(np.flatnonzero(inside & is_known[drawn.origins[:, 0]]))

    sample = at_fault(sample)
    if not len(sample.keys):
        return replace(result, examples=[])
    more = [at_fault(candidates.drawn)] if candidates and candidates.pieces else []
    shown = Sample(2 * len(sample.keys) + _SAMPLED, pieces=(sample, *more)).drawn
    shown = shown.take(np.flatnonzero(_showing(result, detector, name, before, sample.rows, shown.rows))[:_SAMPLED])
    if not len(shown.keys):
        return replace(result, examples=[])
    shown = shown.take(np.unique(shown.origins, axis=0, return_index=True)[1])  # A candidate may be in the sample too.
    shown, witness = _lowest_witness(shown, detector, sample.rows)
    wanted = [
        *result.cause[:4],
        *(c.column for c in (result.where.conditions if result.where else ())),
        detector.options.time_column,
        *(c.name for c in result.columns),
    ]
    names = [name for name in dict.fromkeys(wanted) if name in shown.rows.column_names][:_SHOWN_COLUMNS]
    rows = shown.rows.select(names).to_pylist()
    examples = [
        ExampleRow(paths[split], position, value, {name: _short(row[name]) for name in row})
        for (split, position), value, row in zip(shown.origins.tolist(), witness.tolist(), rows, strict=True)
    ]
    return replace(result, examples=examples)


def _lowest_witness(drawn: Drawn, detector: Detector, sample: Rows) -> tuple[Drawn, Floats]:
    """The rows to show and their witness values, chosen in two rounds against ever more anchors."""
    before, kernel = detector.suite.joint.rows.pool, detector.suite.joint.rows.bank.kernel
    now = detector.layout.encode(sample.slice(0, _SAMPLED)).points()
    for anchors, survivors in (_FIRST_ANCHORS, _FINALISTS), (_SAMPLED, _SHOWN):
        points = detector.layout.encode(drawn.rows).points()
        witness = kernel(points, before[:anchors]).mean(axis=1) - kernel(points, now[:anchors]).mean(axis=1)
        lowest = np.argsort(witness, kind="stable")[:survivors]
        drawn = drawn.take(lowest)
    return drawn, witness[lowest]


def _showing(result: Result, detector: Detector, name: str, before: Rows, sample: Rows, rows: Rows) -> Flags:
    """Which `rows` have the values in one column that `sample` has clearly gained since the rows `before`."""
    encoder, finding = detector.layout.encoder(name), result.finding_on(name)
    bins = bins_of(encoder, column(rows, name))
    if finding and finding.is_of_new_gaps:
        return np.asarray(bins == MISSING)
    if encoder.kind is None:  # Only the form of its values is watched, which bins do not tell.
        return np.full(len(bins), bool(finding and (finding.value or 0) > _NEARLY_ALL))
    counts = detector.basis.whole.summary.counts.bins[detector.layout.names.index(name)]
    group_of = coarse_groups(encoder, counts)
    if name in before.column_names and before.num_rows:
        counts = np.bincount(bins_of(encoder, column(before, name), own=True), minlength=len(counts))
    now = np.bincount(group_of[bins_of(encoder, column(sample, name))], minlength=GROUPS)
    expected = np.bincount(group_of, counts, GROUPS) * now.sum() / counts.sum()
    gains = ((now - expected - 3 * np.sqrt(expected + 1)) / np.maximum(now, 1))[group_of[bins]]
    has_value = bins != MISSING
    if (gains[has_value] > 0).any():
        gains[~has_value] = 0
    return np.asarray(gains >= 0.8 * gains.max() if gains.max() > 0 else has_value)


def _short(value: object) -> object:
    """As it is in JSON, so that a stored result equals the live one."""
    if isinstance(value, list):
        return f"[{len(value)} numbers]"
    return value[: _LONGEST_TEXT - 3] + "..." if isinstance(value, str) and len(value) > _LONGEST_TEXT else plain(value)
