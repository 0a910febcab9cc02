"""Measuring a surveyed data set against a reference, with the joint estimator that suits their sizes."""

from dataclasses import dataclass

import pyarrow as pa

from driftwatch.arrays import Floats
from driftwatch.checks.bank import Bank
from driftwatch.checks.joint import FEWEST_ROWS_FOR_BLOCKS
from driftwatch.detect.detector import Detector
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.layout import Counts, Layout
from driftwatch.encode.summary import Summary
from driftwatch.engine.pooled import PooledBlocks
from driftwatch.engine.scan import Scan
from driftwatch.engine.side import Side
from driftwatch.native.bins import VALUE_BINS
from driftwatch.options import FitOptions

_TIED_SHARE = 3 / VALUE_BINS
"""Only ties put so many of the reference's rows in one bin."""


@dataclass(frozen=True, eq=False)
class Measurement:
    verdict: Verdict
    scan: Scan


def pool_blocks(
    layout: Layout, bank: Bank, sample: pa.Table, rows: int, current: Side, options: FitOptions
) -> PooledBlocks | None:
    """Pooled blocks for a reference of which `rows` can be read. None if the samples hold all rows, or too few."""
    if rows <= sample.num_rows and current.rows <= current.sample.num_rows:
        return None
    sampled = min(sample.num_rows, current.sample.num_rows)
    if (plan := PooledBlocks.plan(sampled, min(rows, current.rows), max(rows, current.rows), options)) is None:
        return None
    before, now = (layout.encode(table.slice(0, plan[0] * plan[1])) for table in (sample, current.sample))
    return PooledBlocks.of(bank, before.points(), now.points(), *plan, tied=_has_tied_numbers(layout, before.counts))


def _has_tied_numbers(layout: Layout, counts: Counts) -> bool:
    """Categories do not count: their coordinates never move by a little."""
    binned = [index for index in layout.tested if layout.encoders[index].kind != "categorical"]
    return bool(counts.bins[binned, :VALUE_BINS].max(initial=0) > _TIED_SHARE * counts.rows)


def measure(
    detector: Detector,
    current: Side,
    found: Scan,
    pooled: PooledBlocks | None,
    reference_witness: Floats | None = None,
    *,
    thorough: bool,
) -> Measurement:
    """Judge `current` by what its scan `found`. Without `reference_witness`, the reference's sample stands in."""
    layout, joint, options = detector.layout, detector.joint, detector.options
    summary, encoded = Summary(found.totals, current.sample), layout.encode(current.sample)
    method: str = options.method
    tally, size, exact_p = None, None, None
    if pooled:
        if reference_witness is None:
            spare = detector.reference.whole.sample.slice(pooled.anchor_rows)
            reference_witness, _ = pooled.score_shuffled(layout.encode(spare))
        tally, size = pooled.tally(reference_witness, found.witness), pooled.size
    if tally is None:
        points = encoded.points()
        chosen = {"method", "block_size"} & options.model_fields_set
        if min(len(points), len(joint.pool)) < FEWEST_ROWS_FOR_BLOCKS and not chosen and detector.null == "sampling":
            method, size, (tally, exact_p) = "permutation", None, joint.by_permutation(points)
        else:
            tally = joint.against_pool(points, max(len(points), len(joint.pool)), draw=0)
            size = joint.blocks_for(len(points)).size
    findings = detector.judge(detector.measure(summary, encoded, 0, joint=tally), exact_p)
    result = detector.joint_result(findings, method, size, exact_p)
    return Measurement(Verdict(detector, summary, findings, result, thorough), found)
