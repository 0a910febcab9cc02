"""Telling shares of a column: missing, invalid, zero, far-out or new values, values that have gone, and lost columns.

Rare corruption barely moves a column's MMD, and a share can be steady in a column whose values swing widely.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from driftwatch.arrays import Array, Floats
from driftwatch.checks.base import (
    DOWN,
    FEWEST_WINDOWS,
    MIN_ROWS,
    NARROW,
    PLAIN,
    UP,
    Basis,
    Change,
    Check,
    Observation,
    Statistic,
    shares,
)
from driftwatch.checks.histograms import binned_numbers
from driftwatch.checks.words import moved_values, odd_values
from driftwatch.encode.buffers import numbers, present, strings
from driftwatch.encode.categorical import CategoricalEncoder, value_hashes
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.layout import Encoded
from driftwatch.native.bins import BINS, INVALID, MISSING, VALUE_BINS
from driftwatch.phrases import Phrase, harmless, listed, quoted

_GROSS_SHARE = 0.05
_COMPANION_ROWS = 8192
_FEW_VALUES = 12
_COMMON, _COMMON_AMONG_FEW = 0.03, 0.005
_NOVELTY_ROWS = 2048
_EXPECTED_VALUES = 15
"""A sparse key can be absent by chance. A column counts as lost if this many values should have come."""


class Rates(Check):
    """Counted over all rows. The missing share is of those, and the others are of the rows that have a value."""

    needs_sample = False

    def __init__(self, basis: Basis) -> None:
        layout = basis.layout
        declared = layout.row_keys.declared
        self.fewest_rows = 1 if basis.is_thin else MIN_ROWS
        watched = [
            (i, statistic, bins)
            for i, encoder in enumerate(layout.encoders)
            for statistic, bins in _rates_of(encoder, encoder.name in declared or basis.is_thin)
        ]
        # A storm empties departure and arrival times alike, by any amount. One of them alone going missing is a fault.
        companions = _companions(basis.whole.encoded)
        self._companions, self._excesses = list(companions.values()), slice(len(watched), None)
        for i, other in companions.items():
            name, given = f"missing beyond {quoted(layout.names[other])}", layout.names[other]
            excess = Statistic(name, (layout.names[i],), "share", UP, gross=_GROSS_SHARE, corruption=True, form=True)
            watched.append((i, replace(excess, width=PLAIN, given=given), [MISSING]))

        self.statistics = [statistic for _, statistic, _ in watched]
        self._columns = np.array([i for i, _, _ in watched])
        self._bins = np.zeros((len(watched), BINS), np.int64)
        for row, (_, _, bins) in zip(self._bins, watched, strict=True):
            row[bins] = 1
        self._of_all_rows, self._unseen = self._bins[:, MISSING] == 1, ~self._bins.any(axis=1)

    def measure(self, observation: Observation) -> Floats:
        counts = observation.summary.counts
        histograms = counts.bins[self._columns]
        rows = histograms.sum(axis=1) - np.where(self._of_all_rows, 0, histograms[:, MISSING])
        hits = np.where(self._unseen, counts.unseen[self._columns], (histograms * self._bins).sum(axis=1)).astype(float)
        beside = counts.bins[self._companions]
        explained = beside[:, MISSING] / np.maximum(beside.sum(axis=1), 1) * rows[self._excesses]
        hits[self._excesses] = np.maximum(hits[self._excesses] - explained, 0)
        return shares(np.column_stack([hits, rows]))

    def measure_basis(self, basis: Basis) -> Floats:
        lines = self.measure(basis.whole)
        lines[self._unseen, 1] /= 3  # The Good-Turing estimate varies about three times as much as a counted share.
        return lines

    def describe(self, change: Change) -> Phrase:
        statistic, encoder = change.statistic, change.now.layout.encoders[self._columns[change.index]]
        if statistic.given:
            return harmless(f"{statistic.name} {change.shares}")
        now = change.now.values(encoder.name)
        if statistic.name == "far out" and change.value > 0.5 and len(now):  # The bulk has moved.
            return moved_values(encoder, change.before(encoder.name), now)
        return odd_values(encoder, statistic.name, change.shares, lambda: change.before(encoder.name), now)


def _rates_of(encoder: Encoder, is_strict: bool) -> Iterator[tuple[Statistic, list[int]]]:
    """Each share that is watched in a column, with its bins. If it `is_strict`, a first missing value is drift."""
    share = Statistic("", (encoder.name,), "share", gross=_GROSS_SHARE, weight=2, width=PLAIN, form=True)
    missing = replace(share, name="missing", corruption=True)
    yield replace(missing, gross=0, constraint=True) if is_strict else missing, [MISSING]
    if numeric := binned_numbers(encoder):
        yield replace(share, name="invalid", corruption=True), [INVALID]
        zero = replace(share, name="zero", direction=UP, gross=0.1, odds=3, width=NARROW, of_values=True)
        yield zero, [numeric.zero_bin]
        if far := [index for index in np.flatnonzero(numeric.far_bins()).tolist() if index != numeric.zero_bin]:
            yield Statistic("far out", share.columns, "share", UP, corruption=True, of_values=True), far
    if isinstance(encoder, CategoricalEncoder):
        # An open set of categories always brings new values, so only a multiple of that trickle is news.
        unseen = replace(share, name="unseen", direction=UP, odds=2, gross=0.2, width=NARROW)
        yield replace(unseen, relative=True, of_bulk=True, of_values=True), []


def _companions(sample: Encoded) -> dict[int, int]:
    """For each column that goes missing together with another, that other one."""
    missing = sample.bins[:, : min(sample.counts.rows, _COMPANION_ROWS)] == MISSING
    gappy = np.flatnonzero((missing.sum(axis=1) >= 10) & ~missing.all(axis=1))
    gaps = missing[gappy].astype(np.float32)
    both, each = gaps @ gaps.T, gaps.sum(axis=1)
    # The difference of two counts is itself a count only if one column's gaps lie within the other's.
    overlap = np.where(both >= 0.995 * np.minimum.outer(each, each), both / np.maximum.outer(each, each), 0)
    np.fill_diagonal(overlap, 0)
    return {int(i): int(gappy[row.argmax()]) for i, row in zip(gappy, overlap, strict=True) if row.max() >= 0.5}


class CommonValue(NamedTuple):
    """A value that has a bin to itself, or else all the values but the one in that bin."""

    name: str
    column: int
    bin: int
    label: Phrase
    is_category: bool
    """False for one number among many."""
    is_named: bool = True


def common_values(basis: Basis) -> Iterator[CommonValue]:
    """The common values of categories and of numbers. Where one dominates, also all the others."""
    layout, bins = basis.layout, basis.whole.sample_bins
    for i in layout.tested:
        encoder, counts = layout.encoders[i], basis.whole.summary.counts.bins[i, :VALUE_BINS]
        parts, has_few = counts / max(counts.sum(), 1), int(np.count_nonzero(counts)) <= _FEW_VALUES
        if isinstance(encoder, CategoricalEncoder):
            parts = parts[: encoder.named]
        elif encoder.kind != "numeric":
            continue
        is_category, values = has_few or encoder.kind != "numeric", basis.whole.values(encoder.name)
        for index in np.flatnonzero(parts >= (_COMMON_AMONG_FEW if has_few else _COMMON)).tolist():
            rows = np.flatnonzero(bins[i] == index)
            if not len(rows) or (not is_category and np.ptp(numbers(values)[rows])):
                continue
            value = quoted(strings(values.slice(rows[0], 1))[0].as_py())
            yield CommonValue(encoder.name, i, index, Phrase(value, f"value {index + 1}"), is_category)
            if is_category and 0.5 < parts[index] < 1 - _COMMON_AMONG_FEW and np.count_nonzero(counts) > 2:
                others = Phrase(f"all values but {value}", "all values but one")
                yield CommonValue(encoder.name, i, index, others, is_category, is_named=False)


class Presence(Check):
    """Whether a value that is always there has gone."""

    def __init__(self, basis: Basis) -> None:
        self._values = list(common_values(basis))
        gone = Statistic("", (), "share", DOWN, odds=50, width=NARROW, corruption=True)
        self.statistics = []
        for value in self._values:
            # A lost number is no break by itself, since prices change.
            own = replace(gone, gross=_GROSS_SHARE) if value.is_category else replace(gone, of_values=True)
            self.statistics.append(replace(own, name=value.label.after("presence of "), columns=(value.name,)))

    def measure(self, observation: Observation) -> Floats:
        counts, found = observation.summary.counts.bins, []
        rows = counts[:, :VALUE_BINS].sum(axis=1).tolist()
        for value in self._values:
            hits, total = counts[value.column, value.bin], rows[value.column]
            found.append((hits if value.is_named else total - hits, total))
        return shares(found)

    def describe(self, change: Change) -> Phrase:
        value = self._values[change.index]
        if value.is_named:
            return Phrase(f"{value.label} has gone ({change.shares})", f"one value has gone ({change.shares})")
        return Phrase(*(f"{label} have gone ({change.shares})" for label in (value.label, value.label.redacted)))


_SELDOM_SEEN = Statistic("seldom seen", (), "share", UP, gross=0.25, odds=2, width=PLAIN, of_values=True)


class Novelty(Check):
    """The share of values that recent windows lack, for categories and for numbers that keep to a list.

    It stays level while a catalogue turns over, and jumps when codes, prices or units change.
    """

    def __init__(self, basis: Basis) -> None:
        self.statistics = []
        for encoder in basis.layout.encoders:
            if encoder.kind not in ("numeric", "categorical"):
                continue
            distinct, _, rows = basis.whole.once(_distinct, encoder.name)
            if len(distinct) < 0.5 * rows:
                # A new tariff brings some new prices, and only a change of unit or scale brings many.
                is_label = encoder.kind == "categorical"
                share = replace(_SELDOM_SEEN, columns=(encoder.name,), least=0.05 if is_label else 0.15, form=is_label)
                self.statistics.append(replace(share, needs_past=True, relative=True))

    def follow(self, basis: Basis) -> None:
        names = (statistic.columns[0] for statistic in self.statistics)
        self._known = {name: _known_values(basis.windows.get(name, ()), name) for name in names}

    def measure(self, observation: Observation) -> Floats:
        found = []
        for name, known in self._known.items():
            if known is None:
                found.append((0, 0))
            else:
                distinct, copies, rows = observation.once(_distinct, name)
                found.append((copies[~_among(distinct, known)].sum(), rows))
        return shares(found)

    def describe(self, change: Change) -> Phrase:
        [name], hidden = change.statistic.columns, f"seldom seen values {change.shares}"
        values, known = change.now.values(name).slice(0, _NOVELTY_ROWS), self._known[name]
        assert known is not None
        rows = np.flatnonzero(present(values))
        rows = rows[~_among(_keys(change.now, name), known)]
        _, first, copies = np.unique(value_hashes(values)[rows], return_index=True, return_counts=True)
        commonest = [strings(values.slice(row, 1))[0].as_py() for row in rows[first[np.argsort(-copies)[:2]]]]
        return Phrase(f"{hidden}, such as {listed(commonest)}", hidden)


def _keys(observation: Observation, name: str) -> Array:
    """Some of a column's values, in a form that can be sorted."""
    values = observation.values(name).slice(0, _NOVELTY_ROWS)
    if observation.layout.encoder(name).kind == "categorical":
        return np.asarray(observation.hashes(name)[: len(values)][present(values)])
    with np.errstate(over="ignore"):
        return np.asarray(numbers(values).astype(np.float32)[present(values)])


def _distinct(observation: Observation, name: str) -> tuple[Array, Array, int]:
    keys = _keys(observation, name)
    distinct, copies = np.unique(keys, return_counts=True)
    return distinct, copies, len(keys)


def _known_values(windows: Sequence[Observation], name: str) -> Array | None:
    """The values that several windows had, so that a few broken windows make no value known."""
    if len(windows) < FEWEST_WINDOWS:
        return None
    values, seen = np.unique(
        np.concatenate([window.once(_distinct, name)[0] for window in windows]), return_counts=True
    )
    return values[seen > min(len(windows) // 14, 3)]


def _among(values: Array, known: Array) -> Array:
    if not len(known):
        return np.zeros(len(values), np.bool_)
    return np.asarray(known[np.minimum(np.searchsorted(known, values), len(known) - 1)] == values)


class Schema(Check):
    """Whether a column is absent altogether."""

    def __init__(self, basis: Basis) -> None:
        self._names, counts = basis.layout.names, basis.whole.summary.counts.bins
        self._filled = (1 - counts[:, MISSING] / np.maximum(counts.sum(axis=1), 1)).tolist()
        self.statistics = [
            Statistic("absent", (name,), "share", UP, gross=0, weight=0, constraint=True, form=True)
            for name in (self._names if basis.segment is None else ())
        ]

    def measure(self, observation: Observation) -> Floats:
        summary, found = observation.summary, []
        there, has_values = set(summary.sample.column_names), summary.counts.bins[:, :MISSING].sum(axis=1).tolist()
        for name, filled, has_value in zip(self._names, self._filled, has_values, strict=True):
            is_lost = name not in there and not has_value and filled * summary.rows >= _EXPECTED_VALUES
            found.append((summary.rows if is_lost else 0, summary.rows))
        return shares(found)

    def describe(self, change: Change) -> Phrase:
        return harmless("the column is absent")
