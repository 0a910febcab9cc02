"""Whether a column has changed grossly in one small slice of the rows, such as one store in forty.

Such a fault is too small a share of the table to reach `min_effect`.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array, Codes, Floats, Ints
from driftwatch.arrow.buffers import from_numpy
from driftwatch.checks.base import MIN_ROWS, NARROW, UP, Basis, Change, Check, Observation, Statistic, measured
from driftwatch.checks.histograms import GROUPS, coarse_groups, g_test, root
from driftwatch.checks.words import changed_values
from driftwatch.encode.buffers import numbers, present, value_counts
from driftwatch.encode.layout import Counts
from driftwatch.native.bins import BINS, VALUE_BINS, count_pairs
from driftwatch.phrases import Phrase, harmless, listed, numbers_apart, percent

_SMALLEST_SHARE, _LARGEST_SHARE = 0.005, 0.2
_DISCRETE_BINS = 40
_MOST_PAIRS, _MOST_PAIRS_WITH_RANGES = 1024, 256
_FEWEST_ROWS = 8
_DILUTION = 10
"""The statistic is the MMD within the slice over this, so that must be so many times `min_effect`."""
_CONFINED = 4
"""The slice's squared effect must be this many times that of the average row."""
_NEWLY_ODD = 0.02
"""A column in which this share of the rows is newly missing, invalid or unseen makes no reliable slices."""


class _Slicing:
    """Gives rows *lines* of bins: one for each column, and after those one for each 65 frequent values of a column."""

    def __init__(self, basis: Basis) -> None:
        layout, counts = basis.layout, basis.whole.summary.counts.bins
        self.tested = layout.tested if basis.segment is None else []
        self._frequent: list[tuple[int, Array]] = []
        self.columns: dict[int, int] = {}
        """For each line to slice by, its column. In a wide table only the discrete ones, as far as a budget goes."""

        is_small = (counts >= MIN_ROWS) & (counts <= _LARGEST_SHARE * counts.sum(axis=1, keepdims=True))
        plain = [i for i in self.tested if layout.encoders[i].kind in ("categorical", "numeric")]
        for i in sorted(plain, key=lambda i: layout.encoders[i].kind != "categorical"):
            if not is_small[i].any() or len(self.columns) * len(self.tested) >= _MOST_PAIRS:
                continue
            values = _sharing_bins(basis.whole, i)
            discrete = layout.encoders[i].kind == "categorical" or np.count_nonzero(counts[i]) <= _DISCRETE_BINS
            if discrete or len(values) or len(self.tested) ** 2 <= _MOST_PAIRS_WITH_RANGES:
                self.columns[i] = i
            lines = math.ceil(len(values) / (BINS - 1))
            for first in range(lines):
                self.columns[len(layout.encoders) + len(self._frequent)] = i
                self._frequent.append((i, values[first::lines]))

    def bins(self, observation: Observation) -> tuple[Codes, int]:
        """bins[line, row], and the number of rows."""
        if not self._frequent:
            return observation.encoded.bins, observation.encoded.counts.rows
        return self.sample_bins(observation), observation.summary.sample.num_rows

    def sample_bins(self, observation: Observation) -> Codes:
        lines = []
        for column, values in self._frequent:
            keys = _keys(observation, column)
            places = np.minimum(np.searchsorted(values, keys), len(values) - 1)
            lines.append(np.where(values[places] == keys, places, BINS - 1).astype(np.uint8))
        return np.ascontiguousarray(np.vstack([observation.sample_bins, *lines]))


def _keys(observation: Observation, column: int) -> Array:
    encoder = observation.layout.encoders[column]
    if encoder.kind == "categorical":
        return observation.hashes(encoder.name)
    return numbers(observation.values(encoder.name))


def _sharing_bins(reference: Observation, column: int) -> Array:
    """A column's frequent values, sorted, if a good part of its rows have one that shares its bin."""
    keys = _keys(reference, column)[:16_384]
    rows, is_number = len(keys), reference.layout.encoders[column].kind == "numeric"
    if is_number and len(np.unique(keys[:1024])) > 512:
        return keys[:0]
    bins = reference.encoded.bins[column, :rows]
    values, first, counts = np.unique(keys, return_index=True, return_counts=True)
    frequent = (counts >= max(_SMALLEST_SHARE * rows, MIN_ROWS)) & (counts <= _LARGEST_SHARE * rows)
    diluted = frequent & (counts < 0.6 * np.bincount(bins, minlength=BINS)[bins[first]])
    # Ranges serve a measurement well enough. Numbers that stand for names are nearly all frequent.
    are_names = not is_number or counts[frequent].sum() > 0.9 * rows
    if not are_names or counts[diluted].sum() <= 0.05 * rows:
        return keys[:0]
    return np.asarray(values[frequent])


class _Worst(NamedTuple):
    """For each pair of a slicing line and a tested column, the slice that changed the most."""

    neg_log_p: Floats
    effect: Floats
    bin: Ints
    rows: int


class Slices(Check):
    """For each column, the MMD in its worst slice, with a p-value that pays for all its slices.

    It is never broken. One carrier that renumbers its flights would hold an alarm open for good.
    """

    needs_whole_rows = True

    def __init__(self, basis: Basis) -> None:
        layout, self._slicing = basis.layout, _Slicing(basis)
        self._groups = np.array(list(map(coarse_groups, layout.encoders, basis.whole.summary.counts.bins)))
        sliced_by = self._slicing.columns
        pairs = [(line, tested) for tested in self._slicing.tested for line in sliced_by if sliced_by[line] != tested]
        self._pairs = np.array(pairs, np.int64).reshape(-1, 2)
        self._slicers = np.array([sliced_by[line] for line, _ in pairs], np.int64)
        tested, self._firsts, self._owners = np.unique(self._pairs[:, 1], return_index=True, return_inverse=True)
        worst = Statistic("MMD in the worst slice", (), "mmd", UP, width=NARROW, relative=True, conditional=True)
        self.statistics = [replace(worst, columns=(layout.names[i],)) for i in tested.tolist()]

    def follow(self, basis: Basis) -> None:
        self._usual, self._odd = basis.whole, _odd_shares(basis.whole.summary.counts)
        self._before = self._tables(basis.whole)
        self._rows = self._before.sum(axis=2)
        self._shares = self._rows / np.maximum(self._rows.sum(axis=1, keepdims=True), 1)
        self._histograms = self._before / np.maximum(self._rows, 1)[:, :, None]
        self._norms = _dot(self._histograms, self._histograms)
        self._small = (self._shares <= _LARGEST_SHARE) & (self._rows >= _FEWEST_ROWS)
        self._log_slices = np.log(np.maximum(np.bincount(self._owners, self._small.sum(axis=1)), 1))

    def measure(self, observation: Observation) -> Floats:
        worst = self._worst(observation)
        evidence = np.maximum.reduceat(worst.neg_log_p, self._firsts)
        is_worst = (worst.neg_log_p == evidence[self._owners]) & (worst.neg_log_p > 0)
        effect = np.maximum.reduceat(worst.effect * is_worst, self._firsts) / _DILUTION
        stderr = np.square(effect) / np.maximum(evidence, 1)
        return measured(effect, worst.rows, stderr, np.maximum(evidence - self._log_slices, 0))

    def describe(self, change: Change) -> Phrase:
        worst = self._worst(change.now)
        pair = np.argmax(np.where(self._owners == change.index, worst.neg_log_p, -1))
        [name], slicer = change.statistic.columns, change.now.layout.names[self._slicers[pair]]

        def within(observation: Observation, column: str) -> pa.Array:
            inside = self._slicing.sample_bins(observation)[self._pairs[pair, 0]] == worst.bin[pair]
            return observation.values(column).take(from_numpy(np.flatnonzero(inside)))

        layout, now = change.now.layout, within(change.now, name)
        words = changed_values(layout.encoder(name), within(self._usual, name), now)
        rows = f"in the {percent(len(now) / change.now.summary.sample.num_rows)} of rows where"
        where = _condition(slicer, within(change.now, slicer), layout.encoder(slicer).kind == "numeric")
        return Phrase(f"{words} {rows} {where}", f"{words.redacted} {rows} {where.redacted}")

    def _tables(self, observation: Observation) -> Array:
        tables = np.zeros((len(self._pairs), BINS, GROUPS), np.int32)
        count_pairs(*self._slicing.bins(observation), self._groups, self._pairs, tables)
        return tables.astype(np.float32)

    def _worst(self, observation: Observation) -> _Worst:
        tables = self._tables(observation)
        rows = tables @ np.ones(GROUPS, np.float32)
        total, divisor = max(rows[0].sum(), 1), np.maximum(rows, 1)
        norms = _dot(tables, tables) / np.square(divisor)
        distance = norms - 2 * _dot(tables, self._histograms) / divisor + self._norms
        bias = (1 - norms) / np.maximum(rows - 1, 1) + (1 - self._norms) / np.maximum(self._rows - 1, 1)
        squared = np.where((rows > 1) & (self._rows > 1), distance - bias, 0)

        # Where rows have moved into a slice or out of it, the fault is in the slicing column.
        expected = self._shares * total
        steady = np.abs(rows - expected) <= 0.3 * expected + 2.5 * np.sqrt(expected)
        steady &= (_odd_shares(observation.summary.counts) < self._odd + _NEWLY_ODD)[self._slicers, None]
        eligible = self._small & steady & (rows >= _FEWEST_ROWS)
        worst = np.arange(len(rows)), np.argmax(np.where(eligible, rows * squared, -np.inf), axis=1)

        # A broken join changes some slices grossly too, but it also disturbs the average row of one of the columns.
        columns, disturbed = np.column_stack([self._slicers, self._pairs[:, 1]]), np.zeros(len(self._groups))
        np.maximum.at(disturbed, columns, np.einsum("ps,ps->p", rows, squared)[:, None] / total)
        confined = eligible.any(axis=1) & (squared[worst] > _CONFINED * disturbed[columns].max(axis=1))
        neg_log_p = g_test(self._before[worst].astype(np.float64), tables[worst].astype(np.float64)) * confined
        return _Worst(neg_log_p, root(squared[worst]), worst[1], int(rows[0].sum()))


def _condition(name: str, values: pa.Array, is_number: bool) -> Phrase:
    """What the rows of a slice have in common, given their `values` in the column that makes it."""
    if not present(values).any():
        return harmless(f"{name} is missing")
    if not is_number:
        labels = list(value_counts(values))
        return Phrase(f"{name} {'=' if len(labels) == 1 else 'is one of'} {listed(labels, 3)}", f"{name} has one value")
    low, high = numbers_apart(float(np.nanmin(numbers(values))), float(np.nanmax(numbers(values))))
    return Phrase(f"{name} = {low}" if low == high else f"{name} is {low} to {high}", f"{name} lies in one range")


def _odd_shares(counts: Counts) -> Floats:
    return np.asarray(
        (counts.bins[:, VALUE_BINS:].sum(axis=1) + counts.unseen) / np.maximum(counts.bins.sum(axis=1), 1)
    )


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("psg,psg->ps", first, second))
