"""A monitor's stored statistics as one long table, for other tools to query."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from driftwatch.errors import OptionError
from driftwatch.files import replacing
from driftwatch.monitor.store import Store
from driftwatch.outputs.text import printable
from driftwatch.results import Bands

_TEXTS, _NUMBERS = ("column", "segment", "statistic"), ("value", "expected", "low", "high", "score")
_ORDER = ["start", "column", "statistic", *_NUMBERS, "segment"]
_FORMULA_STARTS = ("=", "+", "-", "@")
_WINDOWS_AT_ONCE = 256


def statistics_table(store: Store) -> pa.Table:
    return pa.concat_tables(_tables(store, None, for_spreadsheets=False))


def write_statistics(store: Store, path: Path, last: int | None = None) -> None:
    """As Parquet or CSV, by the ending of `path`: all windows, or the `last` few."""
    writers = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}
    if (ending := path.suffix.lower()) not in writers:
        raise OptionError(f"--output must end in .parquet or .csv, but it is {path.name!r}")
    newest = next(store.windows(last=1), None)
    after = max(newest.window.index - last, -1) if newest and last else None
    tables = _tables(store, after, for_spreadsheets=ending == ".csv")
    first = next(tables)
    with replacing(path) as file, writers[ending](file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _tables(store: Store, after: int | None, for_spreadsheets: bool) -> Iterator[pa.Table]:
    """Each has some windows in a row. There is one even without windows."""
    windows = list[Bands]()
    for _, bands in store.bands(after):
        if windows and (len(windows) == _WINDOWS_AT_ONCE or bands.names != windows[0].names):
            yield _table(windows, for_spreadsheets)
            windows = []
        windows.append(bands)
    yield _table(windows, for_spreadsheets)


def _table(windows: Sequence[Bands], for_spreadsheets: bool) -> pa.Table:
    """Of windows that have the same statistics. One that a window could not measure has no line."""
    names = windows[0].names if windows else ()
    numbers = np.hstack([np.zeros((len(_NUMBERS), 0)), *(bands.numbers for bands in windows)])
    is_measured = ~np.isnan(numbers[0])
    window, statistic = np.divmod(np.flatnonzero(is_measured), max(len(names), 1))

    columns = {"start": _starts([bands.start for bands in windows]).take(window)}
    for place, heading in enumerate(_TEXTS):
        columns[heading] = _texts((name[place] for name in names), for_spreadsheets).take(statistic)
    for heading, line in zip(_NUMBERS, numbers[:, is_measured], strict=True):
        columns[heading] = pa.array(line, mask=np.isnan(line))
    return pa.table(columns).select(_ORDER)


def _starts(starts: Sequence[int | str]) -> pa.Array:
    if starts and isinstance(starts[0], int):
        return pa.array(starts, pa.int64())
    return pa.array([datetime.fromisoformat(str(start)) for start in starts], pa.timestamp("us", "UTC"))


def _texts(texts: Iterable[str | None], for_spreadsheets: bool) -> pa.Array:
    def shown(text: str) -> str:
        if not for_spreadsheets:
            return text.encode(errors="backslashreplace").decode()
        text = printable(text)
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

    return pa.array([None if text is None else shown(text) for text in texts], pa.string())
