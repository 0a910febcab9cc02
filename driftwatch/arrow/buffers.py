"""Passage between Arrow and NumPy by way of buffers.

`pa.array`, `pa.scalar`, `to_numpy` and a Python value passed to a compute function all import pandas if it is
installed, which takes longer than comparing two small files.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwatch.arrays import Array, Codes, Flags


def raw_values(array: pa.Array, dtype: type[np.generic], extra: int = 0) -> Array:
    """A view of the array's first data buffer. What stands in the place of a null is arbitrary."""
    if not len(array):
        return np.zeros(extra, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + extra, array.offset * np.dtype(dtype).itemsize)


def pooled_matrix(rows: int, columns: int, dtype: type[np.generic]) -> Array:
    """`np.empty` from Arrow's pool, which keeps freed memory for the next chunk where NumPy faults it in anew."""
    return np.frombuffer(pa.allocate_buffer(rows * columns * np.dtype(dtype).itemsize), dtype).reshape(rows, columns)


def string_buffers(strings: pa.Array) -> tuple[NDArray[np.int32], Codes]:
    """Views of a string array's offsets (one more than it has values) and of the bytes that they point into."""
    return raw_values(strings, np.int32, extra=1), np.frombuffer(strings.buffers()[2] or b"", np.uint8)


def not_null(array: pa.Array) -> Flags:
    return _bits(array, 0) if 0 < array.null_count < len(array) else np.full(len(array), not array.null_count)


def booleans(array: pa.Array) -> Flags:
    """Where a boolean array is true, and not null."""
    if array.null_count == len(array):
        return np.zeros(len(array), np.bool_)
    return _bits(array, 1) & not_null(array) if array.null_count else _bits(array, 1)


def _bits(array: pa.Array, buffer: int) -> Flags:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(np.bool_)


def _bitmap(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: Array, valid: Flags | None = None) -> pa.Array:
    """An array over a vector of booleans or native numbers, null where `valid` is false."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    bitmap = None if valid is None else _bitmap(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bitmap, data])


def from_strings(values: Iterable[str | None]) -> pa.Array:
    encoded = [None if value is None else value.encode(errors="backslashreplace") for value in values]
    offsets = np.cumsum([0, *(len(value or b"") for value in encoded)], dtype=np.int32)
    bitmap = _bitmap(np.array([value is not None for value in encoded])) if None in encoded else None
    buffers = [bitmap, pa.py_buffer(offsets), pa.py_buffer(b"".join(filter(None, encoded)))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def null_where(array: pa.Array, flags: Flags) -> pa.Array:
    return pc.if_else(from_numpy(flags), null(array.type), array) if flags.any() else array


def matches(text: pa.Array, pattern: str) -> Flags:
    """Which strings hold a match of the regular expression."""
    return booleans(pc.match_substring_regex(text, pattern))


def spread(text: pa.Array, count: int = 24) -> list[str]:
    """A few values from all over the column."""
    rows = np.flatnonzero(not_null(text))
    chosen = rows[np.linspace(0, len(rows) - 1, min(len(rows), count)).astype(np.int64)]
    return list(text.take(from_numpy(chosen)).to_pylist())


def scalar(value: str | float) -> pa.Scalar:
    return (from_strings([value]) if isinstance(value, str) else from_numpy(np.array([value])))[0]


def null(kind: pa.DataType) -> pa.Scalar:
    return pa.nulls(1, kind)[0]


def constant(value: str | None, rows: int) -> pa.Array:
    """A plain column that holds one text, or null, in every row."""
    if value is None:
        return pa.nulls(rows, pa.string())
    return pa.DictionaryArray.from_arrays(from_numpy(np.zeros(rows, np.int32)), from_strings([value]), safe=False)


def batch_of(columns: Sequence[pa.Array], names: Sequence[str], rows: int) -> pa.RecordBatch:
    """A batch that has `rows` rows even if it has no columns."""
    if columns:
        return pa.RecordBatch.from_arrays(list(columns), names=list(names))
    return pa.RecordBatch.from_arrays([pa.nulls(rows)], names=[""]).select([])
