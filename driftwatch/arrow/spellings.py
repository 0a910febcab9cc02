"""How missing values and booleans are spelt."""

import functools
import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags
from driftwatch.arrow.buffers import booleans, from_strings, matches, null_where
from driftwatch.options import ReadOptions

_MISSING = ["", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NULL", "null", "Null", "(null)", "<null>", "\\N"]
_MISSING += ["NaN", "nan", "NAN", "-nan", "-NaN", "NaT", "#NV", "#NULL!"]
# These are real values in some text columns: Namibia, "None" of a list of allergies, a grade of "-".
_PLACEHOLDERS = ["NA", "na", "N.A.", "n.a.", "None", "none", "NONE", "nil", "undefined", "missing", "Missing"]
_PLACEHOLDERS += ["-", "--", "---", "–", "—", "?", ".", ".."]
ALL_SPELLINGS = frozenset(_MISSING + _PLACEHOLDERS)

READ_AS_NULL = {
    "typed": frozenset[str](),
    "csv": frozenset([*_MISSING, "NA"]),
    "csv with empty strings": frozenset([*_MISSING, "NA"]) - {""},
}
"""By the origin of some rows, the strings that they cannot tell from null."""
ORIGIN = b"driftwatch.origin"
"""The key of the schema's metadata under which a CSV reader states it."""

TRUTHS = (
    ("true", "false"),
    ("yes", "no"),
    ("t", "f"),
    ("y", "n"),
    ("wahr", "falsch"),
    ("vrai", "faux"),
    ("verdadero", "falso"),
)
_PLACE_HEADING = re.compile(r"(?i)country|region|continent|market|(?<![a-z])(?:iso|cc|geo)(?![a-z])")


class MissingSpellings:
    """The spellings of a missing value under some options."""

    def __init__(self, reading: ReadOptions) -> None:
        self.anywhere = [word for word in _MISSING if word not in reading.keep_values] + [*reading.missing_values]
        self.placeholders = frozenset(_PLACEHOLDERS) - set(reading.keep_values)

    def clean(self, text: pa.Array) -> pa.Array:
        """The values without outer spaces, and null where they are missing in a column of any kind."""
        text = pc.utf8_trim_whitespace(text)
        return without(text, self.anywhere)

    def without_placeholders(self, text: pa.Array) -> pa.Array:
        """Null also for what stands for a missing number, boolean or date."""
        return without(text, self.placeholders)

    def where_na(self, text: pa.Array) -> Flags:
        return among(text, self.placeholders & {"NA"})


def na_is_code(name: str, others: pa.Array) -> bool | None:
    """Whether NA belongs with the `others` of its column (DE, US; EU, APAC). None if there is nothing to go by."""
    of_places = bool(_PLACE_HEADING.search(name))
    if not len(others):
        return of_places or None
    return bool(matches(others.slice(0, 1000), r"^[A-Z]{2,5}$").mean() > (0.1 if of_places else 0.5))


def truth_pair(sample: list[str], expected: bool) -> tuple[str, str] | None:
    """The words for true and false that most of `sample` uses.

    A lone F, N or NO may be a sex, a compass point or Norway, so it counts only if booleans are `expected`.
    """
    words = [value.lower() for value in sample]
    for pair in TRUTHS:
        hits = [value for value, word in zip(sample, words, strict=True) if word in pair]
        if 2 * len(hits) > len(sample):
            plain = any(len(value) > 1 and value != "NO" for value in hits)
            return pair if expected or plain or set(pair) <= set(words) else None
    return None


def truth_flags(text: pa.Array, pair: tuple[str, str]) -> tuple[Flags, Flags]:
    """Where the values say true, and where they say false."""
    lower = pc.ascii_lower(text)
    return among(lower, {pair[0], "true"}), among(lower, {pair[1], "false"})


def among(text: pa.Array, words: Collection[str]) -> Flags:
    return booleans(pc.is_in(text, value_set=_word_array(frozenset(words))))


def without(text: pa.Array, words: Collection[str]) -> pa.Array:
    """Strings, or a dictionary of them, with null in place of `words`."""
    if not pa.types.is_dictionary(text.type):
        return null_where(text, among(text, words))
    return without(text.dictionary, words).take(text.indices) if among(text.dictionary, words).any() else text


def origin(schema: pa.Schema) -> str:
    stated: str = (schema.metadata or {}).get(ORIGIN, b"").decode(errors="replace")
    return stated if stated in READ_AS_NULL else "typed"


_word_array = functools.lru_cache(maxsize=64)(from_strings)
