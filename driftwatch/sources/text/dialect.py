"""How a CSV file is laid out, as told by its first lines: the delimiter, the quoting and the header."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from driftwatch.arrow.ambiguity import shown
from driftwatch.arrow.dates import looks_like_date
from driftwatch.arrow.numerals import looks_like_number
from driftwatch.arrow.spellings import ALL_SPELLINGS
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.text.records import find_records, split_fields

DELIMITERS = "\t;|,\x01"  # On a tie the rarer in prose and numbers wins. Hive writes the last.

_SAMPLE_BYTES, _SAMPLE_RECORDS = 2**16, 100

_JUDGED_COLUMNS = 40
_TITLE_ROWS = 30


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
            text = re.sub(rf"\\([\\{q}])".encode(), lambda found: found[1].replace(q.encode(), 2 * q.encode()), text)
        if self.padded:
            text = re.sub(rf"(?m)(^|{d}) *({q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q})".encode(), rb"\1\2", text)
        return text


@dataclass(frozen=True)
class Row:
    """A record near the start of a file. Only its first columns are judged, so that wide files are quick too."""

    line: int
    end_line: int
    text: bytes
    fields: list[bytes]
    quote: str

    @cached_property
    def blank(self) -> bool:
        return not any(field.strip(b" \t\"'") for field in self.fields)

    @cached_property
    def cells(self) -> list[str]:
        return [self.unquoted(field) for field in self.fields[:_JUDGED_COLUMNS]]

    @cached_property
    def filled(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if cell}

    @cached_property
    def measured(self) -> set[int]:
        """The columns in which it has a number or a date."""
        return {index for index, cell in enumerate(self.cells) if looks_like_number(cell) or looks_like_date(cell)}

    @cached_property
    def worded(self) -> set[int]:
        """The columns in which it has text that is neither of those, nor a missing value."""
        return {index for index in self.filled - self.measured if self.cells[index] not in ALL_SPELLINGS}

    def unquoted(self, field: bytes) -> str:
        cell, quote = field.decode().strip(), self.quote
        return cell[1:-1].replace(quote * 2, quote).strip() if cell[:1] == quote == cell[-1:] else cell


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
    width, usual = _table_width(filled), _usual_width(filled)
    enough = sum(len(row.fields) >= usual for row in filled) >= (2 if usual > 1 else 3)
    if not filled or not (final or enough or len(sample) > _SAMPLE_BYTES // 2):
        return None
    if reading.header_line == 0:
        return replace(dialect, headings=tuple(f"column_{i + 1}" for i in range(width))), skipped
    header = filled[0] if reading.header_line else _find_header(filled, width)
    body = [row for row in filled if row.line > header.line]
    if not reading.header_line:
        _check_header(header, filled, f"{name}, line {skipped + header.line + 1}", delimiter_stated=stated is not None)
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
    width, usual = _table_width(rows), _usual_width(rows)
    if width < 2:
        return 0.0
    header = _find_header(rows, width)
    body = [row for row in rows if row.line > header.line]
    weights = {usual: 0.8, width: 1} if usual > 1 else {width: 1}  # Rows may leave out their empty last fields.
    agreeing = sum(weights.get(len(row.fields), 0) for row in body)
    if header is not rows[0] and len(rows[0].fields) == 1:
        # One column of 1,5 or of prose has commas too, and its heading would pass for a title.
        wordy = not header.measured and not re.search(rb", [a-z]", header.text)
        if not wordy or agreeing < 0.9 * len(body):
            return 0.0
    titles = len(rows) - len(body) - 1
    return (agreeing + 1) / (len(body) + 1 + titles / 100)


def _with_header(dialect: Dialect, header: Row, body: list[Row], *, stated: bool) -> Dialect:
    """Below a header whose line was `stated`, a second one can only describe the columns."""
    described = stated and _is_second_header(body) and len(body[0].worded) == len(body[0].cells)
    second = body[0].text.decode() if described else ""
    width = _usual_width(body)
    body = [row for row in body if len(row.fields) == width]
    headings = _read_headings(header, body)
    return replace(
        dialect,
        headings=headings,
        header=header.text.decode(),
        units=body[0].text.decode() if _has_units(body) else second,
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


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.fields) for row in rows)
    # Titles and notes have one field, and can outnumber the rows of a short table.
    return max(widths, key=lambda width: (widths[width] * (1 if width > 1 else 0.3), width), default=0)


def _table_width(rows: list[Row]) -> int:
    """The usual width, or that of a wider header if most rows leave out their empty last fields."""
    usual = _usual_width(rows)
    first = next((index for index, row in enumerate(rows[:-1]) if len(row.fields) >= max(usual, 2)), None)
    if first is None or (width := len(rows[first].fields)) == usual:
        return usual
    header, below = rows[first], rows[first + 1 :]
    if len(header.worded) < len(header.cells) or not header.fields[-1].strip() or (usual == 1 and first):
        return usual
    if len(below[0].fields) == usual > 1 and len(below[0].worded) == len(below[0].cells) and _numeric(below[1:]):
        return usual  # A title, and the header follows.
    return width if any(len(row.fields) == width for row in below) or (usual > 1 and below[0].measured) else usual


def _find_header(rows: list[Row], width: int) -> Row:
    """The first of these filled rows that names the columns in use and is not a title with enough delimiters."""
    data = [row for row in rows if len(row.fields) == width][-5:]
    used = set[int]().union(*(row.filled for row in data))
    numeric = data[-1].measured
    best = None
    for row, following in zip(rows[:_TITLE_ROWS], [*rows[1:], None], strict=False):
        if len(row.fields) == width - 1 > 1 and following and len(following.fields) == width:
            # R leaves out the heading of its row names, and some programs end each row but the header with a delimiter.
            if len(row.worded) == len(row.cells) and following.measured:
                return row
        elif len(row.fields) == width or (len(row.fields) == width + 1 and not row.fields[-1].strip()):
            could_be_data = not numeric or bool(row.measured) or not numeric <= row.worded
            if best and could_be_data and (2 * len(best.filled) > len(used) or (numeric and numeric <= row.measured)):
                break  # The header has gaps.
            if following and _is_title(row, following, numeric, width):
                continue
            if used - {0} <= row.filled:
                return row
            if not best or len(row.filled) >= len(best.filled):
                best = row
    return best or rows[0]


def _is_title(row: Row, following: Row, numeric: set[int], width: int) -> bool:
    set_apart = following.line > row.end_line or row.text.startswith(b"#") or row.cells[0].endswith(":")
    named = numeric - {0} or numeric  # An index has no heading.
    heads_numbers = bool(named) and named <= following.worded
    return set_apart and heads_numbers and len(following.fields) == width and not following.measured


def _check_header(header: Row, rows: list[Row], where: str, *, delimiter_stated: bool) -> None:
    """Raise if the row that was found may well not be the header."""
    above, body = [row for row in rows if row.line < header.line], [row for row in rows if row.line > header.line]
    if b"\0" in header.text:
        raise DataError(f"{where}: {shown(header.text)} is not text in UTF-8, UTF-16 or Windows-1252. Give --encoding.")
    if header.measured and not _has_numbered_columns(header) and not any(r.measured & header.worded for r in body[:5]):
        raise DataError(
            f"{where}: {shown(header.text)} looks like data, not like the names of columns. "
            "Give --header-line 0 if the file has no header, or else the number of the line that is the header."
        )
    if body and _may_be_second_header(header, body):
        raise DataError(f"{where}: this line or the next may name the columns. Say which with --header-line.")
    if above and not _numeric(body) and _may_be_header(above[-1], header):
        raise DataError(
            f"{where}: this line or the one before may name the columns. "
            "Say which with --header-line, and give --delimiter tab if there is only one column."
        )
    if len(header.cells) == 1 and body and not delimiter_stated and _is_spaced(header, body[:20]):
        raise DataError(f"{where}: spaces seem to separate the columns. Give --delimiter space, or tab for one column.")


def _may_be_second_header(header: Row, body: list[Row]) -> bool:
    """Whether the row below the header may be the real one, under a line that names groups of columns."""
    names = body[0].cells
    if len(body[0].worded) < len(header.cells) or len(names) < 2:
        return False
    grouped = any(a == b for a, b in pairwise(header.cells)) and len(set(names)) == len(names)
    if grouped and not _recurs(body):
        return True
    return not _has_units(body) and (len(_numeric(body[1:])) > 1 or _is_second_header(body))


def _is_second_header(body: list[Row]) -> bool:
    """Whether the first row has words above a column of nothing but numbers, and no value that the others have."""
    if len(body) < 3 or len(body[0].cells) < 2 or body[0].measured:
        return False
    numeric = _numeric(body[1:]) - set[int]().union(*(row.worded for row in body[1:]))
    return bool(numeric) and numeric <= body[0].worded and not _recurs(body)


def _recurs(body: list[Row]) -> bool:
    return any(row.cells[i : i + 1] == [body[0].cells[i]] for row in body[1:] for i in body[0].worded)


def _may_be_header(title: Row, below: Row) -> bool:
    """Whether a supposed title could head the rows below instead, since it is short words with no gap after them."""
    short = len(title.cells) > 1 or " " not in title.cells[0]
    return short and title.end_line == below.line and len(title.worded) == len(title.cells) and title.text[:1] != b"#"


def _has_numbered_columns(header: Row) -> bool:
    """Whether the numbers in a row are headings all the same: 0, 1, 2 as pandas has them, years, or dates."""
    cells = [header.cells[index] for index in sorted(header.measured)]
    if not all(map(str.isdecimal, cells)):
        return len(cells) > 2 and all(map(looks_like_date, cells))
    numbers = [int(cell) for cell in cells]
    if len(numbers) == 1:
        return numbers == [0] and not header.worded
    return {b - a for a, b in pairwise(numbers)} == {1} and (numbers[0] == 0 or numbers[0] > 1800 or len(numbers) > 4)


def _is_spaced(header: Row, body: list[Row]) -> bool:
    width = len(header.text.split())
    rows = (row.cells[0].split() for row in body)
    return width > 1 and all(len(words) == width and any(map(looks_like_number, words)) for words in rows)


def _numeric(rows: list[Row]) -> set[int]:
    return set[int]().union(*(row.measured for row in rows[:5]))


def _has_units(body: list[Row]) -> bool:
    """Whether the first row below the header has words above numbers, and nothing or brackets above text."""
    if len(body) < 3 or len(body[0].cells) < 2 or body[0].measured:
        return False
    bare = {index for index in body[0].worded if body[0].cells[index][0] not in "[("}
    return bool(body[0].worded and _numeric(body[1:])) and bare <= _numeric(body[1:])


def _read_headings(header: Row, body: list[Row]) -> tuple[str, ...]:
    """A heading for each field of the rows in `body`, which are of one width. It is empty where there is none."""
    headings = [" ".join(header.unquoted(field).splitlines()) for field in header.fields]
    headings[0] = headings[0].removeprefix("# ")  # As numpy.savetxt writes it
    headings = ["" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", heading) else heading for heading in headings]
    width = len(body[0].fields) if body else len(headings)
    if width == len(headings) + 1 > 2:
        if not any(row.fields[-1].strip() for row in body):
            headings.append("")
        elif header.fields[0].startswith(b'"') and all(row.fields[0].startswith(b'"') for row in body):
            headings.insert(0, "")  # R's row names
    elif width == len(headings) - 1 and not headings[-1]:
        headings.pop()
    return _distinct(headings)


def _distinct(headings: list[str]) -> tuple[str, ...]:
    """Number the repeats of a heading: price, price_2."""
    taken, counts = set(headings), Counter[str]()
    result = []
    for heading in headings:
        counts[heading] += 1
        name = heading
        if heading and counts[heading] > 1:
            while (name := f"{heading}_{counts[heading]}") in taken:
                counts[heading] += 1
        taken.add(name)
        result.append(name)
    return tuple(result)
