"""Empty strings, "N/A" and the like. A typed table tells them from null, and a CSV file cannot.

Where one side is CSV, the other side's distinctions must not count as drift. Nor must outer spaces, which the
CSV reader drops.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrow.buffers import from_numpy, from_strings, not_null, spread
from driftwatch.arrow.spellings import READ_AS_NULL, among, without
from driftwatch.encode.buffers import Rows, column, storage, strings, value_counts

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Blanks:
    """How the reference spells its blank values."""

    origin: str
    """A key of `READ_AS_NULL`, or "unknown" in format version 1."""
    shares: Mapping[str, Mapping[str, float]]
    """For the columns that have blank strings: each one's share among those and the nulls."""

    @classmethod
    def learn(cls, sample: pa.Table, source: str) -> "Blanks":
        shares = {}
        for name in (field.name for field in sample.schema if storage(field.type) == "text"):
            text = strings(column(sample, name))
            blank = among(pc.utf8_trim_whitespace(text), READ_AS_NULL["csv"])
            if counts := value_counts(text.filter(from_numpy(blank))):
                total = sum(counts.values()) + text.null_count
                shares[name] = {value: count / total for value, count in counts.items()}
        return cls(source, shares)

    def conform(self, rows: Rows, name: str, source: str) -> pa.Array:
        """The column `name` of rows whose origin is `source`, with blanks as the reference would have them."""
        array = column(rows, name)
        if (
            source == self.origin
            or (source, self.origin) == ("typed", "unknown")
            or rows.schema.get_field_index(name) < 0
        ):
            return array
        own, nulled_here = self.shares.get(name, {}), READ_AS_NULL[source]
        nulled_there = READ_AS_NULL.get(self.origin, frozenset([""]))  # Version 1 took every "" of a CSV file for null.
        is_text = storage(array.type) == "text"
        if is_text and source == "typed" and any(value != value.strip() for value in spread(array, 64)):
            array = pc.utf8_trim_whitespace(strings(array))
        if is_text and (surplus := nulled_there - nulled_here - set(own)):
            array = without(array, surplus)
        lost = {value: share for value, share in own.items() if value.strip() in nulled_here}
        return _restored(strings(array), lost) if lost and array.null_count else array


def _restored(text: pa.Array, shares: Mapping[str, float]) -> pa.Array:
    """Which null was which blank cannot be known, so they are dealt out evenly, in the reference's proportions."""
    shares = {value: share for value, share in shares.items() if not among(text, {value}).any()}
    draws = np.cumsum(~not_null(text)) * _GOLDEN_RATIO % 1
    chosen = np.searchsorted(np.cumsum(list(shares.values())), draws)
    return pc.coalesce(text, from_strings([*shares, None]).take(from_numpy(chosen)))
