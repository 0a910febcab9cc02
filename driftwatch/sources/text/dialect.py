"""How a CSV file is laid out, as told by its first lines: the delimiter, the quoting and the header."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from driftwatch.options import ReadOptions
from driftwatch.sources.text.header import (
    Row,
    check_header,
    find_header,
    has_units,
    is_second_header,
    read_headings,
    table_width,
    usual_width,
)
from driftwatch.sources.text.records import find_records, split_fields

DELIMITERS = "\t;|,\x01"  # On a tie the rarer in prose and numbers wins. Hive writes the last.

_SAMPLE_BYTES, _SAMPLE_RECORDS = 2**16, 100


@dataclass(frozen=True)
class Dialect:
    """All that is needed to read on from any record of a file. Its fields are JSON values."""

    delimiter: str
    quote: str = '"'
    backslashes: bool = False
    """A quote within quotes is written with a backslash before it."""
    padded: bool = False
    """Spaces come between a delimiter and an opening quote."""
    quotes_text: bool = False
    """Strings are quoted and other values are not, as R writes them, so a bare NA is missing and "NA" is not."""
    headings: tuple[str, ...] = ()
    """One for each field: empty if it has no name."""
    row_numbers: bool = False
    """The first field is the index of a data frame."""
    header: str = ""
    """The header as written, which recurs where files were joined."""
    units: str = ""
    """The row of units or descriptions below the header, if there is one."""

    def fits_start(self, text: bytes) -> bool:
        """Whether the file that starts with `text` has this header, or has none and goes straight on with rows."""
        line = self.standard(text[: text.find(b"\n") + 1])
        row = Row(0, 1, line, split_fields(line, self.delimiter, self.quote), self.quote)
        names = {heading.casefold() for heading in self.headings if heading}
        unnamed = not names & {cell.casefold() for cell in row.cells}
        return line == self.header.encode() or (len(row.fields) == len(self.headings) and unnamed)

    def standard(self, text: bytes) -> bytes:
        """`text` with its quoting made standard, line for line."""
        q, d = self.quote, re.escape(self.delimiter)
        if self.backslashes:
            text = re.sub(rf"\\([\\{q}])".encode(), lambda found: found[1] * (1 if found[1] == b"\\" else 2), text)
        if self.padded:
            text = re.sub(rf"(?m)(^|{d}) *({q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q})".encode(), rb"\1\2", text)
        return text


def sniff(text: bytes, name: str, reading: ReadOptions, *, final: bool) -> tuple[Dialect, int] | None:
    """The dialect of the file that starts with `text`, and how many lines precede its data.

    None if there is too little to tell, which for `final` text means that it is blank.
    """
    skipped, stated = max((reading.header_line or 0) - 1, 0), reading.delimiter
    if hint := re.match(rb'"?sep=([\t -/:-@|])"?[,;\t]*\n', text):  # Excel's way to name the delimiter
        skipped, stated = max(skipped, 1), stated or hint[1].decode()
    parts = text.split(b"\n", skipped)
    sample = _first_lines(parts[-1]) if len(parts) > skipped else b""
    final = final and len(sample) == len(parts[-1])
    candidates = [
        _with_quoting(sample, delimiter) for delimiter in stated or DELIMITERS if delimiter.encode() in sample
    ]
    tables = [(dialect, _rows(sample, dialect, final)) for dialect in candidates]
    dialect, rows = max(tables, key=lambda table: _fit(table[1]), default=(None, []))
    if dialect is None or not (stated or _fit(rows)):
        dialect = _with_quoting(sample, stated or "\x1f")  # One column: nothing in the text separates fields.
        rows = _rows(sample, dialect, final)

    filled = [row for row in rows if not row.blank]
    width, usual = table_width(filled), usual_width(filled)
    enough = sum(len(row.fields) >= usual for row in filled) >= (2 if usual > 1 else 3)
    if not filled or not (final or enough or len(sample) > _SAMPLE_BYTES // 2):
        return None
    if reading.header_line == 0:
        return replace(dialect, headings=tuple(f"column_{i + 1}" for i in range(width))), skipped
    header = filled[0] if reading.header_line else find_header(filled, width)
    body = [row for row in filled if row.line > header.line]
    if not reading.header_line:
        check_header(header, filled, f"{name}, line {skipped + header.line + 1}", delimiter_stated=stated is not None)
    return _with_header(dialect, header, body, stated=bool(reading.header_line)), skipped + header.end_line


def is_table(text: bytes) -> bool:
    """Whether lines of unknown format have several fields each, and nearly all the same number."""
    sample = _first_lines(text)
    tables = (_rows(sample, _with_quoting(sample, delimiter), False) for delimiter in DELIMITERS)
    return any(len(rows) > 1 and _fit(rows) >= 0.7 for rows in tables)


def _first_lines(text: bytes) -> bytes:
    end = 0
    for count in range(10 * _SAMPLE_RECORDS):
        if end == len(text) or (end > _SAMPLE_BYTES and count > 8) or end > 16 * _SAMPLE_BYTES:
            break
        end = text.index(b"\n", end) + 1
    return text[:end]


def _with_quoting(sample: bytes, delimiter: str) -> Dialect:
    def has(pattern: str) -> bool:
        return bool(re.search(pattern.encode(), sample, re.MULTILINE))

    d = re.escape(delimiter)
    # An apostrophe quotes only if it encloses a first field or a delimiter, and no field starts with a double quote.
    single = has(rf"^'[^'\n]*'{d} *'|{d}'[^'\n{d}]*{d}[^'\n]*'(?:{d}|$)") and not has(rf'(?:^|{d})"')
    q = "'" if single else '"'
    if q.encode() not in sample:
        return Dialect(delimiter)
    padded = delimiter != " " and not has(d + q) and has(rf"^[^{q}\n]*(?:{q}[^{q}\n]*{q})?{d} +{q}")
    return Dialect(delimiter, q, backslashes=has(rf"[^\\]\\{q}[^{q}{d}\n]"), padded=padded)


def _rows(sample: bytes, dialect: Dialect, final: bool) -> list[Row]:
    text = dialect.standard(sample)
    records = find_records(text, dialect.delimiter, dialect.quote, final=final)
    rows = []
    for index, (start, end) in enumerate(pairwise(records.bounds[: _SAMPLE_RECORDS + 1].tolist())):
        record = text[start:end]
        if not records.unclosed[index]:
            fields = split_fields(record, dialect.delimiter, dialect.quote)
            rows.append(Row(int(records.lines[index]), int(records.lines[index + 1]), record, fields, dialect.quote))
    return rows


def _fit(rows: list[Row]) -> float:
    """How well a delimiter explains the rows: 0 if not at all, and up to 1."""
    rows = [row for row in rows if not row.blank]
    width, usual = table_width(rows), usual_width(rows)
    if width < 2:
        return 0.0
    header = find_header(rows, width)
    body = [row for row in rows if row.line > header.line]
    agreeing = sum(1 if len(row.fields) == width else 0.8 * (len(row.fields) == usual > 1) for row in body)
    if header is not rows[0] and len(rows[0].fields) == 1:
        # One column of 1,5 or of prose has commas too, and its heading would pass for a title.
        wordy = not header.measured and not re.search(rb", [a-z]", header.text)
        if not wordy or agreeing < 0.9 * len(body):
            return 0.0
    titles = len(rows) - len(body) - 1
    return (agreeing + 1) / (len(body) + 1 + titles / 100)


def _with_header(dialect: Dialect, header: Row, body: list[Row], *, stated: bool) -> Dialect:
    """Below a header whose line was `stated`, a second one can only describe the columns."""
    described = stated and is_second_header(body) and len(body[0].worded) == len(body[0].cells)
    second, width = body[0].text.decode() if described else "", usual_width(body)
    body = [row for row in body if len(row.fields) == width]
    headings = read_headings(header, body)
    return replace(
        dialect,
        headings=headings,
        header=header.text.decode(),
        units=body[0].text.decode() if has_units(body) else second,
        row_numbers=len(headings) > 1 and not headings[0] and all(row.cells[0].isdecimal() for row in body),
        quotes_text=_quotes_only_text(header, body[:20]),
    )


def _quotes_only_text(header: Row, body: list[Row]) -> bool:
    quote = header.quote.encode()
    bare = [(row, index) for row in body for index in row.filled if not row.fields[index].startswith(quote)]
    return (
        bool(bare)
        and all(field.startswith(quote) for field in header.fields)
        and all(index not in row.worded or row.cells[index].upper() in ("TRUE", "FALSE") for row, index in bare)
    )
