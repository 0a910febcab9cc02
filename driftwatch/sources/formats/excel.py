"""Excel workbooks. A sheet is read as its CSV export would be, so that titles, totals and notes are dealt with."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.extras import require
from driftwatch.sources.headings import index_of
from driftwatch.sources.storage import File
from driftwatch.sources.text.files import read_text

MOST_CELLS = 20_000_000
"""A sheet is held whole, with the empty cells between its corners."""
_BYTES_A_CELL = 64
_DECIMAL_COMMA = re.compile(r"-?\d[\d.\s]*,(\d\d?|\d{4,})")


def read_excel(file: File, reading: ReadOptions, selection: Selection) -> Iterator[Chunk]:
    calamine = require("python_calamine", "excel", "an Excel workbook")
    with file.blamed("Excel"), file.open() as source:
        try:
            _check_size(source)
            source.seek(0)
            book = calamine.load_workbook(io.BytesIO(source.read()))
            sheet = _choose(book, calamine, reading.sheet)
        except (calamine.CalamineError, zipfile.BadZipFile) as error:
            raise DataError(f"{file.name} is damaged, has a password, or is not a workbook: {error}") from None
        mark, text = reading.decimal or _decimal_mark(sheet), io.StringIO()
        writer = csv.writer(text)
        for row in sheet.iter_rows():
            writer.writerow([_cell(cell, mark) for cell in row] if any(cell != "" for cell in row) else ())
        exported = reading.model_copy(update={"delimiter": ",", "decimal": mark, "encoding": "utf-8"})
        yield from read_text(io.BytesIO(text.getvalue().encode()), file.name, "csv", exported, selection)


def _decimal_mark(sheet: Any) -> str:
    """That of the numbers which were typed as text. True numbers are spelled to match."""
    cells = (cell for row in itertools.islice(sheet.iter_rows(), 1000) for cell in row if isinstance(cell, str))
    return "," if any(map(_DECIMAL_COMMA.fullmatch, cells)) else "."


def _cell(value: Any, mark: str) -> Any:
    """Excel has only floats, and a duration is seconds here as everywhere."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() and abs(value) < 2**53 else repr(value).replace(".", mark)


def _choose(book: Any, calamine: Any, name: str | None) -> Any:
    """The sheet that is named or else the one table: beside it, covers and notes have few rows."""
    if name and (index := index_of(name, book.sheet_names)) is not None:
        return book.get_sheet_by_index(index)
    if name:
        raise DataError(f"it has no sheet {name!r}, only {', '.join(map(repr, book.sheet_names))}")
    ordinary = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.visible, sheet.typ) == ordinary]
    heights = {name: book.get_sheet_by_name(name).height if len(names) > 1 else 1 for name in names}
    tables = [name for name, height in heights.items() if 10 * height > max(heights.values())]
    if len(tables) > 1:
        raise DataError(f"it has the sheets {', '.join(map(repr, tables))}: say which with --sheet")
    if not tables or not (sheet := book.get_sheet_by_name(tables[0])).height:
        raise DataError("its sheets are empty")
    return sheet


def _check_size(source: Any) -> None:
    if not zipfile.is_zipfile(source):
        return
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            with archive.open(member) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            width = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1])) if corner else 0
            if max(width * int(corner[2]) if corner else 0, member.file_size // _BYTES_A_CELL) > MOST_CELLS:
                raise DataError(f"a sheet spans more than {MOST_CELLS:,} cells: clear stray ones, or save it as CSV")
