"""From columns of strings to numbers, booleans and times, by conventions that hold for a whole file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags
from driftwatch.arrow.buffers import from_numpy, from_strings, not_null, null_where, raw_values
from driftwatch.arrow.casts import try_cast
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection, name_key
from driftwatch.sources.text.dates import looks_like_date
from driftwatch.sources.text.numerals import (
    Numerals,
    as_vectors,
    has_codes,
    looks_like_number,
    looks_like_vector,
    plain_numbers,
    proves_mark,
)
from driftwatch.sources.text.problems import MAX_TEXT_COLUMNS, STRAY_SHARE, AmbiguityError, shown
from driftwatch.sources.text.spellings import MissingSpellings, na_is_code, truth_flags, truth_pair
from driftwatch.sources.text.times import ambiguous_date, as_times, parse_times

_SAMPLE = 24
_MOSTLY = 0.9
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050


@dataclass
class Habit:
    """What a column has shown so far. Later chunks are held to it."""

    kind: Literal["number", "boolean", "date", "text"] | None = None
    decimal: str | None = None
    date_order: str | None = None
    na_is_code: bool | None = None


class Typer:
    """Types the chunks of one file, and learns `habits` as it goes.

    In an `endless` source, an ambiguous date outside the time column is guessed. A clock is never tested, so that is
    better than rejecting every row that comes on the first twelve days of a month.
    """

    def __init__(self, reading: ReadOptions, selection: Selection, habits: dict[str, Habit], *, endless: bool) -> None:
        self._reading, self._habits = reading, habits
        self._missing = MissingSpellings(reading)
        self._text = {name_key(name) for name in selection.text}
        self._known = {name_key(name) for name in selection.known}
        self._endless = endless
        self._time = name_key(selection.time) if selection.time else None

    def convert(
        self, batch: pa.RecordBatch, *, literal: Collection[str] = (), point_is_usual: bool, na_is_text: bool
    ) -> pa.RecordBatch:
        """Type the string columns, or raise an `AmbiguityError`.

        Those whose keys are in `literal` were marked as strings by the file, and stay so unless they plainly hold
        times or amounts.
        `point_is_usual` lets 1.234 be a fraction when nothing says otherwise. `na_is_text` says that any NA which
        stood for a missing string is null already.
        """
        if not batch.num_columns:
            return batch
        names, columns = batch.schema.names, batch.columns
        undecided = []
        for index, name in enumerate(names):
            try:
                columns[index] = self._column(name, columns[index], name_key(name) in literal, na_is_text, None)
            except AmbiguityError:
                undecided.append(index)
        if undecided:  # The other columns have had their say by now.
            marks = {habit.decimal for habit in self._habits.values() if habit.decimal}
            usual = marks.pop() if len(marks) == 1 else "plain" if point_is_usual else None
            for index in undecided:
                name = names[index]
                columns[index] = self._column(name, columns[index], name_key(name) in literal, na_is_text, usual)
        return pa.RecordBatch.from_arrays(columns, names)

    def _column(self, name: str, column: pa.Array, literal: bool, na_is_text: bool, usual: str | None) -> pa.Array:
        key = name_key(name)
        habit = self._habits.get(name) or Habit()
        if key == self._time:
            typed = self._event_time(name, column, habit)
        elif column.type != pa.string():
            typed = column
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                habit.kind = "number"
        elif key in self._text or habit.kind == "text":
            typed = column if literal else self._as_text(name, self._missing.clean(column), habit, na_is_text)
        elif literal and not self._holds_numbers(key, column, habit):
            dated = _mostly(_sample(column), looks_like_date)
            typed = _or_else(self._dates(name, column, habit) if dated else None, column)
        else:
            typed = self._guess(name, column, habit, na_is_text, usual)
        if habit != Habit() and len(self._habits) < MAX_TEXT_COLUMNS:  # A stream may keep inventing keys.
            self._habits[name] = habit
        return typed

    def _holds_numbers(self, key: str, strings: pa.Array, habit: Habit) -> bool:
        """Whether JSON strings stand for numbers, as amounts ("12.50") often do and codes ("1250") do not."""
        sample = _sample(strings)
        expected = key in self._known or any("." in value for value in sample)
        return habit.kind == "number" or (expected and _mostly(sample, looks_like_number))

    def _guess(self, name: str, column: pa.Array, habit: Habit, na_is_text: bool, usual: str | None) -> pa.Array:
        if (quick := self._if_clean(column, habit)) is not None:
            return quick
        text = self._missing.clean(column)
        values = self._missing.without_placeholders(text)
        sample = _sample(values)
        typed = None
        if not sample:
            if habit.kind or text.null_count == len(text):
                return pa.nulls(len(text))
        elif habit.kind == "date" or _mostly(sample, looks_like_date):
            typed = self._dates(name, values, habit)
        elif habit.kind == "number" or _mostly(sample, looks_like_number):
            typed = self._numbers(name, values, habit, usual)
        elif _mostly(sample, looks_like_vector):
            typed = as_vectors(values)
        else:
            expected = habit.kind == "boolean" or name_key(name) in self._known
            if pair := truth_pair(sample, expected):
                typed = _booleans(values, pair, habit, expected)
        if typed is not None:
            return typed
        if not sample and not na_is_code(name, values.drop_null()) and not habit.na_is_code and not na_is_text:
            return pa.nulls(len(text))
        if not habit.kind and len(sample) == _SAMPLE and not any(map(looks_like_number, sample)):
            habit.kind = "text"
        return self._as_text(name, text, habit, na_is_text)

    def _if_clean(self, column: pa.Array, habit: Habit) -> pa.Array | None:
        """Numbers or booleans, where a cast is all that it takes."""
        start = column.slice(0, _SAMPLE).drop_null()
        first = start[0].as_py()[:8] if len(start) else ""
        if first.lower() in ("true", "false") and (truths := try_cast(column, pa.bool_())) is not None:
            habit.kind = "boolean"
            return truths
        return self._plain_numbers(column, habit) if first.lstrip("-+.")[:1].isdigit() else None

    def _as_text(self, name: str, text: pa.Array, habit: Habit, na_is_text: bool) -> pa.Array:
        # This is how exports shield 007 from Excel.
        if any(value.startswith('="') for value in _sample(text.slice(0, _SAMPLE))):
            text = pc.replace_substring_regex(text, r'^="(.*)"$', r"\1")
        if na_is_text or habit.na_is_code:
            return text
        na = self._missing.where_na(text)
        is_code: bool | None = habit.na_is_code
        if is_code is None:
            others = null_where(text, na).drop_null()
            is_code = na_is_code(name, others)
            if len(others) >= _SAMPLE or (is_code and len(others)):
                habit.na_is_code = is_code
        return text if is_code else null_where(text, na)

    def _plain_numbers(self, text: pa.Array, habit: Habit) -> pa.Array | None:
        """The quick way, for clean numbers whose decimal mark is beyond doubt."""
        settled = self._reading.decimal or habit.decimal
        for mark in settled or ".,":
            numbers = plain_numbers(text, mark)
            if numbers is None:
                continue
            if has_codes(text):
                return None
            if numbers.type == pa.float64():
                if not (settled or proves_mark(text, mark)):
                    return None
                habit.decimal = mark
            habit.kind = "number"
            return numbers
        return None

    def _numbers(self, name: str, text: pa.Array, habit: Habit, usual: str | None) -> pa.Array | None:
        if (numbers := self._plain_numbers(text, habit)) is not None:
            return numbers
        if has_codes(text) and not habit.decimal and not any("," in value for value in _sample(text)):
            if habit.kind != "number":
                habit.kind = "text"
            if habit.kind == "text" or plain_numbers(text) is not None:
                return None
        numerals = Numerals(text)
        if habit.kind != "number" and 2 * numerals.count <= len(text) - text.null_count:
            return None
        mark = self._reading.decimal or _decimal_mark(name, text, numerals, habit, usual)
        habit.kind = "number"
        return numerals.read(mark)

    def _dates(self, name: str, text: pa.Array, habit: Habit) -> pa.Array | None:
        times = parse_times(text, self._reading, habit.date_order)
        if times.doubtful is not None and not self._endless:
            raise ambiguous_date(text, times.doubtful, name)
        dated = not_null(times.values) if times.doubtful is None else not_null(times.values) | times.doubtful
        if dated.sum() < _MOSTLY * (len(text) - text.null_count):
            return None
        habit.kind = "date"
        habit.date_order = times.order
        return times.values

    def _event_time(self, name: str, column: pa.Array, habit: Habit) -> pa.Array:
        if column.type == pa.string():
            column = self._missing.without_placeholders(self._missing.clean(column))
            column = _or_else(plain_numbers(column), _or_else(plain_numbers(column, ","), column))
        if column.type == pa.string():
            times = parse_times(column, self._reading, habit.date_order)
            if times.doubtful is not None:
                raise ambiguous_date(column, times.doubtful, name)
            habit.date_order = times.order
            return times.values
        if column.type in (pa.int64(), pa.float64()) and not self._reading.time_unit and not habit.kind:
            _refuse_spreadsheet_days(name, column)
            habit.kind = "date"
        return as_times(column, name, self._reading)


def _decimal_mark(name: str, text: pa.Array, numerals: Numerals, habit: Habit, usual: str | None) -> str:
    """The mark that the column has used or now proves; failing that, the one that is `usual` in its file."""
    proofs = {mark: numerals.only(mark) for mark in ".,"}
    mark = habit.decimal or max(proofs, key=lambda mark: int(proofs[mark].sum()))
    against = proofs["," if mark == "." else "."]
    if against.sum() > STRAY_SHARE * numerals.count:
        raise _unclear_number(
            name, text, against, f"does not have the decimal mark {mark!r} of the column's other values"
        )
    if habit.decimal or proofs[mark].any():
        habit.decimal = mark
    elif numerals.two_readings.any():
        if usual == "plain" and numerals.pass_for_fractions():
            usual = "."
        if usual not in proofs:
            raise _unclear_number(name, text, numerals.two_readings, "may be a fraction or be in the thousands")
        habit.decimal = mark = str(usual)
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
    if len(values) and _SPREADSHEET_DAYS[0] <= values.min() and values.max() <= _SPREADSHEET_DAYS[1]:
        raise AmbiguityError(
            f"the time {values[0]:.12g} in column {name!r} may count a spreadsheet's days or seconds since 1970. "
            "Give --time-unit excel or --time-unit s.",
            not_null(numbers),
            "bad_time",
        )


def _booleans(text: pa.Array, pair: tuple[str, str], habit: Habit, expected: bool) -> pa.Array | None:
    true, false = truth_flags(text, pair)
    if (true | false).sum() == len(text) - text.null_count:
        habit.kind = "boolean"
        return from_numpy(true, true | false)
    if not expected and pair[0] != "true":
        return None  # Yes, no and maybe are three labels.
    words = from_strings(["false", "true"]).take(from_numpy(true.astype(np.int8), true | false))
    return pc.coalesce(words, text)


def _sample(text: pa.Array) -> list[str]:
    """A few values from all over the column."""
    rows = np.flatnonzero(not_null(text))
    chosen = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(np.int64)]
    return list(text.take(from_numpy(chosen)).to_pylist())


def _mostly(sample: list[str], test: Callable[[str], bool]) -> bool:
    return 2 * sum(map(test, sample)) > len(sample)


def _or_else(choice: pa.Array | None, fallback: pa.Array) -> pa.Array:
    return fallback if choice is None else choice
