"""The current rows that lie where the current data has gained the most mass."""

import numpy as np

from driftwatch.detect.detector import Detector
from driftwatch.encode.sample import Sample
from driftwatch.engine.pooled import PooledBlocks
from driftwatch.engine.side import Side
from driftwatch.results import ExampleRow

_SHOWN, _SHOWN_COLUMNS, _LONGEST_TEXT = 5, 12, 200
_SAMPLED, _FIRST_ANCHORS, _FINALISTS = 4096, 4096, 512


def example_rows(detector: Detector, current: Side, candidates: Sample, columns: list[str]) -> list[ExampleRow]:
    """The rows with the lowest witness values, showing the first of `columns`.

    Each of the scan's `candidates` was picked by one noisy block, so they compete with some sampled rows, in two
    rounds against ever more anchors.
    """
    sampled = current.drawn.take(np.arange(min(_SAMPLED, len(current.drawn.keys))))
    shown = Sample(2 * _SAMPLED, pieces=(sampled, *([candidates.drawn] if candidates.pieces else []))).drawn
    shown = shown.take(np.unique(shown.origins, axis=0, return_index=True)[1])
    pool, points = detector.joint.pool, detector.layout.encode(current.sample).points()
    for anchors, survivors in (_FIRST_ANCHORS, _FINALISTS), (len(pool), _SHOWN):
        block = PooledBlocks.of(detector.joint.bank, pool, points, 1, min(anchors, len(pool), len(points)))
        _, witness = block.score_shuffled(detector.layout.encode(shown.rows))
        lowest = np.argsort(witness, kind="stable")[:survivors]
        shown = shown.take(lowest)
    names = [name for name in columns if name in shown.rows.column_names][:_SHOWN_COLUMNS]
    values = {name: shown.rows.column(name).to_pylist() for name in names}
    return [
        ExampleRow(
            current.dataset.splits[split].path, position, value, {name: _short(values[name][i]) for name in names}
        )
        for i, ((split, position), value) in enumerate(
            zip(shown.origins.tolist(), witness[lowest].tolist(), strict=True)
        )
    ]


def _short(value: object) -> object:
    if isinstance(value, list):
        return f"[{len(value)} numbers]"
    return value[: _LONGEST_TEXT - 3] + "..." if isinstance(value, str) and len(value) > _LONGEST_TEXT else value
