"""Nested values with numbers inside: maps, composite types, lists of records, and JSON that is stored as text.

The readers give them all as text, from which each field's values are taken out again.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags, Floats, Ints, Singles
from driftwatch.arrow.buffers import from_numpy, from_strings, matches, not_null, raw_values
from driftwatch.arrow.spellings import among
from driftwatch.encode.buffers import numbers, strings, value_counts
from driftwatch.encode.categorical import value_hashes
from driftwatch.encode.clocks import are_timestamps, counter_reason, named_as_code
from driftwatch.encode.content import ContentEncoder, random_projection
from driftwatch.encode.encoder import FEATURES
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.results import Kind

_NESTED = r"""(?s)^\s*(?:[\[{(].*[\]})]|"[^"]*"=>.*)\s*$"""
_FIELD = (
    r"""(?s)^[\s"]*?(?P<opens>\()?\s*(?P<key>(?:"[^"]*"|'[^']*')\s*(?::|=>)|-?\d+: )?"""
    r"""[\s"'\\]*(?P<value>.*?)[\s"'\\]*$"""
)
OTHER_KEYS = "(other)"
_MOST_FIELDS, _FEWEST_VALUES, _INSPECTED_ROWS = 32, 12, 4096
_LEVELS = (np.arange(64) + 0.5) / 64
_WAVES = np.array([1, 2, 4])
"""A number's features are the sine and cosine of its rank at these frequencies. The first sees a shift best."""
_NUMBER_FEATURES = _MOST_FIELDS * 2 * len(_WAVES)


@dataclass(frozen=True)
class _Fields:
    """The innermost values of some nested ones, each with its row and its key."""

    rows: Ints
    keys: pa.Array
    values: pa.Array

    @classmethod
    def of(cls, array: pa.Array) -> "_Fields":
        """In a composite value, such as (1.5,a), the keys are the positions. A list's items share the key before it."""
        pieces = pc.split_pattern_regex(pc.replace_substring(strings(array), "(", ",("), r"[,{}\[\])]")
        rows = raw_values(pc.list_parent_indices(pieces), np.int64)
        opens, keys, values = pc.extract_regex(pieces.flatten(), _FIELD).flatten()
        keys, places = pc.utf8_trim(keys, "\"' :=>"), np.arange(len(rows))
        is_opening = _filled(opens)
        starts = np.maximum.accumulate(places * (is_opening | _filled(keys) | (np.diff(rows, prepend=-1) > 0)))
        positions = from_numpy(places - starts + 1, is_opening[starts]).cast(pa.string())
        keys = pc.coalesce(positions, keys.take(from_numpy(starts)))
        kept = ~among(values, {"", "null", "None", "NULL"})
        return cls(rows[kept], keys.filter(from_numpy(kept)), values.filter(from_numpy(kept)))

    def places_among(self, keys: tuple[str, ...]) -> Ints:
        """For each value, the index of its key, or else the number of `keys`."""
        found = pc.index_in(self.keys, value_set=from_strings(keys))
        return np.where(not_null(found), raw_values(found, np.int32), len(keys)).astype(np.int64)


def _filled(text: pa.Array) -> Flags:
    return np.asarray(raw_values(pc.binary_length(text), np.int32) > 0)


def value_count(array: pa.Array) -> Floats:
    """How many values each row has inside. NaN for a missing one."""
    return np.where(not_null(array), np.bincount(_Fields.of(array).rows, minlength=len(array)), np.nan)


@dataclass(frozen=True, eq=False)
class RecordsEncoder(ContentEncoder):
    """Its size is the number of values. Its features are each number's rank within its field, and hashed labels."""

    keys: tuple[str, ...]
    """The frequent keys. All others, such as the ids that key a map, are one more field."""
    quantiles: Floats
    """For each field; NaN unless it holds measurements."""
    labelled: Flags
    """Which fields hold categories. Those that hold neither, such as clocks and identifiers, are passed over."""
    kind: ClassVar[Kind | None] = "vector"
    size_name: ClassVar[str] = "length"

    @classmethod
    def learn(cls, name: str, array: pa.Array, rng: np.random.Generator) -> "RecordsEncoder | None":
        """None unless the values are nested, and some field holds measurements."""
        text = strings(array.slice(0, _INSPECTED_ROWS * 8).drop_null().slice(0, _INSPECTED_ROWS))
        if not len(text) or matches(text, _NESTED).mean() < 0.9:
            return None
        fields, fewest = _Fields.of(text), max(_FEWEST_VALUES, len(text) / 50)
        frequent = [key for key, count in value_counts(fields.keys).items() if key and count >= fewest]
        keys = tuple(frequent[: _MOST_FIELDS - 1])
        places = fields.places_among(keys)
        quantiles, labelled = np.full((len(keys) + 1, len(_LEVELS)), np.nan), np.zeros(len(keys) + 1, np.bool_)
        for place, key in enumerate((*keys, OTHER_KEYS)):
            values = fields.values.filter(from_numpy(places == place))
            if len(values) < _FEWEST_VALUES:
                continue
            found = numbers(values).astype(np.float64)
            ordered = np.sort(found[np.isfinite(found)])
            if len(ordered) < 0.9 * len(values):
                labelled[place] = len(values.unique()) < 0.2 * len(values) and not are_timestamps(values)
            elif not (named_as_code(key) or counter_reason(key, ordered, len(ordered))):
                quantiles[place] = np.quantile(ordered, _LEVELS, method="nearest")
        if np.isnan(quantiles).all():
            return None
        size = NumericEncoder.learn(name, value_count(array))
        return cls(name, size, random_projection(rng), keys, quantiles, labelled)

    def conform(self, array: pa.Array) -> pa.Array:
        return array

    def sizes(self, array: pa.Array) -> Floats:
        return value_count(array)

    def most_moved(self, before: pa.Array, now: pa.Array) -> tuple[str, Floats, Floats] | None:
        """The field whose numbers explain the change best, with those before and now. None if labels do."""
        old, new = (self.features(array)[1] for array in (before, now))
        if not len(old) or not len(new):
            return None
        shifts = np.square(new.mean(axis=0) - old.mean(axis=0))
        by_field = shifts[:_NUMBER_FEATURES].reshape(_MOST_FIELDS, -1).sum(axis=1)
        place = int(by_field.argmax())
        was, became = self._numbers(before, place), self._numbers(now, place)
        if by_field[place] <= shifts[_NUMBER_FEATURES:].sum() or not len(was) or not len(became):
            return None
        return (*self.keys, OTHER_KEYS)[place], was, became

    def _numbers(self, array: pa.Array, place: int) -> Floats:
        fields = _Fields.of(array)
        found = numbers(fields.values).astype(np.float64)
        return np.asarray(found[(fields.places_among(self.keys) == place) & np.isfinite(found)])

    def features(self, array: pa.Array) -> tuple[Flags, Singles]:
        fields = _Fields.of(array.drop_null())
        places, found = fields.places_among(self.keys), numbers(fields.values)
        features = np.zeros((len(array) - array.null_count, FEATURES), np.float32)
        for place in np.flatnonzero(~np.isnan(self.quantiles[:, 0])):
            chosen = np.flatnonzero((places == place) & np.isfinite(found))
            # A number that equals some quantiles ranks in their middle.
            ranks = sum(np.searchsorted(self.quantiles[place], found[chosen], side) for side in ("left", "right"))
            angles = np.outer(_WAVES, ranks) * (np.pi / 2 / len(_LEVELS))
            waves = np.concatenate([np.sin(angles), np.cos(angles)]) / np.sqrt(np.tile(_WAVES, 2))[:, None]
            for offset, wave in enumerate(waves):
                features[:, place * len(waves) + offset] = np.bincount(fields.rows[chosen], wave, len(features))
        labels = np.flatnonzero(self.labelled[places])
        hashes = (value_hashes(fields.values.take(from_numpy(labels))) >> np.uint64(32)).astype(np.int64)
        spare = FEATURES - 1 - _NUMBER_FEATURES
        np.add.at(features, (fields.rows[labels], _NUMBER_FEATURES + (hashes + places[labels]) % spare), 1)
        features[~features.any(axis=1), FEATURES - 1] = 1
        return not_null(array), features / np.linalg.norm(features, axis=1, keepdims=True)

    def validate(self) -> None:
        super().validate()
        fields = len(self.keys) + 1
        if fields > _MOST_FIELDS or self.quantiles.shape != (fields, len(_LEVELS)) or self.labelled.shape != (fields,):
            raise ValueError(f"the fields of {self.name!r} do not fit its features")
