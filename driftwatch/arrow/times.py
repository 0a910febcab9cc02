"""Whatever a time column holds, as timestamps: text, dates, epoch numbers or zoned times."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Array, Flags, Ints
from driftwatch.arrow.ambiguity import STRAY_SHARE, AmbiguityError, shown
from driftwatch.arrow.buffers import from_numpy, matches, not_null, null_where, raw_values
from driftwatch.arrow.casts import TIME, contiguous, is_number, try_cast
from driftwatch.arrow.dates import Interpretation, calendar_micros, interpretations
from driftwatch.arrow.numerals import ascii_digits
from driftwatch.arrow.zones import UTC, in_zone, instants, time_type
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions

SPREADSHEET_DAYS = 32_874, 54_789
"""The years 1990 to 2050, as a spreadsheet counts days."""
_MICROS = {"s": 10**6, "ms": 10**3, "us": 1, "excel": 86_400 * 10**6}
_EXCEL_1970 = 25_569
_YEAR_1, _YEAR_10000 = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6


@dataclass(frozen=True)
class Times:
    """Parsed text, and what it showed of the order of day and month."""

    values: pa.Array
    order: str | None = None
    """The order that was given or that the values prove."""
    doubtful: Flags | None = None
    """Where the order is unknown and matters, if anywhere. `values` has a guess there."""


def as_times(array: pa.Array, name: str, reading: ReadOptions) -> pa.Array:
    """The column `name` as plain times. One without a zone is in `reading`'s, and a value that is no time is null.

    Raises a `DataError` if a day cannot be told from a month, or if the column's type cannot hold times.
    """
    array, zone = contiguous(array), reading.timezone
    kind = array.type
    if pa.types.is_dictionary(kind):
        return as_times(array.dictionary_decode(), name, reading)
    if pa.types.is_null(kind) or pa.types.is_boolean(kind):
        return pa.nulls(len(array), time_type(zone))
    if pa.types.is_date(kind):
        return as_times(array.cast(pa.date64()).view(pa.timestamp("ms")), name, reading)
    if pa.types.is_timestamp(kind):
        return in_zone(_from_numbers(array.view(pa.int64()), kind.unit), zone, kind)
    if is_number(kind):
        return _from_numbers(array, reading.time_unit, zone)
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        raise DataError(f"The time column {name!r} holds {kind}, not times. Name another with --time-column.")
    text = array.cast(pa.string())
    times = parse_times(text, reading)
    if times.doubtful is not None:
        raise ambiguous_date(text, times.doubtful, name)
    return times.values


def ambiguous_date(text: pa.Array, doubtful: Flags, name: str) -> AmbiguityError:
    row = int(doubtful.argmax())
    return AmbiguityError(
        f"the date {shown(text[row].as_py())} in column {name!r} can be read in more than one way, and the other dates "
        "do not settle it. Give --date-order dmy (day first), mdy (month first) or ymd.",
        doubtful,
        "bad_time",
    )


def parse_times(text: pa.Array, reading: ReadOptions, earlier: str | None = None) -> Times:
    """Parse strings. `earlier` is the order of day and month that earlier values of the column proved."""
    order, zone = reading.date_order or earlier, reading.timezone
    for kind in (TIME, pa.timestamp("us", "UTC")):
        if (iso := try_cast(text, kind)) is not None:
            return Times(in_zone(_from_numbers(iso.view(pa.int64()), "us"), zone, kind), order)
    if (numbers := try_cast(text, pa.int64())) is not None:
        return Times(_from_numbers(numbers, reading.time_unit, zone), order)

    encoded = pc.utf8_trim_whitespace(ascii_digits(text)).dictionary_encode()
    if not len(encoded.dictionary):
        return Times(pa.nulls(len(text), time_type(zone)), order)
    known = not_null(text)
    codes = np.where(known, raw_values(encoded.indices, np.int32), 0)
    options = {
        key: Interpretation(option.micros[codes], option.valid[codes] & known)
        for key, option in interpretations(encoded.dictionary, zone).items()
    }
    doubtful = None
    if not reading.date_order:
        # Only with hyphens is 24-01-31 at all likely to start with its year.
        hyphens = matches(encoded.dictionary, r"^\d\d-\d\d-")[codes]
        ymd = options["ymd"]
        options["ymd"] = Interpretation(ymd.micros, ymd.valid & (hyphens | (ymd.micros == options["dmy"].micros)))
        order, doubtful = _judge_order(options, earlier)
    chosen = options[order or max(options, key=lambda key: int(options[key].valid.sum()))]
    values = from_numpy(chosen.micros, chosen.valid).view(time_type(zone))

    numeric = matches(encoded.dictionary, r"^-?\d+(\.\d*)?([eE]\+?\d+)?$")[codes] & known
    if numeric.any():
        digits = null_where(encoded.dictionary_decode(), ~numeric)
        numbers = try_cast(digits, pa.int64()) or digits.cast(pa.float64())
        values = pc.coalesce(values, _from_numbers(numbers, reading.time_unit, zone))
    return Times(values, order, doubtful)


def _judge_order(options: dict[str, Interpretation], earlier: str | None) -> tuple[str | None, Flags | None]:
    """The one order that fits all but stray values, or else the values on which the likely orders disagree."""
    dated = np.logical_or.reduce([option.valid for option in options.values()])
    misfits = {key: dated & ~option.valid for key, option in options.items()}
    counts = {key: int(flags.sum()) for key, flags in misfits.items()}
    strays = STRAY_SHARE * dated.sum()
    if earlier:
        return earlier, misfits[earlier] if counts[earlier] > strays else None
    best, *others = sorted(options, key=counts.__getitem__)
    if counts[best] > strays:
        return None, misfits[best]
    # A rival is out only if clearly more values speak against it: one stray value must not decide for the rest.
    excused = 1 if dated.sum() > 100 else 0
    rivals = [options[key] for key in others if counts[key] <= max(2 * counts[best], excused)]
    if not rivals:
        return best, None
    differ = np.logical_or.reduce([rival.valid & (rival.micros != options[best].micros) for rival in rivals])
    return None, differ if differ.any() else None


def _from_numbers(array: pa.Array, unit: str | None, zone: str = UTC) -> pa.Array:
    """Times from counts of `unit`. Without one, each value is judged alone, so its neighbours change nothing."""
    valid = not_null(array)
    fraction: Array | float = 0.0
    if pa.types.is_signed_integer(array.type):
        whole = raw_values(array.cast(pa.int64()), np.int64)
    else:
        real = raw_values(array.cast(pa.float64(), safe=False), np.float64)
        valid = valid & (np.abs(real) < 9e18)
        real = np.where(valid, real, 0.0)
        whole, fraction = np.floor(real).astype(np.int64), real % 1
    if unit == "excel":
        whole = whole - _EXCEL_1970

    size = np.abs(whole.astype(np.float64))
    scale: Array | int  # In microseconds, and 0 for nanoseconds
    if unit is None:  # Each unit takes over in 1973, where the one before it would reach the year 5138.
        scale = np.select([size < 1e11, size < 1e14, size < 1e17], [10**6, 10**3, 1])
    else:
        scale = _MICROS.get(unit, 0)
    valid = valid & (size * scale < 9e18)
    parts = np.round(fraction * scale, -3 if unit == "excel" else 0).astype(np.int64)
    micros = np.where(scale, whole * scale + parts, whole // 1000)
    if unit is None:
        micros, valid = _read_calendar_digits(whole, micros, valid, zone)
    elif unit == "excel":
        micros = instants(micros, zone)
    return from_numpy(micros, valid & (micros >= _YEAR_1) & (micros < _YEAR_10000)).view(time_type(zone))


def _read_calendar_digits(whole: Ints, micros: Ints, valid: Flags, zone: str) -> tuple[Ints, Flags]:
    """Reread yyyymmdd, yyyymmddhhmm and yyyymmddhhmmss, which as epoch times would fall in 1970, 1976 or 2600."""
    for clock in (1, 10**4, 10**6):
        spelt = (whole >= 1900_00_00 * clock) & (whole < 2101_00_00 * clock)
        if spelt.any():
            date, time = np.divmod(np.where(spelt, whole, 0) * (10**6 // clock), 10**6)
            hour, minute, second = time // 10**4, time // 100 % 100, time % 100
            midnight, exists = calendar_micros(date // 10**4, date // 100 % 100, date % 100)
            micros = np.where(spelt, instants(midnight + (hour * 3600 + minute * 60 + second) * 10**6, zone), micros)
            valid = valid & (~spelt | (exists & (hour < 24) & (minute < 60) & (second < 60)))
    return micros, valid
