"""Numbers in their written forms: decimal commas, grouped digits, currency, per cent and accountants' minus signs."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags
from driftwatch.arrow.buffers import from_numpy, matches, raw_values, string_buffers
from driftwatch.arrow.casts import try_cast

_UNIT = "(?:[$€£¥₹₩₽%]|R\\$|US\\$|USD|EUR|GBP|CHF|JPY|kr\\.?|zł)"
_GAP = "[ \xa0\u202f\u2009]"
_GROUPING = "[ \xa0\u202f\u2009'’]"
_NUMERAL = re.compile(
    rf"(?i)[-+(−–]?{_UNIT}?{_GAP}?[-+(−–]?(?:[.,]?\d(?:[\d.,]|{_GROUPING})*(?:e[-+]?\d+)?|inf|infinity){_GAP}?{_UNIT}?[-)]?"
)


def _pattern(mark: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{group}]\d{{3}})+|(?:{_GROUPING}\d{{3}})+|(?:,\d\d)+,\d{{3}})"
    return rf"^[-+]?(?:(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".").replace(r"|(?:,\d\d)+,\d{3}", "")}
_TWO_READINGS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def looks_like_number(value: str) -> bool:
    return len(value) < 400 and bool(_NUMERAL.fullmatch(value.strip()))


def has_codes(text: pa.Array) -> bool:
    """Whether any value starts like 007 or 0x1F, which a number would not keep."""
    offsets, data = string_buffers(text)
    zeros = np.flatnonzero(data.take(offsets[:-1], mode="clip") == ord("0")) if len(data) else offsets[:0]
    second = data[offsets[zeros[offsets[zeros + 1] - offsets[zeros] > 1]] + 1]
    return bool((((second >= ord("0")) & (second <= ord("9"))) | (second | 0x20 == ord("x"))).any())


def plain_numbers(text: pa.Array, mark: str = ".") -> pa.Array | None:
    """The values as int64 or float64 if each is nothing but a sign, digits, `mark` and an exponent."""
    offsets, data = string_buffers(text)
    used = data[offsets[0] : offsets[-1]]
    if (used == ord("," if mark == "." else ".")).any():
        return None
    if not (used == ord(mark)).any():
        if (whole := try_cast(text, pa.int64())) is not None:
            return whole
        if pc.all(pc.ascii_is_decimal(text)).as_py():
            return None  # Past 64 bits these are identifiers, and a float would lose their last digits.
    elif mark == ",":
        swapped = pa.py_buffer(np.where(data == ord(","), np.uint8(ord(".")), data))
        text = pa.Array.from_buffers(pa.string(), len(text), [*text.buffers()[:2], swapped], offset=text.offset)
    return try_cast(text, pa.float64())


def looks_like_vector(value: str) -> bool:
    return value.endswith("]") and bool(re.match(r"\[\s*-?\d[-+\d.e]*[,\s]", value))


def as_vectors(text: pa.Array) -> pa.Array | None:
    """Lists of numbers as pandas writes an embedding, [0.5, 1.0] or NumPy's [0.5 1. ], if every value is one."""
    lists = pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(text, ",", " "), "[] \n"))
    numbers = try_cast(lists.values, pa.float32())
    return None if numbers is None else pa.ListArray.from_arrays(lists.offsets, numbers, mask=text.is_null())


def proves_mark(text: pa.Array, mark: str) -> bool:
    """Whether any of these plain numbers has `mark` where it cannot be separating thousands."""
    if any(mark in value and not re.match(_TWO_READINGS, value) for value in text.slice(0, 32).drop_null().to_pylist()):
        return True
    return bool((matches(text, f"[{mark}]") & ~matches(text, _TWO_READINGS)).any())


class Numerals:
    """A column of numbers in any style, perhaps among other things."""

    def __init__(self, text: pa.Array) -> None:
        self._text = text
        self._bare, self._percent = _undecorated(text)
        self.fits = {mark: matches(self._bare, pattern) for mark, pattern in _PATTERNS.items()}
        """For each decimal mark, the values that are numbers under it."""
        self.two_readings = matches(self._bare, _TWO_READINGS)
        self.count = int((self.fits["."] | self.fits[","]).sum())

    def only(self, mark: str) -> Flags:
        """The values that are numbers under `mark` and not under the other."""
        return self.fits[mark] & ~self.fits["," if mark == "." else "."]

    def pass_for_fractions(self) -> bool:
        """Whether those with two readings are like 1.234, and are not many of them among the likes of 567."""
        if plain_numbers(self._bare.filter(from_numpy(self.two_readings))) is None:
            return False
        return bool(self.two_readings.sum() < 5 or not matches(self._bare, r"^[-+]?[1-9]\d\d$").any())

    def read(self, mark: str) -> pa.Array:
        """Numbers; or, if some values are none, strings in which those that are have been written plainly."""
        plain = pc.replace_substring_regex(self._bare, f"{_GROUPING}|[{',' if mark == '.' else '.'}]|^[+]", "")
        plain = pc.replace_substring(plain, ",", ".")
        if self._percent:
            plain = pc.replace_substring_regex(plain, r"^([-\d.]+)$", r"\1e-2")
        if self.fits[mark].sum() < len(plain) - plain.null_count:
            return pc.if_else(from_numpy(self.fits[mark]), plain, self._text)
        numbers = plain_numbers(plain)
        return plain if numbers is None else numbers


def _undecorated(text: pa.Array) -> tuple[pa.Array, bool]:
    """The values with ordinary minus signs and without the column's one unit, and whether that is per cent."""
    decorated = matches(text, r"[^-+\d.,eE]|-$")
    if not decorated.any():
        return text, False
    found = pc.extract_regex(text.filter(from_numpy(decorated)), f"(?P<unit>{_UNIT})").drop_null()
    units = pc.value_counts(found.field("unit"))
    unit = ""
    if len(units):
        # Amounts in another currency, or a lone 5% among fractions, are not on the column's scale.
        counts = raw_values(units.field("counts"), np.int64)
        unit = units.field("values")[int(counts.argmax())].as_py()
        if unit == "%" and 2 * counts.max() < len(text) - text.null_count:
            unit = ""
    if unit:
        text = pc.replace_substring_regex(text, f"{_GAP}?{re.escape(unit)}{_GAP}?", "")
    return pc.replace_substring_regex(text, r"^(?:\((.+)\)|(.+)-|[−–](.+))$", r"-\1\2\3"), unit == "%"
