"""The verdict on one complete window."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from driftwatch.detect.detector import Detector
from driftwatch.detect.evaluate import Evaluation, evaluate
from driftwatch.encode.buffers import take
from driftwatch.encode.outcomes import Outcomes
from driftwatch.encode.sample import Drawn, Sample, capacity_for, row_cells
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.summary import Summary
from driftwatch.engine.backends import ThreadBackend
from driftwatch.engine.examples import with_examples
from driftwatch.engine.measure import measure_joint, pool_blocks
from driftwatch.engine.scan import scan
from driftwatch.engine.side import CURRENT, Keys, Side
from driftwatch.monitor.assigner import Closed
from driftwatch.sources.base import Chunk, Dataset, Selection
from driftwatch.sources.chunks import PROBE_ROWS, numbered, rebatch
from driftwatch.sources.plain import concat

_CELLS_AT_ONCE = 2**23


@dataclass(frozen=True)
class _WindowSplit:
    """A window in chunks that depend on its rows alone, not on the batches in which they came."""

    window: Closed
    path: str = "the window"

    @property
    def rows(self) -> int:
        return self.window.rows

    def read(self, selection: Selection) -> Iterator[Chunk]:
        return numbered(rebatch(batch for part in self.window.parts for batch in part.table().to_batches()))


def judge_window(
    detector: Detector, window: Closed, index: int, previous: Mapping[str, Sketch], brief: bool = False
) -> Evaluation:
    """A window that fits in memory is shuffled whole. A larger one takes the two passes of `compare`."""
    layout, options = detector.layout, detector.options
    if not window.rows:
        return evaluate(replace(Summary.empty(layout), span=window.span), detector)
    if window.rows * _cells_in_a_row(window) > _CELLS_AT_ONCE:
        keys, split = Keys(options.seed + index + 1, CURRENT), _WindowSplit(window)
        side = Side.draw(Dataset(split.path, [split]), ThreadBackend(1), keys, Selection())
        sample = detector.reference.whole.sample
        pooled = pool_blocks(layout, detector.joint.bank, sample, sample.num_rows, side, options)
        found = scan(side, layout, options, pooled=pooled)
        encoded = layout.encode(side.sample)
        joint = measure_joint(detector, encoded, found, pooled)
        summary = replace(side.summary(found.summary), span=window.span)
        evaluation = evaluate(
            summary, detector, encoded=encoded, previous=previous, joint=joint, brief=brief, outcomes=found.outcomes
        )
        return evaluation if brief else _with_examples(evaluation, detector, side.drawn)

    rows = concat([part.table() for part in window.parts])
    encoded = layout.encode(rows)
    rng = np.random.default_rng([options.seed, index, 1])
    chosen = rng.choice(rows.num_rows, min(capacity_for(rows), rows.num_rows), replace=False)
    counted = Summary.of(layout, rows, counts=encoded.counts)
    summary = replace(counted, reservoir=Sample.of(take(rows, chosen), counted.rows), span=window.span)
    outcomes = Outcomes.of(layout, options, rows, encoded)
    evaluation = evaluate(
        summary, detector, encoded=encoded, previous=previous, draw=index, brief=brief, outcomes=outcomes
    )
    if brief:
        return evaluation
    origins = np.column_stack([np.zeros_like(chosen), chosen])
    return _with_examples(evaluation, detector, replace(summary.reservoir.drawn, origins=origins))


def _with_examples(evaluation: Evaluation, detector: Detector, sample: Drawn) -> Evaluation:
    return replace(evaluation, result=with_examples(evaluation.result, detector, sample, [_WindowSplit.path]))


def _cells_in_a_row(window: Closed) -> int:
    """Judged by the first rows, so that batches play no part."""
    head, wanted = [], PROBE_ROWS
    for part in window.parts:
        head.append(part.table().slice(0, wanted))
        if (wanted := wanted - part.rows) <= 0:
            break
    return row_cells(concat(head))
