import importlib

import numpy as np
import pyarrow as pa
import pytest

from driftwatch.arrow.buffers import string_buffers
from driftwatch.native import bins, dependence, hashing
from driftwatch.native.jit.hashing import hash_ngrams
from tests import naive

TEXTS = ["", "a", "Hello, wide world!", "naïve café 42", "東京へ行く", "  tabs\tand\nlines ", "🙂 ok"]


@pytest.fixture(params=["numpy", "compiled"])
def either_tier(request, monkeypatch):
    for module in bins, hashing:
        compiled = importlib.import_module(module.__name__.replace("native", "native.jit"))
        for name, routine in vars(module).items():
            if hasattr(routine, "__wrapped__"):
                monkeypatch.setattr(
                    module, name, routine.__wrapped__ if request.param == "numpy" else vars(compiled)[name]
                )


pytestmark = pytest.mark.usefixtures("either_tier")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("edge_count", [0, 1, 20, 63])
@pytest.mark.parametrize("rows", [0, 3, 1001])
def test_bins_and_coordinates(dtype, edge_count, rows):
    rng = np.random.default_rng(edge_count)
    edges = np.sort(rng.normal(0, 2, edge_count)).astype(np.float32)
    values = np.concatenate([[np.nan, np.inf, -np.inf, 1e30], rng.normal(10, 6, rows)])[:rows].astype(dtype)
    codes, coordinates = np.zeros(rows + 64, np.uint8), np.zeros(rows + 64, np.float32)

    bins.bin_numbers(values, 10.0, 2.0, 0.25, bins.search_table(edges), codes, coordinates)

    z = ((values.astype(float) - 10) / 2).astype(np.float32)
    expected = np.select([np.isnan(z), np.isinf(z)], [bins.MISSING, bins.INVALID], (z[:, None] > edges).sum(axis=1))
    assert codes[:rows].tolist() == expected.tolist()
    assert coordinates[:rows].tolist() == np.where(np.isnan(z), 0.25, z.clip(-4, 4)).tolist()


@pytest.mark.parametrize("rows", [0, 1, 500, 777, 9000, 20_001])
def test_counting_and_placing_bins(rows):
    rng = np.random.default_rng(rows)
    codes = rng.integers(0, bins.BINS, (3, rows + 23)).astype(np.uint8)
    counts = np.ones((3, bins.BINS), np.int64)
    bins.count_bins(codes, rows, counts)
    assert counts.tolist() == [(1 + np.bincount(line[:rows], minlength=bins.BINS)).tolist() for line in codes]

    groups, tables = rng.integers(0, 5, (3, bins.BINS)).astype(np.uint8), np.zeros((2, bins.BINS, 5), np.int32)
    bins.count_pairs(codes, rows, groups, np.array([[0, 2], [2, 1]]), tables)
    for table, (first, second) in zip(tables, [(0, 2), (2, 1)], strict=True):
        np.subtract.at(table, (codes[first, :rows], groups[second, codes[second, :rows]]), 1)
    assert not tables.any()

    places, coordinates = rng.normal(size=(2, bins.BINS)).astype(np.float32), np.zeros((2, rows + 23), np.float32)
    bins.place_bins(codes[0, :rows], places, coordinates)
    assert coordinates[:, :rows].tolist() == places[:, codes[0, :rows]].tolist()


def test_hashes_are_the_ones_that_reference_files_hold():
    buffers = string_buffers(pa.array(["skipped", *TEXTS]).slice(1))
    assert hashing.hash_strings(*buffers).tolist() == [naive.text_hash(text) | 1 for text in TEXTS]
    features = np.zeros((len(TEXTS), 32), np.float32)
    hash_ngrams(*buffers, features)
    assert features == pytest.approx(np.array([naive.ngram_features(text, 32) for text in TEXTS]), abs=1e-6)


def test_random_keys_depend_on_the_position_alone():
    expected = [(naive.split_mix((2**63 + i * 0x9E3779B97F4A7C15) & naive.MASK) >> 11) / 2**53 for i in range(5, 12)]
    assert hashing.random_keys(np.uint64(2**63), 5, 7).tolist() == expected


def test_the_hash_table_finds_what_was_put_in_and_nothing_else():
    hashes = np.random.default_rng(0).integers(1, 2**64, 400, dtype=np.uint64)
    hashes[:50] >>= np.uint64(32)  # These all collide.
    table = hashing.hash_table(hashes[:200])
    places = hashing.probe(np.append(hashes, np.uint64(0)), table)
    assert table[places[:200]].tolist() == hashes[:200].tolist()
    assert places[200:].tolist() == [-1] * 201


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_absorbing_a_value(dtype):
    hashes = np.array([0, 2**63 + 5], np.uint64)
    products = [(start + 2**32 - 1) * 0x9E3779B97F4A7C15 & naive.MASK for start in hashes.tolist()]
    hashing.absorb(np.full(2, 2**32 - 1, dtype), hashes)
    assert hashes.tolist() == [product ^ product >> 29 for product in products]


def dependent_bins(rng, rows):
    first = rng.integers(0, 64, rows)
    second = np.where(rng.random(rows) < 0.6, first // 8, rng.integers(0, 3, rows))
    return np.array([first, second], np.uint8)


def moments_of(codes):
    arguments = codes, codes.shape[1], np.array([[0, 1]])
    return dependence.cross_moments(*arguments)[0], dependence.influence_covariances(*arguments)[0]


def test_cross_moments_use_the_rows_where_both_have_a_value():
    codes = dependent_bins(np.random.default_rng(0), 500)
    codes[0, :40], codes[1, 30:60] = bins.MISSING, bins.INVALID
    moments, _ = moments_of(codes)
    assert moments[0] == 440
    assert moments[1:] / 440 == pytest.approx(naive.rank_moments(*codes[:, 60:]), abs=1e-6)
    assert not moments_of(np.full((2, 9), bins.MISSING, np.uint8))[0].any()
    assert moments_of(np.full((2, 9), 3, np.uint8))[0] == pytest.approx([9] + [0] * 9)


@pytest.mark.slow
def test_the_influence_covariance_is_the_sampling_covariance():
    rng = np.random.default_rng(1)
    simulated = 1000 * np.cov([naive.rank_moments(*dependent_bins(rng, 1000)) for _ in range(1500)], rowvar=False)
    _, predicted = moments_of(dependent_bins(rng, 200_000))
    assert np.abs(predicted - simulated).max() < 0.12 * simulated.max()
