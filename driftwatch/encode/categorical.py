"""Categories: a bin for each frequent value, hashed bins for the rest, and a count of unseen values."""

import functools
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Array, Codes, Flags, Hashes, Ints, Singles
from driftwatch.arrow.buffers import booleans, from_numpy, not_null, raw_values, spread, string_buffers
from driftwatch.arrow.meanings import label_meaning, respelled
from driftwatch.arrow.spellings import truth_pair
from driftwatch.encode.buffers import strings, value_counts
from driftwatch.encode.encoder import Encoder, Extras
from driftwatch.native.bins import BINS, MISSING, VALUE_BINS, place_bins
from driftwatch.native.hashing import hash_strings, hash_table, probe
from driftwatch.results import Kind

_MOST_AXES = 6
_FEWEST_FOR_A_BIN = 12
_UNSEEN_BIT = np.uint8(128)
_PROBED_ROWS, _PROBED_VALUES = 128, 8


def hash_texts(*texts: str) -> Hashes:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)]).astype(np.int32)
    return hash_strings(offsets, np.frombuffer(b"".join(encoded), np.uint8))


def _hashed(array: pa.Array) -> tuple[Hashes, Array | None]:
    """Hashes of the values' text, 0 for a missing one. With indices, they are of the distinct values only."""
    if pa.types.is_boolean(array.type):
        hashes, indices = hash_texts("false", "true"), booleans(array).view(np.uint8)
    elif array.type == pa.string() or pa.types.is_null(array.type) or pa.types.is_nested(array.type):
        text = strings(array)
        hashes = hash_strings(*string_buffers(text))
        return np.where(not_null(text), hashes, 0) if text.null_count else hashes, None
    else:
        array = array if pa.types.is_dictionary(array.type) else pc.dictionary_encode(array)
        hashes, indices = _hashed(strings(array.dictionary))[0], raw_values(array.indices, np.int32)
    if array.null_count:
        hashes, indices = np.append(hashes, np.uint64(0)), np.where(not_null(array), indices, len(hashes))
    return hashes, indices


def value_hashes(array: pa.Array) -> Hashes:
    """A hash of each value's text, so that 3, 3.0 and "3" are one category; 0 for a missing value."""
    hashes, indices = _hashed(array)
    return hashes if indices is None else hashes[indices]


@dataclass(frozen=True, eq=False)
class CategoricalEncoder(Encoder):
    """Knows values by their hashes, so its memory is bounded by the sample's size, however many there are."""

    known: Hashes
    """The values in the reference's sample, the most frequent first."""
    fleeting: Flags
    """Which of them a fresh sample might well have missed. In the reference's own rows they stand for the unseen
    values, which gives the normal trickle of those (the Good-Turing estimate)."""
    named: int
    """The first so many have a bin each."""
    places: Singles
    flag: bool = False
    """Whether the values are booleans, in any spelling."""
    spellings: tuple[str, ...] = ()
    """The known values that are not spelled as `label_meaning` does, the most frequent first."""
    kind: ClassVar[Kind | None] = "categorical"

    @classmethod
    def learn(cls, name: str, array: pa.Array, stride: float, periods: Ints | None, rng: np.random.Generator) -> Self:
        """From a sample of one row in `stride`. A value that is confined to one of the rows' `periods` is fleeting."""
        hashes = value_hashes(array)
        there = hashes != 0
        known, which, counts = np.unique(hashes[there], return_inverse=True, return_counts=True)
        fleeting = counts == 1
        if periods is not None:
            some_period = np.zeros(len(known), np.int64)
            some_period[which] = periods[there]
            fleeting = np.bincount(which, some_period[which] != periods[there], len(known)) == 0
        # The rows outside the sample hit its single values too, on top of their own unseen ones. So fewer stand in.
        once, twice = np.sum(counts == 1), np.sum(counts == 2)
        fleeting &= (counts > 1) | (rng.random(len(known)) * (once + 2 * twice * (stride - 1)) <= once)
        order = np.argsort(-counts, kind="stable")
        # A bin must not be won by luck, which does not repeat: neither by being seen at all where many values are
        # seen just once, nor by being among "the top few" of equally frequent values.
        complete = len(known) < VALUE_BINS and np.sum(counts == 1) ** 2 <= 0.1 * counts.sum()
        frequent = int(np.sum(counts >= max(counts.sum() / VALUE_BINS, _FEWEST_FOR_A_BIN)))
        named = len(known) if complete else min(frequent, VALUE_BINS // 2)
        axes = _MOST_AXES if named < len(known) else int(np.clip(named, 2, _MOST_AXES))
        places = rng.standard_normal((axes, BINS))
        places /= np.linalg.norm(places, axis=0)
        places[:, :axes] = np.eye(axes)
        places[:, MISSING] = -(axes**-0.5)
        return cls(name, known[order], fleeting[order], named, places.astype(np.float32)).upgraded(array)

    def upgraded(self, sample: pa.Array) -> Self:
        values = list(value_counts(sample))
        flag = set(values) <= {"0", "1"} or truth_pair(spread(strings(sample), 256), expected=False) is not None
        return replace(self, flag=flag, spellings=tuple(v for v in values if label_meaning(v, flag=flag) != v))

    @property
    def width(self) -> int:
        return len(self.places)

    def validate(self) -> None:
        if not 0 <= self.named < VALUE_BINS or self.places.shape[1:] != (BINS,) or self.known.dtype != np.uint64:
            raise ValueError(f"the categories of {self.name!r} do not fit their bins")

    @functools.cached_property
    def _index(self) -> tuple[Hashes, Ints]:
        """A hash table of the known values, and each entry's rank. The rank of -1, which is "absent", is -1."""
        table = hash_table(self.known)
        ranks = np.full(len(table) + 1, -1)
        ranks[probe(self.known, table)] = np.arange(len(self.known))
        return table, ranks

    def ranks(self, hashes: Hashes) -> Ints:
        """Each value's index in `known`, or -1."""
        table, ranks = self._index
        return np.asarray(ranks[probe(hashes, table)])

    @functools.cached_property
    def _by_meaning(self) -> dict[str, str]:
        return {label_meaning(value, flag=self.flag): value for value in reversed(self.spellings)}

    def _known_spellings(self, values: list[str]) -> list[str]:
        """How the reference spells what each value means. One that it has, or has nothing like, stays as it is."""
        meanings = (label_meaning(value, flag=self.flag) for value in values)
        spellings = [self._by_meaning.get(meaning, meaning) for meaning in meanings]
        if spellings == values:
            return values
        better = (self.ranks(hash_texts(*values)) < 0) & (self.ranks(hash_texts(*spellings)) >= 0)
        # New spaces around a value break joins, and are no matter of format.
        pairs = zip(values, spellings, better, strict=True)
        return [new if ok and (old == old.strip() or new != new.strip()) else old for old, new, ok in pairs]

    def _looked_up(self, array: pa.Array) -> tuple[pa.Array, Hashes, Array | None, Ints]:
        """The values in the reference's spelling, what `_hashed` makes of them, and the ranks of those hashes."""
        hashes, indices = _hashed(array)
        ranks = self.ranks(hashes)
        unknown = (ranks < 0) & (hashes != 0)
        if not (count := np.count_nonzero(unknown)):
            return array, hashes, indices, ranks
        # Respelling is slow, and an open set always brings unknown values. So try the commonest of them first.
        step = count // _PROBED_ROWS + 1
        rows = np.flatnonzero(unknown[::step] if indices is None else unknown.take(indices[::step])) * step
        entries = rows if indices is None else indices[rows]
        _, first, counts = np.unique(hashes[entries], return_index=True, return_counts=True)
        probed = strings(array.take(from_numpy(rows[first[np.argsort(-counts)[:_PROBED_VALUES]]]))).to_pylist()
        if self._known_spellings(probed) == probed:
            return array, hashes, indices, ranks
        array = respelled(strings(array), self._known_spellings)
        hashes, indices = _hashed(array)
        return array, hashes, indices, self.ranks(hashes)

    def conform(self, array: pa.Array) -> pa.Array:
        return self._looked_up(array)[0]

    def labels(self, array: pa.Array) -> pa.Array:
        """What is counted of each row."""
        return array

    def encode(self, array: pa.Array, bins: Codes, coordinates: Singles, own: bool) -> Extras:
        _, hashes, indices, ranks = self._looked_up(self.labels(array))
        spare = 1 if self.named == len(self.known) else VALUE_BINS - self.named
        # The values without a bin of their own share the spare ones, by the top 16 bits of their hashes.
        hashed_bins = self.named + (((hashes >> np.uint64(48)).view(np.int64) * spare) >> 16)
        found = hashed_bins.astype(np.uint8)
        is_named = (ranks >= 0) & (ranks < self.named)
        found += (ranks.astype(np.uint8) - found) * is_named  # `np.where` would branch on each row, which is slower.
        found[hashes == 0] = MISSING
        unseen = (np.append(self.fleeting, True)[ranks] if own else ranks < 0) & (hashes != 0)
        if indices is not None:
            # One gather takes half as long as two.
            both = (found + unseen.view(np.uint8) * _UNSEEN_BIT).take(indices)
            found, unseen = both & ~_UNSEEN_BIT, both >= _UNSEEN_BIT
        bins[: len(found)] = found
        place_bins(found, self.places, coordinates)
        return Extras(unseen=unseen)
