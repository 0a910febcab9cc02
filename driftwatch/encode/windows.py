"""Which window a row belongs to. The reference and the stream are cut by this one rule."""

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import not_null, raw_values
from driftwatch.encode.buffers import Rows, column, take
from driftwatch.errors import OptionError
from driftwatch.options import FitOptions, Window

NO_TIME = np.iinfo(np.int64).min
"""The time, and the window, of a row whose time is missing or is no time."""
MICROSECONDS = 1_000_000


def require_time_column(options: FitOptions) -> None:
    if options.window.unit == "seconds" and not options.time_column:
        raise OptionError(f"a window of {options.window} needs --time-column, the column that holds event time")


def event_times(rows: Rows, time_column: str) -> Ints:
    """Microseconds since the epoch."""
    times = column(rows, time_column)
    if times.null_count == len(times):
        return np.full(len(times), NO_TIME)
    return np.where(not_null(times), raw_values(times, np.int64), NO_TIME)


def window_keys(options: FitOptions, rows: Rows, offset: int, file: int) -> Ints:
    """The number of each row's window, for rows that start `offset` rows into the data, in its `file`-th file."""
    window = options.window
    if window.unit == "rows":
        return np.arange(offset, offset + rows.num_rows) // window.size
    if window.unit == "file":
        return np.full(rows.num_rows, file)
    times = event_times(rows, options.time_column or "")
    return np.where(times == NO_TIME, NO_TIME, times // (window.size * MICROSECONDS))


def window_start(window: Window, key: int) -> int | str:
    """Where a window of rows or of time starts: a row offset, or an ISO time in UTC."""
    if window.unit == "seconds":
        return f"{np.datetime64(key * window.size, 's')}Z"
    return key * window.size


def rows_at(rows: Rows, indices: Ints) -> Rows:
    """The rows at rising `indices`; without a copy if they are adjacent."""
    adjacent = len(indices) and indices[-1] - indices[0] == len(indices) - 1
    return rows.slice(int(indices[0]), len(indices)) if adjacent else take(rows, indices)
