"""In-memory data of every kind as Arrow tables. No library is imported to find out whether data belongs to it."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from typing import Any

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array
from driftwatch.arrow.buffers import from_numpy
from driftwatch.arrow.casts import as_text, plain_array
from driftwatch.errors import DataError
from driftwatch.sources.headings import MAX_COLUMNS

_WIDEST_ROW = 2048
_MISFIT = (pa.ArrowException, TypeError, ValueError, OverflowError)


def is_instance(data: object, module: str, name: str) -> bool:
    """Whether `data` is a `module.name`. It cannot be one if that module was never imported."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def to_table(data: Any) -> pa.Table | None:
    """`data` as a table if it is all in memory, or else None."""
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if is_instance(data, "pandas", "DataFrame"):
        return _from_pandas(data)
    if is_instance(data, "pandas", "Series"):
        if _is_row(data):
            return _from_columns((name, [value]) for name, value in data.items())
        return _from_pandas(data.to_frame("x0" if data.name is None else data.name))
    if is_instance(data, "polars", "Series"):
        return to_table(data.to_frame(data.name or "x0"))
    if is_instance(data, "polars", "DataFrame"):
        return _from_columns((column.name, _from_polars(column)) for column in data)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _from_columns([("x0", data)])
    if isinstance(data, Mapping):
        return _from_columns(data.items())
    if isinstance(data, list | tuple) and data and all(map(_is_record, data)):
        names = dict.fromkeys(name for record in data for name in record)
        return _from_columns((name, [record.get(name) for record in data]) for name in names)
    if isinstance(data, list | tuple) and data and _is_vector(data[0]):
        raise DataError("a list of vectors could be rows, columns or batches: make it one array, as numpy.stack does")
    return None


def tables(data: Any, *, nested: bool = False) -> Iterator[pa.Table]:
    """The pieces of anything that holds rows in memory or produces them. An iterator is used up."""
    if (table := to_table(data)) is not None:
        yield table
    elif is_instance(data, "polars", "LazyFrame"):
        yield from tables(data.collect_batches() if hasattr(data, "collect_batches") else data.collect())
    elif is_instance(data, "pyarrow.dataset", "Dataset") or is_instance(data, "pyarrow.dataset", "Scanner"):
        yield from _from_reader(data.to_batches())
    elif isinstance(data, pa.RecordBatchReader):
        yield from _from_reader(data)
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, Iterator):
        yield from _from_reader(pa.RecordBatchReader.from_stream(data))
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes) and not nested:
        for item in data:
            yield from tables(item, nested=True)
    else:
        what = f"an item of type {type(data).__name__}" if nested else f"data of type {type(data).__name__}"
        raise DataError(
            f"{what} cannot be read: pass a path, an Arrow table, a pandas, Polars or Dask frame, a NumPy array, "
            "a dict of columns, or an iterator of tables"
        )


def _is_record(item: object) -> bool:
    """Whether `item` is one row. A dict that holds nothing but sequences is taken for columns."""
    return isinstance(item, dict) and not all(map(_is_column, item.values()))


def _is_row(series: Any) -> bool:
    """Whether a pandas Series is one row, as ``frame.iloc[0]`` gives it: its index holds the names of columns."""
    index = series.index
    if not 0 < len(index) <= _WIDEST_ROW or index.inferred_type != "string" or not index.is_unique:
        return False
    if not isinstance(series.name, str):
        return True
    # Rows and columns both have labels of text here. Only a row mixes text with other values.
    return len({isinstance(value, str) for value in series.dropna()}) == 2


def _is_vector(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.ndim == 1 and not item.dtype.names


def _is_column(values: object) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping)


def _from_reader(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    try:
        for batch in batches:
            yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"the Arrow reader failed: {error}") from error


def _from_array(array: Array) -> pa.Table:
    if array.dtype.names and array.ndim == 1:
        return _from_columns((name, array[name]) for name in array.dtype.names)
    if array.ndim not in (1, 2):
        raise DataError(f"an array of shape {array.shape} is no table: reshape it to (rows, columns)")
    if isinstance(array, np.matrix):  # Its columns would stay two-dimensional.
        array = np.asarray(array)
    matrix = array if array.ndim == 2 else array[:, None]
    if matrix.shape[1] > MAX_COLUMNS:
        raise DataError(f"the array has {matrix.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    return _from_columns((f"x{index}", column) for index, column in enumerate(_transposed(matrix)))


def _transposed(matrix: Array) -> Array:
    """The columns as contiguous rows. Copying block by block stays in the cache, which a column at a time does not."""
    if matrix.flags.f_contiguous or type(matrix) is not np.ndarray:
        return matrix.T
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), 512):
        columns[:, start : start + 512] = matrix[start : start + 512].T
    return columns


def _from_pandas(frame: Any) -> pa.Table:
    named = [(name, level) for level, name in enumerate(frame.index.names) if name is not None]
    index = [(name, frame.index.get_level_values(level)) for name, level in named if name not in frame.columns]
    return _from_columns([*frame.items(), *index])


def _from_polars(column: Any) -> Any:
    if column.dtype.is_object():
        return column.to_list()
    if str(column.dtype).endswith("Int128"):  # Arrow has no such type.
        column = column.cast(float)
    return column.to_arrow()


def _from_columns(columns: Iterable[tuple[Any, Any]]) -> pa.Table:
    names, arrays = [], []
    for label, values in columns:
        parts = label if isinstance(label, tuple) else (label,)
        name = ".".join(str(part) for part in parts if part != "")
        if not _is_column(values):
            raise DataError(f"column {name!r} is a single value, not a sequence: pass rows as a list of dicts")
        names.append(name)
        arrays.append(_column(values))
        if len(arrays[-1]) != len(arrays[0]):
            raise DataError(f"column {name!r} has {len(arrays[-1])} rows, but {names[0]!r} has {len(arrays[0])}")
    return pa.Table.from_arrays(arrays, names=names)


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and not isinstance(values, np.ma.MaskedArray):
        numbers = values.to_numpy() if hasattr(values, "to_numpy") else np.asarray(values)
        numbers = numbers.astype(dtype.newbyteorder("=") if dtype.itemsize <= 8 else np.float64, copy=False)
        if numbers.ndim > 1 and numbers.size:
            return pa.FixedSizeListArray.from_arrays(from_numpy(numbers.ravel()), numbers[0].size)
        if dtype.kind != "f" or not np.isnan(numbers).any():
            return from_numpy(numbers.ravel())
    if is_instance(dtype, "pandas", "PeriodDtype"):
        return pa.array(getattr(values, "dt", values).start_time, from_pandas=True)
    if isinstance(values, np.ndarray) and values.dtype.str.endswith(("M8[m]", "M8[h]")):
        values = values.astype("datetime64[s]")
    try:
        array = pa.array(values, from_pandas=True)
    except _MISFIT:
        return _mixed(list(values))
    if array.type == pa.date32() and any(issubclass(kind, datetime) for kind in set(map(type, values))):
        # Arrow goes by the first cell, and would cut the time of day off the others.
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in values]
        return pa.array(cells, from_pandas=True)
    return array


def _mixed(cells: list[Any]) -> pa.Array:
    """Python objects that have no Arrow type in common: vectors or structs if that is what they are, or else text."""
    cells = [cell.ravel().tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
    try:
        return pa.array(cells, from_pandas=True)
    except _MISFIT:
        pass
    if all(isinstance(cell, dict) or _is_gap(cell) for cell in cells):
        keys = list(dict.fromkeys(key for cell in cells if isinstance(cell, dict) for key in cell))
        fields = [_column([cell.get(key) if isinstance(cell, dict) else None for cell in cells]) for key in keys]
        return pa.StructArray.from_arrays(fields, names=list(map(str, keys)))
    rows_by_type: dict[type, list[int]] = {}
    for row, cell in enumerate(cells):
        rows_by_type.setdefault(type(cell), []).append(row)
    texts = pa.concat_arrays([_texts([cells[row] for row in rows]) for rows in rows_by_type.values()])
    return texts.take(from_numpy(np.argsort(np.concatenate(list(rows_by_type.values())))))


def _is_gap(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)


def _texts(cells: list[Any]) -> pa.Array:
    try:
        return as_text(plain_array(pa.array(cells, from_pandas=True)))
    except _MISFIT:
        spelled = (json.dumps(cell, default=str) if isinstance(cell, list) else str(cell) for cell in cells)
        return pa.array([text.encode(errors="backslashreplace") for text in spelled], pa.string())
