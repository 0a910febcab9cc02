"""Dates and times in their written forms, parsed a column at a time."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags, Ints
from driftwatch.arrow.buffers import booleans, from_strings, not_null, null, raw_values
from driftwatch.arrow.zones import instants

_MONTHS: tuple[str, ...] = ("january", "february", "march", "april", "may", "june")
_MONTHS += ("july", "august", "september", "october", "november", "december")
_MONTH_NUMBERS = {name[:end]: number for number, name in enumerate(_MONTHS, 1) for end in (3, 4, None)}
# Names such as CST, IST and BST stand for several zones, so a time that has one is no time.
_ZONE_HOURS = {"": 0, "z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_MONTH = "|".join(sorted(_MONTH_NUMBERS, key=len, reverse=True))
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    rf"(?P<first>\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/.年]|\.? +)"
    rf"(?P<second>\d{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[-/.月]|[.,]? +)(?P<third>\d{{4}}|\d{{1,2}})[.日]?"
    r"(?:(?:[t_:]|,? +(?:at )?)(?P<hour>\d{1,2})(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<seconds>\d\d)"
    r"(?:[.,](?P<fraction>\d{1,6})\d*)?)?)?[ \xa0]?(?P<half>[ap]m)?)?"
    r" ?(?P<zone>[a-z]{0,4}) ?(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
    r"(?: utc| ?\[[a-z_/]+\]| \([a-z ]+\))?$"
)
_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)t", r"\1-\2-\3t"),  # 20240131T120000
    (r"^(\d{4}-\d\d-\d\d)-(\d\d\.)", r"\1 \2"),  # 2024-01-31-12.00.00, as Db2 writes it
    (r"^(\d{4})-(\d\d)$", r"\1-\2-01"),
    (r"^[a-z]{3} ([a-z]{3} +\d+) (\d+:[\d:]+(?: [a-z]+| [+-]\d+)?) (\d{4})$", r"\1 \3 \2"),  # Wed Jan 31 12:00:00 2024
    ("\u202f", " "),
)
# Versions (1.2.10), sizes (10 12 14) and the like fit the pattern of a date too.
_UNLIKE_DATE = r"\d\.\d+\.\d\d?$|\d+\.\d\.\d\d?$|[\d ]+$|\d\d?[-/.]\d+[-/.]\d$"


def looks_like_date(value: str) -> bool:
    """Whether a value suggests that its column, of which nothing else is known, holds dates."""
    value = value.strip().lower().replace("\u202f", " ")
    if len(value) < 6 or not any(map(str.isdigit, value[:16])):
        return False
    return bool(re.match(_WRITTEN, value)) and not re.match(_UNLIKE_DATE, value)


def calendar_micros(year: Ints, month: Ints, day: Ints) -> tuple[Ints, Flags]:
    """The microseconds from 1970 to the start of each day, and whether the calendar has that day."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    exists = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return days.astype(np.int64) * 86_400_000_000, exists


@dataclass(frozen=True)
class Interpretation:
    """Times in microseconds since 1970, UTC, and which of them mean something."""

    micros: Ints
    valid: Flags


def interpretations(text: pa.Array, zone: str) -> dict[str, Interpretation]:
    """What each value means under each order of day, month and year. Most forms mean the same under all three."""
    fields = _Fields(text)
    first, second, third = (fields.number(name) for name in ("first", "second", "third"))
    first_month, second_month = fields.lookup("first", _MONTH_NUMBERS), fields.lookup("second", _MONTH_NUMBERS)
    first, second = first + first_month, second + second_month
    year_first = (fields.length("first") == 4) & (first_month == 0)
    short_year = ~year_first & (fields.length("third") <= 2)
    clock, sound = _clock(fields)
    local = fields.length("zone") + fields.length("sign") == 0
    sound &= (first_month == 0) | (second_month == 0)

    result = {}
    for order in ("dmy", "mdy", "ymd"):
        ymd = year_first | ((order == "ymd") & short_year & (first_month == 0))
        mdy = ~ymd & ((first_month > 0) | ((order == "mdy") & (second_month == 0)))
        year = np.where(ymd, first, third)
        year = np.where(short_year, year + np.where(year < 69, 2000, 1900), year)
        month, day = np.where(mdy, first, second), np.select([ymd, mdy], [third, second], first)
        micros, exists = calendar_micros(year, month, day)
        if order == "ymd":
            exists &= ymd | (first_month > 0) | (second_month > 0)
        result[order] = Interpretation(np.where(local, instants(micros + clock, zone), micros + clock), exists & sound)
    return result


class _Fields:
    """The named groups of `_WRITTEN` in each value; empty where the value does not match."""

    def __init__(self, text: pa.Array) -> None:
        text = pc.ascii_lower(text)
        self._groups = pc.extract_regex(text, _WRITTEN)
        if self._groups.null_count > text.null_count:
            for pattern, replacement in _REWRITES:
                text = pc.replace_substring_regex(text, pattern, replacement)
            self._groups = pc.extract_regex(text, _WRITTEN)
        self.matched = not_null(self._groups)

    def length(self, name: str) -> Ints:
        return raw_values(pc.binary_length(self._groups.field(name)), np.int32) * self.matched.astype(np.int64)

    def number(self, name: str) -> Ints:
        """The group's digits as a number, or 0."""
        field = self._groups.field(name)
        digits = pc.ascii_is_decimal(field)
        numbers = pc.if_else(digits, field, null(pa.string())).cast(pa.int64())
        return np.where(booleans(digits), raw_values(numbers, np.int64), 0)

    def lookup(self, name: str, table: dict[str, int], default: int = 0) -> Ints:
        index = pc.index_in(self._groups.field(name), value_set=from_strings(table))
        values: Ints = np.array([*table.values(), default])[np.where(not_null(index), raw_values(index, np.int32), -1)]
        return values


def _clock(fields: _Fields) -> tuple[Ints, Flags]:
    """The microseconds to add to midnight UTC, and whether the clock and zone are real."""
    hour, minute, seconds = (fields.number(name) for name in ("hour", "minute", "seconds"))
    half = fields.lookup("half", {"am": 0, "pm": 12}, -1)
    zone = fields.lookup("zone", _ZONE_HOURS, 99)
    sign = fields.lookup("sign", {"+": 1, "-": -1})
    offset = sign * (fields.number("zone_hours") * 60 + fields.number("zone_minutes"))
    sound = fields.matched & (zone != 99) & (np.abs(offset) <= 18 * 60) & ((half < 0) | (hour <= 12))
    sound &= (minute < 60) & (seconds <= 60) & (hour * 3600 + minute * 60 + seconds <= 86_400)
    minutes = np.where(half < 0, hour, hour % 12 + half) * 60 + minute - np.where(offset, offset, zone * 60)
    return (minutes * 60 + seconds) * 10**6 + fields.number("fraction") * 10 ** (6 - fields.length("fraction")), sound
