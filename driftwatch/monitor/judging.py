"""The verdict on one complete window."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftwatch.detect.detector import Detector
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.buffers import take
from driftwatch.encode.sample import capacity_for, row_cells
from driftwatch.encode.summary import Summary, Totals
from driftwatch.engine.backends import ThreadBackend
from driftwatch.engine.measure import measure, pool_blocks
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


def judge_window(detector: Detector, window: Closed, index: int) -> Verdict:
    """A window that fits in memory is shuffled whole. A larger one takes the two passes of `compare`."""
    layout, options = detector.layout, detector.options
    if window.rows * _cells_in_a_row(window) > _CELLS_AT_ONCE:
        keys, split = Keys(options.seed + index + 1, CURRENT), _WindowSplit(window)
        side = Side.survey(Dataset(split.path, [split]), ThreadBackend(1), keys, Selection())
        sample = detector.reference.whole.sample
        pooled = pool_blocks(layout, detector.joint.bank, sample, sample.num_rows, side, options)
        return measure(detector, side, scan(side, layout, options, pooled=pooled), pooled, thorough=False).verdict

    rows = concat([part.table() for part in window.parts])
    encoded = layout.encode(rows)
    rng = np.random.default_rng([options.seed, index, 1])
    sample = take(rows, rng.choice(rows.num_rows, min(capacity_for(rows), rows.num_rows), replace=False))
    summary = Summary(Totals.of(layout, rows, False, encoded.counts), sample)
    findings = detector.judge(detector.measure(summary, encoded, index))
    size = detector.joint.blocks_for(rows.num_rows).size
    return Verdict(detector, summary, findings, detector.joint_result(findings, options.method, size))


def _cells_in_a_row(window: Closed) -> int:
    """Judged by the first rows, so that batches play no part."""
    head, wanted = [], PROBE_ROWS
    for part in window.parts:
        head.append(part.table().slice(0, wanted))
        if (wanted := wanted - part.rows) <= 0:
            break
    return row_cells(concat(head))
