"""From columns of strings to numbers, booleans and times, in formats that hold for a whole file."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags
from driftwatch.arrow.ambiguity import STRAY_SHARE, AmbiguityError, shown
from driftwatch.arrow.buffers import from_numpy, from_strings, matches, not_null, null_where, raw_values, spread
from driftwatch.arrow.casts import try_cast
from driftwatch.arrow.dates import looks_like_date
from driftwatch.arrow.numerals import (
    MANY_THOUSANDS,
    Numerals,
    as_vectors,
    has_codes,
    has_versions,
    looks_like_number,
    looks_like_vector,
    plain_numbers,
    proves_mark,
)
from driftwatch.arrow.spellings import ORIGIN, MissingSpellings, among, na_is_code, truth_flags, truth_pair
from driftwatch.arrow.times import SPREADSHEET_DAYS, ambiguous_date, as_times, parse_times
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Rejection, Selection, name_key
from driftwatch.sources.headings import Finder
from driftwatch.sources.plain import make_plain
from driftwatch.sources.text.dialect import Dialect
from driftwatch.sources.text.rows import MAX_TEXT_COLUMNS, RawRows

Typed = tuple[pa.RecordBatch, tuple[Rejection, ...]]

_SAMPLE = 24
_DATED_SHARE = 0.9


@dataclass
class InferredFormat:
    """A column's type and spelling, as inferred from the chunks so far. Later chunks are read in the same way."""

    kind: Literal["number", "boolean", "date", "text"] | None = None
    decimal: str | None = None
    date_order: str | None = None
    na_is_code: bool | None = None


class Typer:
    """Selects and types the columns of one file's chunks, and infers their `formats` as it goes.

    Clocks are not tested, so an ambiguous date is guessed unless it is the event time or a filter compares it.
    Even then, a filter on an `endless` source takes the guess, rather than lose twelve days of every month.
    """

    def __init__(
        self, reading: ReadOptions, selection: Selection, formats: dict[str, InferredFormat], *, endless: bool
    ) -> None:
        self._reading, self._formats = reading, formats
        self._missing = MissingSpellings(reading)
        self._named_as_text, self._text = selection.text, set[str]()
        self._known = {name_key(name) for name in selection.known}
        self._filtered = set() if endless else {name_key(name) for name in selection.filtered}
        # The time column is parsed here, because the order of day and month must hold from chunk to chunk.
        self._selection = replace(selection, time=None, keys=selection.keys_and_time)
        self._time = name_key(selection.time) if selection.time else None

    def convert(self, rows: RawRows, place: Callable[[int], str], dialect: Dialect | None, *, strict: bool) -> Typed:
        """A plain batch, and what was rejected. `place` names a line of the block. JSON has no `dialect`.

        An ambiguous value is an error if `strict`; otherwise its row is rejected.
        """
        faults, rejected = rows.faults, []
        if faults.count:
            rejected.append(Rejection("malformed", faults.count, f"{place(faults.line)}: {faults.problem}"))
        batch, lines = make_plain(rows.batch, self._selection, self._reading), rows.lines
        while True:
            try:
                return self._batch(batch, rows, dialect) if batch.num_columns else batch, tuple(rejected)
            except AmbiguityError as error:
                detail = f"{place(int(lines[error.rows.argmax()]))}: {error}"
                if strict:
                    raise DataError(detail) from None
                rejected.append(Rejection(error.reason, int(error.rows.sum()), detail))
                batch, lines = batch.filter(from_numpy(~error.rows)), lines[~error.rows]

    def _batch(self, batch: pa.RecordBatch, rows: RawRows, dialect: Dialect | None) -> pa.RecordBatch:
        names, columns, ambiguous = batch.schema.names, batch.columns, []
        self._text = {name_key(names[index]) for index in _found(tuple(names), self._named_as_text)}
        na_is_text = dialect is None or dialect.quotes_text

        def typed(index: int, usual: str | None) -> pa.Array:
            name = names[index]
            return self._column(name, columns[index], name_key(name) in rows.literal, na_is_text, usual)

        for index in range(len(names)):
            try:
                columns[index] = typed(index, None)
            except AmbiguityError:
                ambiguous.append(index)
        # Try those again with the other columns' decimal mark. Semicolons suggest a comma, but prove nothing.
        marks = {inferred.decimal for inferred in self._formats.values() if inferred.decimal}
        usual = None if dialect and dialect.delimiter == ";" else "plain"
        if len(marks) == 1:
            usual = marks.pop()
        for index in ambiguous:
            columns[index] = typed(index, usual)
        if rows.keeps_empty:
            columns = list(map(_with_empty_strings, columns, batch.columns))
        source = "csv with empty strings" if rows.keeps_empty else "csv"
        return pa.RecordBatch.from_arrays(columns, names, metadata=dialect and {ORIGIN: source})

    def _column(self, name: str, column: pa.Array, literal: bool, na_is_text: bool, usual: str | None) -> pa.Array:
        """`literal` strings were marked as such by the file. With `na_is_text`, a missing NA is null already."""
        key = name_key(name)
        inferred = self._formats.get(name) or InferredFormat()
        if key == self._time:
            typed = self._event_time(name, column, inferred)
        elif column.type != pa.string():
            typed = column
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                inferred.kind = "number"
        elif key in self._text or inferred.kind == "text":
            typed = column if literal else self._as_text(name, self._missing.clean(column), inferred, na_is_text)
        elif literal and not self._holds_numbers(key, column, inferred):
            dates = self._dates(name, column, inferred) if _mostly(spread(column), looks_like_date) else None
            typed = dates or column
        else:
            typed = self._guess(name, column, inferred, na_is_text, usual)
        # A stream may bring new keys for ever.
        if inferred != InferredFormat() and len(self._formats) < MAX_TEXT_COLUMNS:
            self._formats[name] = inferred
        return typed

    def _holds_numbers(self, key: str, strings: pa.Array, inferred: InferredFormat) -> bool:
        """Whether JSON strings stand for numbers, as amounts ("12.50") often do and codes ("1250") do not."""
        sample = spread(strings)
        expected = key in self._known or any("." in value for value in sample)
        return inferred.kind == "number" or (expected and _mostly(sample, looks_like_number))

    def _guess(
        self, name: str, column: pa.Array, inferred: InferredFormat, na_is_text: bool, usual: str | None
    ) -> pa.Array:
        if not inferred.kind and has_versions(column):
            inferred.kind = "text"
            return self._as_text(name, self._missing.clean(column), inferred, na_is_text)
        if (quick := self._if_clean(column, inferred)) is not None:
            return quick
        text = self._missing.clean(column)
        values = self._missing.without_placeholders(text)
        sample = spread(values)
        typed = None
        if not sample:
            if inferred.kind or text.null_count == len(text):
                return pa.nulls(len(text))
        elif inferred.kind == "date" or _mostly(sample, looks_like_date):
            typed = self._dates(name, values, inferred)
        elif inferred.kind == "number" or _mostly(sample, looks_like_number):
            typed = self._numbers(name, values, inferred, usual)
        elif _mostly(sample, looks_like_vector):
            typed = as_vectors(values)
        else:
            expected = inferred.kind == "boolean" or name_key(name) in self._known
            if pair := truth_pair(sample, expected):
                typed = _booleans(values, pair, inferred, expected)
        if typed is not None:
            return typed
        if not sample and not na_is_code(name, values.drop_null()) and not inferred.na_is_code and not na_is_text:
            return pa.nulls(len(text))
        if not inferred.kind and len(sample) == _SAMPLE and not any(map(looks_like_number, sample)):
            inferred.kind = "text"
        return self._as_text(name, text, inferred, na_is_text)

    def _if_clean(self, column: pa.Array, inferred: InferredFormat) -> pa.Array | None:
        """Numbers or booleans, where a cast is all that it takes."""
        start = column.slice(0, _SAMPLE).drop_null()
        first = start[0].as_py()[:8] if len(start) else ""
        if first.lower() in ("true", "false") and (truths := try_cast(column, pa.bool_())) is not None:
            inferred.kind = "boolean"
            return truths
        return self._plain_numbers(column, inferred) if first.lstrip("-+.")[:1].isdigit() else None

    def _as_text(self, name: str, text: pa.Array, inferred: InferredFormat, na_is_text: bool) -> pa.Array:
        # This is how exports shield 007 from Excel.
        if any(value.startswith('="') for value in spread(text.slice(0, _SAMPLE))):
            text = pc.replace_substring_regex(text, r'^="(.*)"$', r"\1")
        if na_is_text or inferred.na_is_code:
            return text
        na = self._missing.where_na(text)
        is_code: bool | None = inferred.na_is_code
        if is_code is None:
            others = null_where(text, na).drop_null()
            is_code = na_is_code(name, others)
            if len(others) >= _SAMPLE or (is_code and len(others)):
                inferred.na_is_code = is_code
        return text if is_code else null_where(text, na)

    def _plain_numbers(self, text: pa.Array, inferred: InferredFormat) -> pa.Array | None:
        """The quick way, for clean numbers whose decimal mark is beyond doubt."""
        settled = self._reading.decimal or inferred.decimal
        for mark in settled or ".,":
            numbers = plain_numbers(text, mark)
            if numbers is None:
                continue
            if has_codes(text):
                return None
            if numbers.type == pa.float64():
                if not (settled or proves_mark(text, mark)):
                    return None
                inferred.decimal = mark
            inferred.kind = "number"
            return numbers
        return None

    def _numbers(self, name: str, text: pa.Array, inferred: InferredFormat, usual: str | None) -> pa.Array | None:
        if (numbers := self._plain_numbers(text, inferred)) is not None:
            return numbers
        if has_codes(text) and not inferred.decimal and not any("," in value for value in spread(text)):
            if inferred.kind != "number":
                inferred.kind = "text"
            if inferred.kind == "text" or plain_numbers(text) is not None:
                return None
        numerals = Numerals(text)
        if inferred.kind != "number" and 2 * numerals.count <= len(text) - text.null_count:
            return None
        mark = self._reading.decimal or _decimal_mark(name, text, numerals, inferred, usual)
        inferred.kind = "number"
        return numerals.read(mark)

    def _dates(self, name: str, text: pa.Array, inferred: InferredFormat) -> pa.Array | None:
        times = parse_times(text, self._reading, inferred.date_order)
        if times.doubtful is not None and name_key(name) in self._filtered:
            raise ambiguous_date(text, times.doubtful, name)
        dated = not_null(times.values) if times.doubtful is None else not_null(times.values) | times.doubtful
        if dated.sum() < _DATED_SHARE * (len(text) - text.null_count):
            return None
        inferred.kind = "date"
        inferred.date_order = times.order
        return times.values

    def _event_time(self, name: str, column: pa.Array, inferred: InferredFormat) -> pa.Array:
        if column.type == pa.string():
            column = self._missing.without_placeholders(self._missing.clean(column))
            column = plain_numbers(column) or plain_numbers(column, ",") or column
        if column.type == pa.string():
            times = parse_times(column, self._reading, inferred.date_order)
            if times.doubtful is not None:
                raise ambiguous_date(column, times.doubtful, name)
            inferred.date_order = times.order
            return times.values
        if column.type in (pa.int64(), pa.float64()) and not self._reading.time_unit and not inferred.kind:
            _refuse_spreadsheet_days(name, column)
            inferred.kind = "date"
        return as_times(column, name, self._reading)


def _decimal_mark(name: str, text: pa.Array, numerals: Numerals, inferred: InferredFormat, usual: str | None) -> str:
    """The mark that the column has used or now proves; failing that, the one that is `usual` in its file.

    That is "plain" where the other columns settle nothing, and no semicolons between fields suggest a comma.
    """
    proofs = {mark: numerals.only(mark) for mark in ".,"}
    mark = inferred.decimal or max(proofs, key=lambda mark: int(proofs[mark].sum()))
    against = proofs["," if mark == "." else "."]
    if against.sum() > STRAY_SHARE * numerals.count:
        problem = f"does not have the decimal mark {mark!r} of the column's other values"
        raise _unclear_number(name, text, against, problem)
    if inferred.decimal or proofs[mark].any():
        inferred.decimal = mark
    elif numerals.two_readings.any():
        if usual == "plain" and numerals.pass_for_fractions():
            usual = "."
        elif usual not in proofs:
            commas_are_unusual = usual == "plain" and matches(text, ",").any()
            usual = numerals.mark_if_thousands(1 if commas_are_unusual else MANY_THOUSANDS)
        if usual not in proofs:
            raise _unclear_number(name, text, numerals.two_readings, "may be a fraction or be in the thousands")
        inferred.decimal = mark = str(usual)
    return mark


def _unclear_number(name: str, text: pa.Array, rows: Flags, problem: str) -> AmbiguityError:
    value = shown(text[int(rows.argmax())].as_py())
    return AmbiguityError(
        f"the number {value} in column {name!r} {problem}. "
        "Give --decimal '.' or --decimal ','. If these are labels, name the column in --categorical.",
        rows,
    )


def _refuse_spreadsheet_days(name: str, numbers: pa.Array) -> None:
    values = raw_values(numbers.drop_null().cast(pa.float64(), safe=False), np.float64)
    if len(values) and SPREADSHEET_DAYS[0] <= values.min() and values.max() <= SPREADSHEET_DAYS[1]:
        raise AmbiguityError(
            f"the time {values[0]:.12g} in column {name!r} may count a spreadsheet's days or seconds since 1970. "
            "Give --time-unit excel or --time-unit s.",
            not_null(numbers),
            "bad_time",
        )


def _booleans(text: pa.Array, pair: tuple[str, str], inferred: InferredFormat, expected: bool) -> pa.Array | None:
    true, false = truth_flags(text, pair)
    if (true | false).sum() == len(text) - text.null_count:
        inferred.kind = "boolean"
        return from_numpy(true, true | false)
    if not expected and pair[0] != "true":
        return None  # Yes, no and maybe are three labels.
    words = from_strings(["false", "true"]).take(from_numpy(true.astype(np.int8), true | false))
    return pc.coalesce(words, text)


@functools.lru_cache(maxsize=8)
def _found(headings: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    keys = set(map(name_key, Finder(headings).expand(names)))
    return [index for index, heading in enumerate(headings) if name_key(heading) in keys]


def _with_empty_strings(typed: pa.Array, raw: pa.Array) -> pa.Array:
    if raw.type != pa.string() or typed.type not in (pa.string(), pa.null()):
        return typed
    trimmed = pc.utf8_trim_whitespace(raw)
    empty = among(trimmed, {""})
    return pc.if_else(from_numpy(empty), trimmed, typed.cast(pa.string())) if empty.any() else typed


def _mostly(sample: list[str], test: Callable[[str], bool]) -> bool:
    return 2 * sum(map(test, sample)) > len(sample)
