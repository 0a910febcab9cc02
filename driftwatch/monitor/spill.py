"""The rows that a monitor holds on to: in memory up to a bound, and beyond it in temporary files."""

import contextlib
import functools
import itertools
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from driftwatch.detect.archive import table_from_bytes, table_to_bytes
from driftwatch.encode.buffers import Rows
from driftwatch.encode.sample import row_cells
from driftwatch.errors import StorageError
from driftwatch.files import temporary_folder
from driftwatch.sources.plain import concat

_CELLS_IN_MEMORY = 2**24
_CELLS_OF_A_COLUMN = 128
"""What Arrow spends on a column of any length."""
_PREFIX = "driftwatch-"


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows that never change, under a number by which stored state knows them."""

    number: int
    rows: int
    content: pa.Table | Path

    def table(self) -> pa.Table:
        return table_from_bytes(self.content.read_bytes()) if isinstance(self.content, Path) else self.content


def rows_in(parts: Iterable[Part]) -> int:
    return sum(part.rows for part in parts)


class SpillStore:
    """Makes parts. One that is no longer referred to gives its memory or its file back.

    Files go under `scratch`, from which those that a killed process left are removed, or else under TMPDIR.
    """

    def __init__(self, scratch: Path | None = None) -> None:
        self.next_number = 0
        self._scratch, self._cells, self._files = scratch, 0, itertools.count()
        for folder in scratch.glob(f"{_PREFIX}*") if scratch else ():
            shutil.rmtree(folder, ignore_errors=True)

    def put(self, pieces: Sequence[Rows], number: int | None = None) -> Part:
        """A part holds a copy: a slice would keep its whole batch alive, and a caller may reuse its arrays."""
        rows = concat(pieces)
        number = self.next_number if number is None else number
        self.next_number = max(self.next_number, number + 1)
        cells = rows.num_rows * row_cells(rows) + rows.num_columns * _CELLS_OF_A_COLUMN
        if self._cells + cells <= _CELLS_IN_MEMORY:
            part = Part(number, rows.num_rows, rows)
            self._reserve(cells)
            weakref.finalize(part, self._reserve, -cells)
        else:
            path = self._spill(rows)
            part = Part(number, rows.num_rows, path)
            weakref.finalize(part, self._discard, path)
        return part

    def _reserve(self, cells: int) -> None:
        self._cells += cells

    def _discard(self, path: Path) -> None:
        """A method, so that the store and its folder last as long as any of its parts."""
        path.unlink(missing_ok=True)

    def _spill(self, rows: pa.Table) -> Path:
        try:
            path = self._folder / str(next(self._files))
            path.write_bytes(table_to_bytes(rows))
        except OSError as error:
            where, advice = self._scratch or tempfile.tempdir, "" if self._scratch else ", or set TMPDIR"
            raise StorageError(f"cannot keep a large window in {where}: {error.strerror}. Make room{advice}") from None
        return path

    @functools.cached_property
    def _folder(self) -> Path:
        if self._scratch:
            self._scratch.mkdir(exist_ok=True)
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        return stack.enter_context(temporary_folder(self._scratch))
