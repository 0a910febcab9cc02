"""Lists that differ in length: of numbers, and of tags."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags, Floats, Singles
from driftwatch.arrow.buffers import from_numpy, matches, not_null, null_where, scalar
from driftwatch.arrow.casts import joined_text
from driftwatch.arrow.meanings import LIST_ENDS, LIST_SEPARATOR
from driftwatch.encode.buffers import list_bounds, numbers, strings
from driftwatch.encode.categorical import CategoricalEncoder, value_hashes
from driftwatch.encode.content import ContentEncoder, random_projection
from driftwatch.encode.encoder import FEATURES
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.results import Kind

_LEVELS = (0.01, *np.arange(1, 8) / 8, 0.99)
_COUNTED_ONE_IN = 4


def list_lengths(array: pa.Array) -> Floats:
    """NaN for a missing list, and infinite for a value that is no list."""
    lengths = np.diff(list_bounds(array)) if pa.types.is_list(array.type) else np.inf
    return np.where(not_null(array), lengths, np.nan)


def common_length(array: pa.Array) -> int:
    """The length that nearly all lists have, as embeddings do, or else 0."""
    lengths = list_lengths(array)
    lengths = lengths[np.isfinite(lengths)]
    length = int(np.median(lengths)) if len(lengths) else 0
    return length if length and np.mean(lengths == length) >= 0.95 else 0


@dataclass(frozen=True, eq=False)
class NumberListEncoder(ContentEncoder):
    """Its size is the length. Its features are a histogram of the list's numbers."""

    edges: Floats
    kind: ClassVar[Kind | None] = "vector"
    size_name: ClassVar[str] = "length"

    @classmethod
    def learn(cls, name: str, array: pa.Array, rng: np.random.Generator) -> "NumberListEncoder":
        items = numbers(array.flatten()) if pa.types.is_list(array.type) else np.zeros(0)
        items = items[np.isfinite(items)].astype(np.float64)
        edges = np.unique(np.quantile(items, _LEVELS)) if len(items) else np.zeros(0)
        return cls(name, NumericEncoder.learn(name, list_lengths(array)), random_projection(rng), edges)

    def sizes(self, array: pa.Array) -> Floats:
        return list_lengths(array)

    def features(self, array: pa.Array) -> tuple[Flags, Singles]:
        usable = np.isfinite(list_lengths(array))
        features = np.zeros((int(usable.sum()), FEATURES), np.float32)
        if len(features):
            lists = array.drop_null()
            items, lengths = numbers(lists.flatten()), np.diff(list_bounds(lists))
            # A number that equals an edge has a bin of its own, or ties would hide a move to either side.
            bins = np.searchsorted(self.edges, items, "left") + np.searchsorted(self.edges, items, "right")
            bins[np.isnan(items)] = FEATURES - 2
            np.add.at(features, (np.repeat(np.arange(len(lists)), lengths), bins), 1)
            features[lengths == 0, FEATURES - 1] = 1
        return usable, features / np.linalg.norm(features, axis=1, keepdims=True)

    def validate(self) -> None:
        super().validate()
        if self.edges.ndim != 1 or len(self.edges) > len(_LEVELS):
            raise ValueError(f"the histogram of {self.name!r} does not fit its features")


def split_tags(array: pa.Array) -> pa.Array:
    """Each value as a list of strings. An empty list has the one tag ""."""
    return pc.split_pattern_regex(pc.utf8_trim(strings(array), LIST_ENDS), LIST_SEPARATOR)


def are_tags(text: pa.Array) -> bool:
    """Whether strings are lists of labels which recur, although the lists themselves may not."""
    tags = split_tags(text).flatten()
    labelled = max(matches(text, r"""^\[["']""").mean(), matches(tags, r"^\pL").mean()) > 0.8
    return bool(labelled and len(tags) > 1.1 * len(text) and len(tags.unique()) < 0.7 * len(tags))


def one_tag(array: pa.Array) -> pa.Array:
    """A label for each list: one of its tags or, for some, a count such as "(2 tags)". Equal lists get the same."""
    lists = split_tags(array)
    draws = (value_hashes(pc.binary_join(lists, scalar(","))) >> np.uint64(16)).astype(np.int64)
    bounds, there = list_bounds(lists), not_null(lists)
    counts = np.maximum(np.diff(bounds), 1)
    tags = lists.values.take(from_numpy(bounds[:-1] + draws // _COUNTED_ONE_IN % counts, there))
    empty = matches(tags, "^$") & (counts == 1)
    counted = joined_text("(", from_numpy(counts - empty, there).cast(pa.string()), " tags)")
    return pc.coalesce(null_where(tags, empty | (draws % _COUNTED_ONE_IN == 0)), counted)


@dataclass(frozen=True, eq=False)
class TagsEncoder(CategoricalEncoder):
    """Tests `one_tag` of each row as a category, so that a new tag is a new value."""

    def conform(self, array: pa.Array) -> pa.Array:
        return joined_text('["', pc.binary_join(split_tags(array), scalar('", "')), '"]')

    def labels(self, array: pa.Array) -> pa.Array:
        return one_tag(array)

    def tested(self, array: pa.Array) -> pa.Array:
        return super().conform(one_tag(array))
