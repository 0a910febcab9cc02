"""Columns that would always drift because they count rows or tell the time, and what names say about that."""

import re

import numpy as np

from driftwatch.arrays import Array, Floats

_IDENTIFIER_WORDS = {"id", "uuid", "guid", "pk", "rownum"}
_NUMBERING_WORDS = {"key", "index", "idx", "row", "serial", "seq", "offset", "no", "nr", "number"}
"""These name measurements too, such as an air quality index."""
_CODE_WORDS = {*_IDENTIFIER_WORDS, "code", "zip", "zipcode", "postcode", "sku"}
_CLOCK_WORDS = {"time", "timestamp", "ts", "epoch", "unix", "date", "datetime", "dt", "at", "created", "updated"}
_AMOUNT_WORDS = {
    *("price", "amount", "cost", "revenue", "sales", "value", "total", "balance", "income", "cap", "volume"),
    *("count", "size", "bytes", "population", "frequency", "hz", "duration", "latency", "elapsed"),
}
_CALENDAR_WORDS = {
    *("year", "yr", "quarter", "season", "month", "mnth", "mon", "week", "day", "date", "dt", "ds"),
    *("weekday", "dow", "doy", "dayofweek", "dayofyear", "dayofmonth", "weekofyear", "weekend", "yyyymm", "yyyymmdd"),
}
_JOINING_WORDS = {"of", "is", "the", "name", "num", "number", "iso", "local", "utc", "event", "calendar"}
_EPOCH_SECONDS = 6.3e8, 4.1e9
"""From 1990 to 2100."""
_HOUR = 3_600_000_000
_CHECKED_ROWS, _FEWEST_ROWS = 1024, 30


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rsplit(".", 1)[-1])]


def _ends_with(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(_words(name)[-1:])


def named_as_code(name: str) -> bool:
    """Whether whole numbers under this name are labels, whose order means nothing."""
    return _ends_with(name, _CODE_WORDS)


def named_as_calendar_field(name: str) -> bool:
    words = set(_words(name)) - _JOINING_WORDS
    return bool(words) and words <= _CALENDAR_WORDS


def identifier_reason(name: str, distinct: int, rows: int) -> str | None:
    """Why whole numbers or labels are identifiers by their name."""
    for words, share in (_IDENTIFIER_WORDS, 0.2), (_NUMBERING_WORDS, 0.95):
        if _ends_with(name, words) and distinct > share * rows:
            return "it is named like an identifier, and many values are distinct"
    return None


def counter_reason(name: str, ordered: Floats, total_rows: int) -> str | None:
    """Why a numeric column, given as its sorted finite sample, is no measurement. Row order plays no part."""
    inner = ordered[len(ordered) // 100 : len(ordered) - len(ordered) // 100]  # Less any placeholders, such as -1.
    if _is_epoch(name, inner):
        return "it looks like a clock, in time since 1970"
    if not np.array_equal(ordered, np.round(ordered)):
        return None
    if _is_compact_date(inner):
        return "it looks like a date, written as 20240131"
    rows, distinct, span = len(inner), _distinct(inner), float(inner[-1]) - float(inner[0])
    # Independent draws from a range this narrow would coincide many times. A counter's values never do.
    expected_repeats = rows * (rows - 1) / (2 * (span + 1))
    fills_its_range = total_rows > 100 * rows and abs(span / total_rows - 0.98) < 0.01
    if rows - distinct <= min(expected_repeats, rows) / 20 and (expected_repeats >= 10 or fills_its_range):
        return "it looks like a counter: whole numbers that never repeat"
    return identifier_reason(name, distinct, rows)


def _distinct(ordered: Floats) -> int:
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _is_epoch(name: str, ordered: Floats) -> bool:
    """Amounts can be as large as times since 1970, so the name decides, and failing that the shape."""
    low, high, words = float(ordered[0]), float(ordered[-1]), _words(name)
    unit = next((u for u in (1, 1e3, 1e6, 1e9) if _EPOCH_SECONDS[0] < low / u and high / u < _EPOCH_SECONDS[1]), None)
    if unit is None or high - low > 0.2 * high:
        return False
    if telling := [word for word in words if word in _CLOCK_WORDS or word in _AMOUNT_WORDS]:
        return telling[-1] in _CLOCK_WORDS
    # Events fill a period from end to end, whereas measurements thin out. For a normal law this ratio is 3.5.
    flat = high - low < 2.9 * (ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4])
    return bool(flat and _distinct(ordered) >= 20 and high - low >= 60 * unit)


def _is_compact_date(ordered: Floats) -> bool:
    if ordered[0] < 19_900_101 or ordered[-1] > 20_991_231:
        return False
    month, day = ordered // 100 % 100, ordered % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _calendar_fields(times: Array) -> list[Array]:
    days, months, years = (times.astype(f"datetime64[{unit}]") for unit in "DMY")
    month, day = months.astype(np.int64) % 12, (days - months).astype(np.int64)
    weekday, year = (days.astype(np.int64) + 3) % 7, years.astype(np.int64) + 1970
    from_zero = [month, day, weekday, (weekday + 1) % 7, (days - years).astype(np.int64)]
    hour, minute = (
        times.astype("datetime64[h]").astype(np.int64) % 24,
        times.astype("datetime64[m]").astype(np.int64) % 60,
    )
    return [year, hour, minute, *from_zero, *(field + 1 for field in from_zero)]


class Calendar:
    """The event times of a sample, read in every time zone, since the other columns' zone is unknown."""

    def __init__(self, microseconds: Floats) -> None:
        timed = np.flatnonzero(np.abs(microseconds) < 2.0**62)[:_CHECKED_ROWS]
        self._timed = timed[np.argsort(microseconds[timed], kind="stable")]
        self._times = microseconds[self._timed].astype(np.int64)
        local = (self._times + _HOUR * np.arange(-12, 15)[:, None]).astype("datetime64[us]")
        self._days = local.astype("datetime64[D]").astype(np.int64)
        self._fields = np.array(_calendar_fields(local), dtype=np.float32)

    def is_restated_by(self, name: str, values: Array) -> bool:
        """Whether numbers, or hashes of text, equal a calendar field, or are named as one and fixed by the date."""
        values = values[self._timed]
        if len(values) < _FEWEST_ROWS:
            return False
        if named_as_calendar_field(name) and self._fixes(values):
            return True
        if values.dtype.kind != "f" or np.unique(values, return_counts=True)[1].max() > 0.8 * len(values):
            return False
        with np.errstate(over="ignore"):
            matches = self._fields == values.astype(np.float32)
        # Summer time moves a local clock between two neighbouring zones.
        return bool((matches[:, 1:] | matches[:, :-1]).mean(axis=2).max() >= 0.97)

    def _fixes(self, values: Array) -> bool:
        """With a row a day, anything is fixed by the date. Then it must be so by the week or by the weekday."""
        periods = ((days, (days + 3) // 7, (days + 4) // 7, days % 7) for days in self._days[::2])
        return any(_fixed_by(keys, values) for period in periods for keys in period)

    def is_followed_by(self, name: str, values: Floats) -> bool:
        """Whether many distinct numbers only rise with time, as a running total does, or nearly so, as new ids do."""
        values = values[self._timed]
        times, values = self._times[np.isfinite(values)], values[np.isfinite(values)]
        if min(len(np.unique(times)), len(np.unique(values))) < _FEWEST_ROWS:
            return False
        values = values[np.lexsort((values, times))]
        if _ends_with(name, _IDENTIFIER_WORDS | _NUMBERING_WORDS) and np.array_equal(values, np.round(values)):
            lag = len(values) // 10
            return bool(np.mean(values[lag:] > values[:-lag]) >= 0.98)
        return bool((values[1:] >= values[:-1]).all())


def _fixed_by(keys: Array, values: Array) -> bool:
    order = np.argsort(keys, kind="stable")
    agree = (values[order][1:] == values[order][:-1])[np.diff(keys[order]) == 0]
    return len(agree) >= 10 and bool(agree.mean() >= 0.9)
