"""Applying a filter to rows, and to what is known of rows that have not been read.

As in SQL, a comparison with a missing value matches nothing, and neither does its negation. NaN is missing.
"""

import difflib
import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import constant, from_numpy, raw_values, scalar
from driftwatch.arrow.casts import CODED, VECTOR, as_numbers, as_text, is_number, without_nan
from driftwatch.arrow.times import as_times
from driftwatch.arrow.zones import time_type
from driftwatch.errors import OptionError
from driftwatch.options import ReadOptions
from driftwatch.sources.filters.syntax import Comparison, Condition, Junction, Missing, Value, parse
from driftwatch.sources.headings import index_of
from driftwatch.sources.names import HiveKeys

_FUNCTIONS = {"=": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}


@dataclass(frozen=True)
class Bounds:
    """What statistics tell of a column."""

    extremes: pa.Array | None = None
    """No value is below the first of these two, or above the second."""
    complete: bool = False
    """Whether it is certain that no value is missing."""


class Filter:
    """A parsed filter.

    >>> batch = pa.record_batch({"price": [5, 20, None], "shop": ["a", "b", "a"]})
    >>> Filter("price < 10 or shop in ('b', 'c')", ReadOptions()).matches(batch).tolist()
    [0, 1]
    """

    def __init__(self, text: str, reading: ReadOptions) -> None:
        self._condition = parse(text, reading.timezone)
        self.text, self._reading = text, reading
        self.columns = tuple(dict.fromkeys(_columns(self._condition)))

    def matches(self, batch: pa.RecordBatch) -> Ints:
        """The positions of the rows of a plain batch that match. A column that it lacks is missing in every row."""
        if not batch.num_rows:
            return np.empty(0, np.int64)
        found = {name: index_of(name, batch.schema.names) for name in self.columns}
        arrays = {name: pa.nulls(batch.num_rows) if at is None else batch.column(at) for name, at in found.items()}
        return raw_values(pc.indices_nonzero(self._mask(self._condition, arrays)), np.int64)

    def may_match(self, bounds: Mapping[str, Bounds], keys: HiveKeys = ()) -> bool:
        """False only if no row can match that has these Hive keys and lies within these bounds."""
        names = [name for name, _ in keys]
        found = {name: index_of(name, names) for name in self.columns}
        exact = {name: constant(keys[at][1], 1) for name, at in found.items() if at is not None}
        return self._possible(self._condition, bounds, exact)

    def time_limits(self) -> Iterator[tuple[str, str, int]]:
        """Conditions that every match meets: a column, ``>=`` or ``<=``, and microseconds since the epoch."""
        terms = [self._condition]
        for term in terms:
            if isinstance(term, Junction) and term.every:
                terms += term.terms
            elif isinstance(term, Comparison) and term.value.time is not None:
                if term.operator in ("=", "<", "<="):
                    yield term.column, "<=", term.value.time
                if term.operator in ("=", ">", ">="):
                    yield term.column, ">=", term.value.time

    def unknown(self, headings: Collection[str]) -> list[str]:
        """The columns that the filter names and `headings` lacks."""
        return [name for name in self.columns if index_of(name, list(headings)) is None]

    def require(self, headings: Collection[str], source: str) -> None:
        """Raise an `OptionError` unless all the columns that the filter names are among `headings`."""
        for name in self.unknown(headings):
            close = difflib.get_close_matches(name, headings, n=1)
            hint = f" (did you mean {close[0]!r}?)" if close else ""
            raise OptionError(f"the filter names the column {name!r}, which {source} does not have{hint}")

    def _mask(self, condition: Condition, arrays: Mapping[str, pa.Array]) -> pa.Array:
        match condition:
            case Junction(every, terms):
                masks = (self._mask(term, arrays) for term in terms)
                return functools.reduce(pc.and_kleene if every else pc.or_kleene, masks)
            case Missing(column, negated):
                missing = pc.is_null(arrays[column], nan_is_null=True)
                return pc.invert(missing) if negated else missing
            case Comparison(column, operator, value):
                return self._compare(arrays[column], column, operator, value)

    def _compare(self, array: pa.Array, column: str, operator: str, value: Value) -> pa.Array:
        if array.null_count == len(array):
            return pa.nulls(len(array), pa.bool_())
        if array.type == CODED:
            return self._compare(array.dictionary, column, operator, value).take(array.indices)
        return pc.call_function(_FUNCTIONS[operator], list(self._operands(array, column, operator, value)))

    def _operands(self, array: pa.Array, column: str, operator: str, value: Value) -> tuple[pa.Array, pa.Scalar]:
        """A column and a literal in one type."""
        kind = array.type
        if kind != VECTOR and value.time is not None:
            times = array if kind == time_type(self._reading.timezone) else as_times(array, column, self._reading)
            return times, scalar(value.time).cast(times.type)
        if kind == VECTOR or pa.types.is_timestamp(kind):
            held = "vectors" if kind == VECTOR else "times: write a date such as '2024-01-31'"
            raise OptionError(f"the filter compares {column!r} with {value.text!r}, but that column holds {held}")
        if value.number is None or (value.quoted and kind == pa.string()):
            if is_number(kind) and operator not in ("=", "!="):
                raise OptionError(f"the filter compares {column!r} with {value.text!r}, but that column holds numbers")
            return as_text(array), scalar(value.text)
        if kind == pa.int64() and isinstance(value.number, int):
            return array, scalar(value.number)
        if kind == pa.float32():  # A stored 0.1 equals the 0.1 that the user wrote.
            return without_nan(array), from_numpy(np.array([value.number], np.float64)).cast(kind, safe=False)[0]
        return as_numbers(array), scalar(float(value.number))

    def _possible(self, condition: Condition, bounds: Mapping[str, Bounds], exact: Mapping[str, pa.Array]) -> bool:
        if isinstance(condition, Junction):
            return (all if condition.every else any)(self._possible(term, bounds, exact) for term in condition.terms)
        if condition.column in exact:
            return bool(self._mask(condition, exact).true_count)
        known = bounds.get(condition.column, Bounds())
        if isinstance(condition, Missing):
            return condition.negated or not known.complete
        if known.extremes is None or not _keeps_order(known.extremes.type, condition.value):
            return True
        return all(
            self._compare(known.extremes, condition.column, operator, condition.value).true_count
            for operator in (("<=", ">=") if condition.operator == "=" else (condition.operator,))
        )


def _keeps_order(kind: pa.DataType, value: Value) -> bool:
    """Whether a column is compared with `value` in the order of its own type. As numbers, "10" follows "9"."""
    if pa.types.is_timestamp(kind):
        return value.time is not None
    if kind == pa.string():
        return value.quoted and value.time is None
    return value.number is not None


def _columns(condition: Condition) -> Iterator[str]:
    if isinstance(condition, Junction):
        for term in condition.terms:
            yield from _columns(term)
    else:
        yield condition.column
