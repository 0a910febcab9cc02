"""Whether two columns go together as they did. This is what sees a broken join, in which no column changes."""

import math
from dataclasses import replace

import numpy as np

from driftwatch.arrays import Codes, Floats, Ints
from driftwatch.checks.base import DOWN, UP, Basis, Change, Check, Observation, Statistic, measured
from driftwatch.checks.histograms import root
from driftwatch.encode.categorical import CategoricalEncoder
from driftwatch.native.bins import BINS, VALUE_BINS
from driftwatch.native.dependence import MOMENTS, WAVES, cross_moments, influence_covariances
from driftwatch.phrases import Phrase, harmless, quoted
from driftwatch.stats.moments import spectrum_log_tail

_PARTNERS = 2
_ALL_PAIRS_UP_TO = 12
"""With more columns than this, each one keeps only its most dependent partners."""
_CHOOSING_ROWS = 1024
_PSEUDO_ROWS = 2
"""Two rare flags that meet once are no Gaussian event, so every variance gets this many rows' worth added."""

_MOST_COLUMNS, _MOST_KEYS = 16, 4096
_TABLE_ROWS, _MEASURED_ROWS = 16_384, 2048
_LEAST_GAIN = 0.02
_PRIOR_ROWS = 2
_LOOKUP = Statistic("", (), "level", DOWN, least=0.9, gross=1.2, weight=2, width=0.9, relative=True, of_values=True)


def _varied_columns(basis: Basis) -> list[int]:
    counts = basis.whole.summary.counts.bins
    return [i for i in basis.layout.tested if np.count_nonzero(counts[i, :VALUE_BINS]) > 1]


class Dependence(Check):
    """How far the cross-covariance of two columns' rank features has moved. Its squared norm is an HSIC.

    Ranks are taken within the observed rows, so a column that merely shifts leaves its pairs alone.
    """

    needs_whole_rows = True

    def __init__(self, basis: Basis) -> None:
        names, varied, sample = basis.layout.names, _varied_columns(basis), basis.whole.encoded
        # The winners among many pairs owe something to luck, so other rows must set their baseline.
        self._spent = 0 if len(varied) <= _ALL_PAIRS_UP_TO else min(_CHOOSING_ROWS, sample.counts.rows // 4)
        if self._spent:
            chosen = _most_dependent(sample.bins[varied, : self._spent])
        else:
            chosen = np.column_stack(np.triu_indices(len(varied), 1))
        self._pairs = np.ascontiguousarray(np.array(varied, np.int64)[chosen])
        covariances = influence_covariances(*self._unspent(basis), self._pairs)
        self._spectrum = np.maximum(np.linalg.eigvalsh(covariances), 0)
        weight = min(40 / max(len(self._pairs), 1), 10)
        pair = Statistic("", (), "mmd", UP, gross=0.15, weight=weight, relative=True, of_values=True)
        self.statistics = [
            replace(pair, name=f"change in dependence on {quoted(names[b])}", columns=(names[a], names[b]))
            for a, b in self._pairs.tolist()
        ]

    def follow(self, basis: Basis) -> None:
        self._before = cross_moments(*self._unspent(basis), self._pairs)

    def measure(self, observation: Observation) -> Floats:
        now = observation.once(self._moments, "")
        m, n = (np.maximum(sums[:, :1], 1) for sums in (self._before, now))
        distance = np.square(now[:, 1:] / n - self._before[:, 1:] / m).sum(axis=1)
        noise = 1 / m + 1 / n
        variances = (self._spectrum + _PSEUDO_ROWS * noise) * noise
        c1, c2, c4 = ((variances**power).sum(axis=1) for power in (1, 2, 4))
        rows = np.where((m > 1) & (n > 1), n, 0)[:, 0]
        neg_log_p = -spectrum_log_tail(distance, c1, c2, c4)
        return measured(root(distance - c1) / WAVES, rows, root(2 * c2) / MOMENTS, neg_log_p)

    def describe(self, change: Change) -> Phrase:
        before, now = (_strength(sums[change.index]) for sums in (self._before, change.now.once(self._moments, "")))
        form = ", of another form" if abs(now - before) < change.value and change.has_drifted else ""
        return harmless(f"dependence {before:.2f} -> {now:.2f}{form}")

    def _moments(self, observation: Observation, _: str) -> Floats:
        return cross_moments(observation.encoded.bins, observation.encoded.counts.rows, self._pairs)

    def _unspent(self, basis: Basis) -> tuple[Codes, int]:
        sample = basis.whole.encoded
        spent = min(self._spent, sample.counts.rows // 4)
        return np.ascontiguousarray(sample.bins[:, spent:]), sample.counts.rows - spent


def _strength(sums: Floats) -> float:
    """A pair's dependence, from 0 for none to 1 for two continuous columns in lockstep."""
    rows, *moments = sums.tolist()
    rows = max(rows, 1)
    return min(math.sqrt(max((math.hypot(*moments) / rows) ** 2 * 4 / WAVES - WAVES / rows, 0)), 1)


def _most_dependent(bins: Codes) -> Ints:
    """For each column of bins[column, row], its best partners, by one product of all columns' rank features."""
    columns, rows = bins.shape
    counts = np.array([np.bincount(line, minlength=BINS) for line in bins])
    ranks = (counts.cumsum(axis=1) - counts / 2) / max(rows, 1)
    waves = np.cos(np.pi * np.arange(1, 3)[:, None, None] * ranks).astype(np.float32)
    features = np.take_along_axis(waves, bins[None].astype(np.int64), axis=2).reshape(2 * columns, rows)
    features -= features.sum(axis=1, keepdims=True) / max(rows, 1)
    strength = np.square(features @ features.T).reshape(2, columns, 2, columns).sum(axis=(0, 2))
    np.fill_diagonal(strength, -1)
    partners = np.argpartition(-strength, _PARTNERS, axis=1)[:, :_PARTNERS]
    pairs = np.column_stack([np.repeat(np.arange(columns), _PARTNERS), partners.ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0)


class Lookups(Check):
    """How well a look-up table still tells a column from its best partners.

    Categories have no order, so ranks understate their dependence. A row's gain is how much likelier its key makes its
    bin, less what shuffled rows would gain.
    """

    needs_whole_rows = True

    def __init__(self, basis: Basis) -> None:
        layout, varied = basis.layout, _varied_columns(basis)
        labels = [layout.names[i] for i in varied if layout.encoders[i].kind == "categorical"]
        has_room = bool(labels) or len(varied) <= _MOST_COLUMNS
        plain = [layout.names[i] for i in varied if has_room and layout.encoders[i].kind == "numeric"]
        labels = labels[: max(_MOST_COLUMNS - len(plain), _MOST_COLUMNS * 3 // 4)]
        names = [*labels, *plain][:_MOST_COLUMNS]

        learning, held_out = _halves(basis)
        self.statistics = []
        for target in names:
            gains = {}
            for key in names:
                if key != target:
                    table = _Table(*_codes(basis.whole, (target, key), learning))
                    gain, _, noise = table.gain(*_codes(basis.whole, (target, key), held_out))
                    gains[key] = gain if gain > 8 * noise else 0
            for key in sorted(gains, key=lambda key: -gains[key])[:_PARTNERS]:
                if gains[key] > _LEAST_GAIN and not any(s.columns == (key, target) for s in self.statistics):
                    # The scale is logarithmic down to a seventh of the usual gain, so only a collapse is large.
                    name, scale = f"told by {quoted(key)}", gains[key] / 7
                    self.statistics.append(replace(_LOOKUP, name=name, columns=(target, key), scale=scale))

    def follow(self, basis: Basis) -> None:
        learning, _ = _halves(basis)
        self._tables = [_Table(*_codes(basis.whole, s.columns, learning)) for s in self.statistics]

    def measure(self, observation: Observation) -> Floats:
        return self._gains(observation, slice(_MEASURED_ROWS))

    def measure_basis(self, basis: Basis) -> Floats:
        return self._gains(basis.whole, _halves(basis)[1])

    def describe(self, change: Change) -> Phrase:
        target, key = change.statistic.columns
        left = max(change.value, 0) / max(change.expected, 1e-9)
        return harmless(f"{key} tells {left:.0%} as much about {target} as it did")

    def _gains(self, observation: Observation, rows: slice) -> Floats:
        found = []
        for statistic, table in zip(self.statistics, self._tables, strict=True):
            gain, count, noise = table.gain(*_codes(observation, statistic.columns, rows))
            # Gains that are there spread more than those of shuffled rows do.
            found.append((gain, count if noise else 0, 1.5 * noise / math.hypot(3 * statistic.scale, gain)))
        return measured(*np.transpose(found))


def _halves(basis: Basis) -> tuple[slice, slice]:
    """The sampled rows that a table is learned from, and some others to try it on."""
    held = min(_MEASURED_ROWS, basis.whole.summary.sample.num_rows // 4)
    return slice(held, held + _TABLE_ROWS), slice(held)


def _bins(observation: Observation, name: str) -> Ints:
    rows = min(observation.summary.sample.num_rows, _MEASURED_ROWS + _TABLE_ROWS)
    return observation.sample_bins[observation.layout.names.index(name), :rows].astype(np.int64)


def _keys(observation: Observation, name: str) -> Ints:
    """Categories have a key each, even those that share a bin."""
    encoder, bins = observation.layout.encoder(name), observation.once(_bins, name)
    if not isinstance(encoder, CategoricalEncoder) or encoder.named == len(encoder.known):
        return bins
    return np.minimum(encoder.ranks(observation.hashes(name)[: len(bins)]) + 1, _MOST_KEYS)


def _codes(observation: Observation, pair: tuple[str, ...], rows: slice) -> tuple[Ints, Ints]:
    """Of some sampled rows: their keys, and their target's bins. Missing targets have their own statistic."""
    target, key = pair
    keys, bins = observation.once(_keys, key)[rows], observation.once(_bins, target)[rows]
    there = bins < VALUE_BINS
    return (keys, bins) if there.all() else (keys[there], bins[there])


class _Table:
    """For each key and bin, a bounded form of their pointwise mutual information. The last key is the unknown one."""

    def __init__(self, keys: Ints, bins: Ints) -> None:
        counts = np.bincount(keys * VALUE_BINS + bins, minlength=(keys.max(initial=0) + 2) * VALUE_BINS)
        counts = counts.reshape(-1, VALUE_BINS).astype(np.float32)
        overall = (counts.sum(axis=0) + 1e-3) / (len(bins) + 1)
        given = (counts + _PRIOR_ROWS * overall) / (counts.sum(axis=1, keepdims=True) + _PRIOR_ROWS)
        self._scores = (given - overall) / (given + overall)

    def gain(self, keys: Ints, bins: Ints) -> tuple[float, int, float]:
        """The mean gain over every shuffling of some rows, their number, and its deviation between shufflings."""
        if (rows := len(keys)) < 2:
            return 0, 0, 0
        keys = np.minimum(keys, len(self._scores) - 1)
        key_counts, bin_shares = np.bincount(keys), (np.bincount(bins, minlength=VALUE_BINS) / rows).astype(np.float32)
        met = key_counts.nonzero()[0]
        scores, key_shares = self._scores[met], (key_counts[met] / rows).astype(np.float32)
        by_key, by_bin = scores @ bin_shares, key_shares @ scores
        shuffled = float(by_bin @ bin_shares)
        variance = float(key_shares @ (np.square(scores) @ bin_shares - np.square(by_key)))
        variance -= float(np.square(by_bin) @ bin_shares) - shuffled**2
        gain = float(self._scores[keys, bins].sum()) / rows - shuffled
        return gain, rows, math.sqrt(variance / rows) if variance > 1e-6 else 0.0
