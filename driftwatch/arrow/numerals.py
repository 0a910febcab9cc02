"""Numbers in their written forms: decimal commas, grouped digits, currency, per cent and accountants' minus signs."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags
from driftwatch.arrow.buffers import from_numpy, from_strings, matches, raw_values, string_buffers
from driftwatch.arrow.casts import try_cast

MANY_THOUSANDS = 20
FEW_LABELS = 20
"""Text with this many different numbers is taken for measurements."""

_UNIT = "(?:[$€£¥₹₩₽%]|R\\$|US\\$|USD|EUR|GBP|CHF|JPY|kr\\.?|zł)"
_GAP = "[ \xa0\u202f\u2009]"
_GROUPING = "[ \xa0\u202f\u2009'’]"
_NUMERAL = re.compile(
    rf"(?i)[-+(−–]?{_UNIT}?{_GAP}?[-+(−–]?(?:[.,]?\d(?:[\d.,]|{_GROUPING})*(?:e[-+]?\d+)?|inf|infinity){_GAP}?{_UNIT}?[-)]?"
)


def _pattern(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}|(?:{_GROUPING}\d{{3}})+)"
    return rf"^[-+]?(?:(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


# India groups digits as in 12,34,567.
_PATTERNS = {".": _pattern(".", r"(?:,\d{3})+|(?:,\d\d)+,\d{3}"), ",": _pattern(",", r"(?:\.\d{3})+")}
ACCOUNTING_ZERO = rf"^(?:{_UNIT}{_GAP}*[-–—]|[-–—]{_GAP}*{_UNIT})$"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋％＄￥：／", "0123456789.,-+%$¥:/")
_TWO_READINGS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def looks_like_number(value: str) -> bool:
    return len(value) < 400 and bool(_NUMERAL.fullmatch(value.strip()))


def ascii_digits(text: pa.Array) -> pa.Array:
    """Strings with ASCII in place of full-width digits and signs."""
    if not (string_buffers(text)[1] == 0xEF).any() or not (wide := matches(text, "[＄-：￥]")).any():
        return text
    narrow = from_strings(value.translate(_FULL_WIDTH) for value in text.filter(from_numpy(wide)).to_pylist())
    return pc.replace_with_mask(text, from_numpy(wide), narrow)


def has_codes(text: pa.Array) -> bool:
    """Whether any value starts like 007 or 0x1F, which a number would not keep."""
    offsets, data = string_buffers(text)
    if not len(data):
        return False
    zeros = np.flatnonzero(data.take(offsets[:-1], mode="clip") == ord("0"))
    starts, ends = offsets[zeros], offsets[zeros + 1]
    after_zero = data[starts[ends - starts > 1] + 1]
    is_digit = (after_zero >= ord("0")) & (after_zero <= ord("9"))
    return bool((is_digit | (after_zero == ord("x")) | (after_zero == ord("X"))).any())


def has_versions(text: pa.Array) -> bool:
    """Whether there are few different values, two of which would be one number, as 1.1 and 1.10 would."""
    if len(pc.unique(text.slice(0, 4 * FEW_LABELS))) > FEW_LABELS:  # Spares most columns the full count.
        return False
    labels = pc.unique(text).drop_null()
    if len(labels) >= FEW_LABELS:
        return False
    dotted = [label for label in labels.to_pylist() if re.fullmatch(r"[0-9]+\.[0-9]+", label)]
    return len({label.rstrip("0") for label in dotted}) < len(dotted)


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
    return value.endswith("]") and bool(re.match(r"\[\s*(?:-?\d[-+\d.e]*[,\s\]]|\]$)", value))


def as_vectors(text: pa.Array) -> pa.Array | None:
    """Lists of numbers as pandas writes an embedding, [0.5, 1.0] or NumPy's [0.5 1. ], if every value is one."""
    lists = pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(text, ",", " "), "[] \n"))
    filled = np.diff(string_buffers(lists.values)[0]) > 0  # Splitting [] gives one empty string.
    numbers = try_cast(lists.values.filter(from_numpy(filled)), pa.float32())
    offsets = from_numpy(np.append(0, np.cumsum(filled))[raw_values(lists, np.int32, extra=1)].astype(np.int32))
    return None if numbers is None else pa.ListArray.from_arrays(offsets, numbers, mask=text.is_null())


def proves_mark(text: pa.Array, mark: str) -> bool:
    """Whether any of these plain numbers has `mark` where it cannot be separating thousands."""
    if any(mark in value and not re.match(_TWO_READINGS, value) for value in text.slice(0, 32).drop_null().to_pylist()):
        return True
    return bool((matches(text, f"[{mark}]") & ~matches(text, _TWO_READINGS)).any())


class Numerals:
    """A column of numbers in any style, perhaps among other things.

    Without `rare_units`, a currency that few of them have is not taken for the column's.
    """

    def __init__(self, text: pa.Array, *, rare_units: bool = True) -> None:
        self._text = text
        self._bare, self._unit = _undecorated(text, rare_units)
        self.fits = {mark: matches(self._bare, pattern) for mark, pattern in _PATTERNS.items()}
        """For each decimal mark, the values that are numbers under it."""
        self.two_readings = matches(self._bare, _TWO_READINGS)
        self.count = int((self.fits["."] | self.fits[","]).sum())

    def only(self, mark: str) -> Flags:
        """The values that are numbers under `mark` and not under the other."""
        return self.fits[mark] & ~self.fits["," if mark == "." else "."]

    def mark_if_thousands(self, fewest: int) -> str | None:
        """The decimal mark, if those with two readings must be thousands: $6,718, or `fewest` like 6,718 beside 776.

        Fractions that are written as briefly as 776 would not all have three decimals.
        """
        commas = matches(self._bare, ",")[self.two_readings]
        if commas.all() and self._unit in ("$", "US$", "£", "¥", "₹", "₩"):
            return "."
        if len(commas) < fewest or not matches(self._bare, r"^[-+]?[1-9]\d\d?$").any():
            return None
        if commas.all():
            return "."
        return None if commas.any() else ","

    def likeliest_mark(self) -> str:
        """The decimal mark, for text of which nobody can be asked."""
        point, comma = (int(self.only(mark).sum()) for mark in ".,")
        if point or comma or not self.two_readings.any():
            return "," if comma > point else "."
        return self.mark_if_thousands(MANY_THOUSANDS) or "."

    def pass_for_fractions(self) -> bool:
        """Whether those with two readings are like 1.234, and are not many of them among the likes of 567."""
        if plain_numbers(self._bare.filter(from_numpy(self.two_readings))) is None:
            return False
        return bool(self.two_readings.sum() < 5 or not matches(self._bare, r"^[-+]?[1-9]\d\d$").any())

    def read(self, mark: str) -> pa.Array:
        """Numbers; or, if some values are none, strings in which those that are have been written plainly."""
        plain = pc.replace_substring_regex(self._bare, f"{_GROUPING}|[{',' if mark == '.' else '.'}]|^[+]", "")
        plain = pc.replace_substring(plain, ",", ".")
        if self._unit == "%":
            plain = pc.replace_substring_regex(plain, r"^([-\d.]+)$", r"\1e-2")
        if self.fits[mark].sum() < len(plain) - plain.null_count:
            return pc.if_else(from_numpy(self.fits[mark]), plain, self._text)
        numbers = plain_numbers(plain)
        return plain if numbers is None else numbers


def _undecorated(text: pa.Array, rare_units: bool) -> tuple[pa.Array, str]:
    """The values with ordinary minus signs and without the column's one unit, and that unit."""
    decorated = matches(text, r"[^-+\d.,eE]|-$")
    if not decorated.any():
        return text, ""
    found = pc.extract_regex(text.filter(from_numpy(decorated)), f"(?P<unit>{_UNIT})").drop_null()
    units = pc.value_counts(found.field("unit"))
    unit = ""
    if len(units):
        # Amounts in another currency, or a lone 5% among fractions, are not on the column's scale.
        counts = raw_values(units.field("counts"), np.int64)
        unit = units.field("values")[int(counts.argmax())].as_py()
        if unit == "%" or not rare_units:
            nonzero = len(text) - text.null_count - matches(text, "^0$").sum()
            unit = unit if 2 * counts.max() >= nonzero else ""
    if unit:
        text = pc.replace_substring_regex(text, f"{_GAP}?{re.escape(unit)}{_GAP}?", "")
    return pc.replace_substring_regex(text, r"^(?:\((.+)\)|(.+)-|[−–](.+))$", r"-\1\2\3"), unit
