"""The last step for the rows of any text format: select the columns, type them and word the rejections."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from driftwatch.arrow.buffers import from_numpy
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Rejection, Selection
from driftwatch.sources.plain import make_plain
from driftwatch.sources.text.columns import Habit, Typer
from driftwatch.sources.text.dialect import Dialect
from driftwatch.sources.text.problems import AmbiguityError
from driftwatch.sources.text.rows import RawRows

Finished = tuple[pa.RecordBatch, tuple[Rejection, ...]]


class Finisher:
    """Finishes the blocks of one file."""

    def __init__(self, reading: ReadOptions, selection: Selection, habits: dict[str, Habit], *, endless: bool) -> None:
        self._reading = reading
        # The typer parses the time column, because it remembers the order of day and month from block to block.
        self._selection = replace(selection, time=None, keys=selection.keys_and_time)
        self._typer = Typer(reading, selection, habits, endless=endless)

    def finish(
        self, rows: RawRows, place: Callable[[int], str], dialect: Dialect | None = None, *, strict: bool
    ) -> Finished:
        """A plain batch, and what was set aside. `place` says where a line of the block is.

        An ambiguous value is an error if `strict`; otherwise its row is set aside.
        """
        faults = rows.faults
        rejected = (
            [Rejection("malformed", faults.count, f"{place(faults.line)}: {faults.problem}")] if faults.count else []
        )
        batch, lines = make_plain(rows.batch, self._selection, self._reading), rows.lines
        while True:
            try:
                typed = self._typer.convert(
                    batch,
                    literal=rows.literal,
                    point_is_usual=dialect is None or dialect.delimiter != ";",
                    na_is_text=dialect is None or dialect.quotes_text,
                )
            except AmbiguityError as error:
                detail = f"{place(int(lines[error.rows.argmax()]))}: {error}"
                if strict:
                    raise DataError(detail) from None
                rejected.append(Rejection(error.reason, int(error.rows.sum()), detail))
                batch, lines = batch.filter(from_numpy(~error.rows)), lines[~error.rows]
            else:
                return typed, tuple(rejected)
