import functools
import operator

import numpy as np
import pyarrow as pa

from driftwatch.encode.sample import FEWEST_ROWS, MOST_ROWS, Sample, capacity_for, key_ceiling
from driftwatch.sources.base import Chunk


def test_any_order_of_merges_keeps_the_rows_with_the_smallest_keys():
    rng = np.random.default_rng(0)
    keys = rng.random(20_000)
    pieces = np.split(np.arange(20_000), np.sort(rng.integers(0, 20_000, 150)))
    empty = Sample(300, key_ceiling(300, 20_000))
    samples = [empty.offered(Chunk(pa.record_batch({"row": rows}), 0, rows), keys[rows], 7) for rows in pieces]
    for order in samples, samples[::-1], [samples[i] for i in rng.permutation(len(samples))]:
        drawn = functools.reduce(operator.add, order).drawn
        assert drawn.rows["row"].to_pylist() == np.argsort(keys)[:300].tolist()
        assert drawn.origins.tolist() == [[7, row] for row in np.argsort(keys)[:300]]


def test_wide_rows_make_a_smaller_sample():
    assert capacity_for(pa.record_batch({"x": [1.0]})) == MOST_ROWS
    assert capacity_for(pa.record_batch({str(i): [1.0] for i in range(1000)})) == FEWEST_ROWS
    assert capacity_for(pa.record_batch({"essay": ["word " * 5000]})) == FEWEST_ROWS
