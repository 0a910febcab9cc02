import numpy as np
import pyarrow as pa
import pytest

from driftwatch.encode.layout import Layout
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.native.bins import INVALID, MISSING

RNG = np.random.default_rng(0)
COLUMNS = {
    "cents": RNG.lognormal(2, 1, 20_000).round(2),
    "counts": RNG.poisson(3, 20_000).astype(float),
    "mostly zero": np.where(RNG.random(20_000) < 0.97, 0, RNG.exponential(size=20_000).round(3)),
    "many ties": RNG.integers(-11, 12, 20_000) / 10,
    "constant": np.full(100, 0.1),
    "tiny": RNG.integers(1, 500, 5000) * 1e-20,
}


def bins_of(encoder, values):
    return Layout((encoder,)).encode(pa.record_batch({"x": values})).bins[0, : len(values)]


@pytest.mark.parametrize("name", COLUMNS)
def test_rounding_error_moves_no_value(name):
    values = COLUMNS[name]
    encoder = NumericEncoder.learn("x", values)
    assert len(encoder.edges) < 64
    for stored in values.astype(np.float32), values * (1 + 1e-12), values / 3 * 3:
        assert np.array_equal(bins_of(encoder, stored), bins_of(encoder, values))


def test_zero_and_heavy_ties_have_bins_of_their_own():
    values = np.where(RNG.random(20_000) < 0.2, 7.5, RNG.normal(5, 4, 20_000).round(2))
    encoder = NumericEncoder.learn("x", values)
    assert len(set(bins_of(encoder, np.array([-0.01, 0, 0.01, 7.49, 7.5, 7.51])))) == 6
    assert bins_of(encoder, np.zeros(1)) == encoder.zero_bin


def test_bins_hold_about_equal_shares_even_far_from_the_origin():
    values = 1.7e12 + RNG.normal(size=30_000)
    counts = np.bincount(bins_of(NumericEncoder.learn("x", values), values))
    assert np.count_nonzero(counts) > 50
    assert counts.max() < 0.025 * len(values)


def test_what_is_far_out_missing_or_invalid():
    encoder = NumericEncoder.learn("x", COLUMNS["counts"])
    bins = bins_of(encoder, np.array([0, 12, -1, 500, np.nan, -np.inf]))
    assert encoder.far_bins()[bins[:4]].tolist() == [False, False, True, True]
    assert bins[4:].tolist() == [MISSING, INVALID]
