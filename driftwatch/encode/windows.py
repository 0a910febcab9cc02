"""Which window a row belongs to. The reference and the stream are cut by this one rule."""

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import not_null, raw_values
from driftwatch.encode.buffers import Rows, column, take
from driftwatch.encode.spans import Context, Span
from driftwatch.errors import OptionError
from driftwatch.options import FitOptions

NO_TIME = np.iinfo(np.int64).min
"""The time, and the window, of a row whose time is missing or is no time."""
MICROSECONDS = 1_000_000
_DAY = 86_400


def require_time_column(options: FitOptions) -> None:
    if options.window.unit == "seconds" and not options.time_column:
        raise OptionError(f"a window of {options.window} needs --time-column, the column that holds event time")


def event_times(rows: Rows, time_column: str) -> Ints:
    """Microseconds since the epoch."""
    times = column(rows, time_column)
    if times.null_count == len(times):
        return np.full(len(times), NO_TIME)
    return np.where(not_null(times), raw_values(times, np.int64), NO_TIME)


class Windowing:
    """Numbers the windows: consecutive ones have consecutive keys."""

    def __init__(self, options: FitOptions) -> None:
        self._window, self._time_column = options.window, options.time_column or ""

    def keys(self, rows: Rows, offset: int = 0, file: int = 0) -> Ints:
        """Each row's window, for rows that start `offset` rows into the data, in its `file`-th file."""
        if self._window.unit == "rows":
            return np.arange(offset, offset + rows.num_rows) // self._window.size
        if self._window.unit == "file":
            return np.full(rows.num_rows, file)
        times = event_times(rows, self._time_column)
        return np.where(times == NO_TIME, NO_TIME, times // (self._window.size * MICROSECONDS))

    def span(self, key: int) -> Span:
        """Where a window lies. Only the data can tell that of a file, so its span is blank."""
        size = self._window.size
        if self._window.unit != "seconds":
            return Span.of_rows(key * size, (key + 1) * size) if self._window.unit == "rows" else Span()
        start = np.datetime64(key * size, "s")
        day, hour = divmod(key * size // 3600, 24)
        month_end = bool(start.astype("M8[M]") != (start + _DAY).astype("M8[M]"))
        context = Context(hour if size < _DAY else None, (day + 3) % 7, month_end) if size <= _DAY else Context()
        return Span(key * size * MICROSECONDS, (key + 1) * size * MICROSECONDS, f"{start}Z", context)


def rows_at(rows: Rows, indices: Ints) -> Rows:
    """The rows at rising `indices`; without a copy if they are adjacent."""
    adjacent = len(indices) and indices[-1] - indices[0] == len(indices) - 1
    return rows.slice(int(indices[0]), len(indices)) if adjacent else take(rows, indices)
