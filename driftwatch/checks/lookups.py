"""Whether a column can still be told from its best partners by a look-up table. This sees broken joins.

Rank features cannot: categories have no order, so a near-exact dependence between two of them reads as a weak one.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from driftwatch.arrays import Codes, Floats, Ints
from driftwatch.checks.base import Basis, Change, Check, Judgement, Observation, Test, sizes
from driftwatch.checks.collapse import fall_neg_log_p, level, level_stats
from driftwatch.encode.buffers import Rows
from driftwatch.encode.categorical import CategoricalEncoder, value_hashes
from driftwatch.encode.layout import Layout
from driftwatch.native.bins import BINS, VALUE_BINS
from driftwatch.phrases import Phrase, harmless

_MOST_COLUMNS, _PARTNERS, _MOST_KEYS = 16, 2, 4096
_CHOOSING_ROWS, _MEASURED_ROWS = 4096, 2048
_LEAST_GAIN = 0.02
_PRIOR_ROWS = 2


class _Coded:
    """Some rows' columns as the keys of look-up tables, and as the bins that those predict."""

    def __init__(self, layout: Layout, rows: Rows, bins: Codes | None = None) -> None:
        self.bins = (layout.encode(rows).bins if bins is None else bins)[:, : rows.num_rows].astype(np.int64)
        self.keys = [
            np.minimum(encoder.ranks(value_hashes(layout.tested_values(rows, encoder.name))) + 1, _MOST_KEYS)
            if isinstance(encoder, CategoricalEncoder)
            else line
            for encoder, line in zip(layout.encoders, self.bins, strict=True)
        ]


class Lookups(Check):
    """A row's gain is how much likelier its key makes its bin, less what shuffled rows would gain.

    Tables are learned from each half of the reference, so that each half's own gain is measured on the other's table.
    """

    weight = 0.1
    windows = "preferred"
    gross_effect = 0.05
    special_effect = np.inf

    def __init__(self, basis: Basis) -> None:
        layout, counts = basis.layout, basis.whole.summary.counts.bins
        varied = [i for i in layout.tested if np.count_nonzero(counts[i, :VALUE_BINS]) > 1]
        labels = [i for i in varied if layout.encoders[i].kind == "categorical"]
        has_room = bool(labels) or len(varied) <= _MOST_COLUMNS
        plain = [i for i in varied if has_room and layout.encoders[i].kind == "numeric"]
        labels = labels[: max(_MOST_COLUMNS - len(plain), _MOST_COLUMNS * 3 // 4)]
        self._columns = columns = [*labels, *plain][:_MOST_COLUMNS]
        self._layout = replace(layout, encoders=tuple(layout.encoders[i] for i in columns))
        self._pairs: list[tuple[int, int]] = []
        self._tables: list[list[Floats]] = []
        self._middle = 0
        self.baseline = self._learn(basis) if len(columns) > 1 else np.zeros((0, 5))
        self.tests = [Test("lookup", (self._layout.names[t], self._layout.names[k])) for t, k in self._pairs]

    def _learn(self, basis: Basis) -> Floats:
        usable, sample = basis.usable(*basis.layout.names), basis.whole.summary.sample
        parts = [sample.slice(start, sample.num_rows // 2) for start in (0, sample.num_rows // 2)]
        if len(usable) >= 2:
            self._middle = usable[len(usable) // 2]
            parts = [basis.pooled(side).sample for side in (usable[: len(usable) // 2], usable[len(usable) // 2 :])]
        halves = [_Coded(self._layout, part) for part in parts]

        def chosen_gain(pair: tuple[int, int]) -> float:
            keys, bins = (codes[:: 1 + len(codes) // _CHOOSING_ROWS] for codes in _codes(halves[1], pair))
            rows, gain, noise = _gain(_table(*_codes(halves[0], pair)), keys, bins)
            return gain * (gain > 8 * noise) if rows else 0

        gains = {pair: chosen_gain(pair) for pair in itertools.permutations(range(len(self._layout.names)), 2)}
        for target in range(len(self._layout.names)):
            best = sorted((pair for pair in gains if pair[0] == target), key=lambda pair: -gains[pair])[:_PARTNERS]
            self._pairs += [pair for pair in best if gains[pair] > _LEAST_GAIN and pair[::-1] not in self._pairs]
        self._tables = [[_table(*_codes(half, pair)) for half in halves] for pair in self._pairs]
        return self._stats(halves[0], [1])

    def measure(self, observation: Observation) -> Floats:
        bins = None if observation.place is None else observation.encoded.bins[self._columns]  # Of the sample itself
        halves = [0, 1] if observation.place is None else [int(observation.place < self._middle)]
        return self._stats(_Coded(self._layout, observation.summary.sample.slice(0, _MEASURED_ROWS), bins), halves)

    def _stats(self, coded: _Coded, halves: Sequence[int]) -> Floats:
        """Beside the statistics of a level, the variance of the total gain of shuffled rows."""
        found = [
            [_gain(tables[half], *_codes(coded, pair)) for half in halves]
            for pair, tables in zip(self._pairs, self._tables, strict=True)
        ]
        rows, gain, noise = np.reshape(found, (-1, len(halves), 3)).mean(axis=1).T
        return np.column_stack([level_stats(rows, rows * gain), np.square(rows * noise)])

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        now, before, noise = level(stats), level(baseline), np.sqrt(stats[:, 4]) / sizes(stats)
        # Gains that are there spread more than those of shuffled rows do.
        sampling = -special.log_ndtr(-(before - now) / np.maximum(1.5 * noise, 1e-9))
        neg_log_p = np.minimum(sampling, fall_neg_log_p(stats, baseline, noise))
        lost = (now < before / 3) & (stats[:, 0] > 0) & (noise > 0)
        return Judgement(neg_log_p, np.sqrt(np.clip(before - now, 0, 1)), calibrated=True).only(lost)

    def position(self, stats: Floats, typical: Floats) -> Floats:
        return np.asarray(level(stats) * np.sqrt(typical) * 4)[:, None]

    def describe(self, change: Change) -> Phrase:
        target, key = self.tests[change.index].columns
        left = max(float(level(change.now)), 0) / max(float(level(change.before)), 1e-9)
        return harmless(f"{key} tells {left:.0%} as much about {target} as it did")


def _codes(coded: _Coded, pair: tuple[int, int]) -> tuple[Ints, Ints]:
    """The keys and the bins of a pair of target and key. Missing targets have their own test."""
    there = coded.bins[pair[0]] < VALUE_BINS
    return coded.keys[pair[1]][there], coded.bins[pair[0]][there]


def _table(keys: Ints, bins: Ints) -> Floats:
    """For each key and bin, a bounded form of their pointwise mutual information. The last row is for unknown keys."""
    counts = np.bincount(keys * BINS + bins, minlength=(keys.max(initial=0) + 2) * BINS).reshape(-1, BINS)
    overall = (counts.sum(axis=0) + 1e-3) / (len(bins) + 1)
    given = (counts + _PRIOR_ROWS * overall) / (counts.sum(axis=1, keepdims=True) + _PRIOR_ROWS)
    return np.asarray((given - overall) / (given + overall), np.float32)


def _gain(table: Floats, keys: Ints, bins: Ints) -> tuple[int, float, float]:
    """The rows, their mean gain over every shuffling of them, and its standard deviation between shufflings."""
    if (rows := len(keys)) < 2:
        return 0, 0, 0
    keys = np.minimum(keys, len(table) - 1)
    key_shares, bin_shares = np.bincount(keys) / rows, np.bincount(bins, minlength=BINS) / rows
    met = np.flatnonzero(key_shares)
    by_key, by_bin = table[met] @ bin_shares, key_shares[met] @ table[met]
    shuffled = by_bin @ bin_shares
    variance = key_shares[met] @ (np.square(table[met]) @ bin_shares - np.square(by_key))
    variance -= np.square(by_bin) @ bin_shares - shuffled**2
    return rows, float(table[keys, bins].mean() - shuffled), float(np.sqrt(variance / rows)) if variance > 1e-7 else 0.0
