"""The columns of plain rows as what an encoder needs: numbers, strings or vectors, whatever they are stored as."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Flags, Floats, Ints, Singles
from driftwatch.arrow.buffers import batch_of, from_numpy, not_null, raw_values
from driftwatch.arrow.casts import as_numbers, as_text, contiguous
from driftwatch.arrow.meanings import read_numbers

Key = TypeVar("Key")
Value = TypeVar("Value", bound=Any)

Rows: TypeAlias = pa.RecordBatch | pa.Table
"""Plain rows. A table has one chunk a column."""


def column(rows: Rows, name: str) -> pa.Array:
    """The column `name`, all null if the rows lack it."""
    index = rows.schema.get_field_index(name)
    if index < 0:
        return pa.nulls(rows.num_rows)
    return contiguous(rows.column(index))


def take(rows: Rows, indices: Ints) -> Rows:
    """The rows at `indices`, even if there are no columns."""
    if not rows.num_columns:
        return batch_of([], [], len(indices))
    return rows.take(from_numpy(np.asarray(indices, np.int64)))


def present(array: pa.Array) -> Flags:
    """Which values are neither null nor NaN."""
    return ~np.isnan(numbers(array)) if pa.types.is_floating(array.type) else not_null(array)


def numbers(array: pa.Array) -> Singles | Floats:
    """The values as floats: NaN where one is missing, and infinite where one is there but is no number."""
    if array.type == pa.float32():
        values = raw_values(array, np.float32)
    elif array.type == pa.float64():
        values = raw_values(array, np.float64)
    elif array.type == pa.int64() or pa.types.is_timestamp(array.type):
        values = raw_values(array, np.int64).astype(np.float64)
    else:
        parsed = as_numbers(array)
        values = np.where(not_null(parsed), raw_values(parsed, np.float64), np.inf)
    return np.where(not_null(array), values, np.nan) if array.null_count else values


def quantities(array: pa.Array) -> pa.Array:
    """`array`, with text read as the numbers that it spells."""
    if pa.types.is_dictionary(array.type):
        return read_numbers(array.dictionary).take(array.indices)
    return read_numbers(array) if array.type == pa.string() else array


def strings(array: pa.Array) -> pa.Array:
    return array if array.type == pa.string() else as_text(array)


def list_bounds(array: pa.Array) -> Ints:
    """Where each list starts in ``array.values``, and where the last one ends."""
    return raw_values(array, np.int32, extra=1).astype(np.int64)


def vectors(array: pa.Array, length: int) -> tuple[Flags, Singles]:
    """Which rows are lists of `length` finite numbers, and those lists as a matrix."""
    if not pa.types.is_list(array.type):
        return np.zeros(len(array), np.bool_), np.zeros((0, length), np.float32)
    bounds, flat = list_bounds(array), numbers(array.values).astype(np.float32, copy=False)
    whole = not_null(array) & (np.diff(bounds) == length)
    if whole.all():
        matrix = flat[bounds[0] : bounds[-1]].reshape(-1, length)
    else:
        matrix = flat[bounds[:-1][whole, None] + np.arange(length)]
    finite = np.isfinite(matrix).all(axis=1)
    whole[whole] = finite
    return whole, matrix if finite.all() else matrix[finite]


def storage(array_type: pa.DataType) -> str | None:
    """A plain type as a user would call it. Null has no name, as it goes with any other."""
    if pa.types.is_null(array_type):
        return None
    if pa.types.is_floating(array_type) or pa.types.is_integer(array_type):
        return "number"
    if pa.types.is_boolean(array_type):
        return "boolean"
    if pa.types.is_timestamp(array_type):
        return "time"
    return "text" if array_type == pa.string() or pa.types.is_dictionary(array_type) else "list"


def storages(schema: pa.Schema) -> dict[str, str | None]:
    return {field.name: storage(field.type) for field in schema}


def value_counts(array: pa.Array) -> dict[str, int]:
    """How often each value occurs, by its text, the most frequent first."""
    counted = strings(array).drop_null().value_counts()
    pairs = zip(counted.field("values").to_pylist(), counted.field("counts").to_pylist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))


def merged(first: Mapping[Key, Value], second: Mapping[Key, Value]) -> dict[Key, Value]:
    """Both mappings in one, with the values of a shared key added."""
    return {**first, **{key: first[key] + value if key in first else value for key, value in second.items()}}
