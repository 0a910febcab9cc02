"""How pairs of columns depend on each other, from the two-way table of their bins."""

from collections.abc import Iterator

import numpy as np

from driftwatch.arrays import Codes, Floats, Ints, Singles
from driftwatch.native.bins import BINS, VALUE_BINS, count_pairs

WAVES = 3
"""A column's features are cos(kπu) for k up to this, with u the mid-rank of its bin."""
MOMENTS = WAVES * WAVES

_FREQUENCIES = np.pi * np.arange(1, WAVES + 1, dtype=np.float32)[:, None]
_PAIRS_AT_ONCE = 32


def cross_moments(bins: Codes, rows: int, pairs: Ints) -> Floats:
    """For each pair of columns of bins[column, row], over the n rows where both have a value:

    n, and then n times the cross-covariance of the two columns' features.
    """
    found = [np.zeros((0, 1 + MOMENTS))]
    for tables in _tables(bins, rows, pairs):
        counts = tables.sum(axis=2), np.ones(VALUE_BINS) @ tables
        first, second = map(_features, counts)
        found.append(np.column_stack([counts[0].sum(axis=1), (first.mT @ tables @ second).reshape(-1, MOMENTS)]))
    return np.concatenate(found)


def influence_covariances(bins: Codes, rows: int, pairs: Ints) -> Floats:
    """For each pair, the covariance of one row's influence on the cross-covariance: n times its sampling covariance.

    A row adds the product of its own features, and raises the ranks of the rows above it in either column.
    """
    found = [np.zeros((0, MOMENTS, MOMENTS))]
    for tables in _tables(bins, rows, pairs):
        shares = tables / np.maximum(tables.sum(axis=(1, 2), keepdims=True), 1)
        margins = shares.sum(axis=2), shares.sum(axis=1)
        (f, g), (f_slopes, g_slopes) = map(_features, margins), map(_slopes, margins)
        g_by_first, f_by_second = shares @ g, shares.mT @ f
        by_first, by_second = _above(_outer(f_slopes, g_by_first)), _above(_outer(f_by_second, g_slopes))

        # The influence of a row in bins (a, b) is f(a) ⊗ g(b) + by_first(a) + by_second(b).
        squares = (_outer(f, f).mT @ shares @ _outer(g, g)).reshape(-1, *[WAVES] * 4).swapaxes(2, 3)
        mixed = by_first.mT @ (_outer(f, g_by_first) + shares @ by_second) + by_second.mT @ _outer(f_by_second, g)
        covariance = squares.reshape(mixed.shape) + mixed + mixed.mT
        mean = (f.mT @ g_by_first).reshape(-1, 1, MOMENTS)
        for margin, influence in zip(margins, (by_first, by_second), strict=True):
            covariance += influence.mT @ (margin[:, :, None] * influence)
            mean += margin[:, None] @ influence
        found.append(covariance - mean.mT @ mean)
    return np.concatenate(found)


def _tables(bins: Codes, rows: int, pairs: Ints) -> Iterator[Floats]:
    """A few pairs at a time, which fit the cache."""
    own_groups = np.tile(np.arange(BINS, dtype=np.uint8), (len(bins), 1))
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        some = pairs[start : start + _PAIRS_AT_ONCE]
        count_pairs(bins, rows, own_groups, some, tables := np.zeros((len(some), BINS, BINS), np.int32))
        yield tables[:, :VALUE_BINS, :VALUE_BINS].astype(np.float64)


def _features(counts: Floats) -> Floats:
    """From counts[pair, bin], the centred features[pair, bin, wave]."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    waves = np.cos(_angles(shares)).astype(np.float64)
    return np.asarray(waves - waves @ shares[:, :, None]).mT


def _slopes(shares: Floats) -> Floats:
    """The features' derivatives by the rank."""
    return np.asarray(-_FREQUENCIES * np.sin(_angles(shares))).mT


def _angles(shares: Floats) -> Singles:
    return np.asarray((shares.cumsum(axis=1) - shares / 2).astype(np.float32)[:, None] * _FREQUENCIES)


def _outer(first: Floats, second: Floats) -> Floats:
    return (first[..., None] * second[..., None, :]).reshape(*first.shape[:2], MOMENTS)


def _above(terms: Floats) -> Floats:
    """For each bin, the sum over the bins above it and half of its own."""
    return np.asarray(terms[:, ::-1].cumsum(axis=1)[:, ::-1] - terms / 2)
