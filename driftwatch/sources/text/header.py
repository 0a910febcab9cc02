"""Which of the first rows of a CSV file is its header, and what that says."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from driftwatch.arrow.ambiguity import shown
from driftwatch.arrow.dates import looks_like_date
from driftwatch.arrow.numerals import looks_like_number
from driftwatch.arrow.spellings import ALL_SPELLINGS
from driftwatch.errors import DataError

_JUDGED_COLUMNS = 40
_TITLE_ROWS = 30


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


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.fields) for row in rows)
    # Titles and notes have one field, and can outnumber the rows of a short table.
    return max(widths, key=lambda width: (widths[width] * (1 if width > 1 else 0.3), width), default=0)


def table_width(rows: list[Row]) -> int:
    """The usual width, or that of a wider header if most rows leave out their empty last fields."""
    usual = usual_width(rows)
    first = next((index for index, row in enumerate(rows[:-1]) if len(row.fields) >= max(usual, 2)), None)
    if first is None or (width := len(rows[first].fields)) == usual:
        return usual
    header, below = rows[first], rows[first + 1 :]
    if len(header.worded) < len(header.cells) or not header.fields[-1].strip() or (usual == 1 and first):
        return usual
    if len(below[0].fields) == usual > 1 and len(below[0].worded) == len(below[0].cells) and _numeric(below[1:]):
        return usual  # A title, and the header follows.
    return width if any(len(row.fields) == width for row in below) or (usual > 1 and below[0].measured) else usual


def find_header(rows: list[Row], width: int) -> Row:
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


def check_header(header: Row, rows: list[Row], where: str, *, delimiter_stated: bool) -> None:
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
    return not has_units(body) and (len(_numeric(body[1:])) > 1 or is_second_header(body))


def is_second_header(body: list[Row]) -> bool:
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
    return width > 1 and all(
        len(words := row.cells[0].split()) == width and any(map(looks_like_number, words)) for row in body
    )


def _numeric(rows: list[Row]) -> set[int]:
    return set[int]().union(*(row.measured for row in rows[:5]))


def has_units(body: list[Row]) -> bool:
    """Whether the first row below the header has words above numbers, and nothing or brackets above text."""
    if len(body) < 3 or len(body[0].cells) < 2 or body[0].measured:
        return False
    bare = {index for index in body[0].worded if body[0].cells[index][0] not in "[("}
    return bool(body[0].worded and _numeric(body[1:])) and bare <= _numeric(body[1:])


def read_headings(header: Row, body: list[Row]) -> tuple[str, ...]:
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
    taken, seen = set(headings), Counter[str]()
    result = []
    for heading in headings:
        name = heading
        seen[heading] += 1
        while heading and seen[heading] > 1 and name in taken:
            name = f"{heading}_{seen[heading]}"
            seen[heading] += name in taken
        taken.add(name)
        result.append(name)
    return tuple(result)
