"""Where the records of CSV text begin and end, given that quotes can hold line breaks and can be left open."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from driftwatch.arrays import Codes, Flags, Ints
from driftwatch.sources.text.rows import MAX_LINE_BYTES, MAX_TEXT_COLUMNS, line_bounds


@dataclass(frozen=True)
class Records:
    """Records that follow each other from the start of a text. One that is not whole yet is left out."""

    bounds: Ints
    """The offset of each record, and then the end of the last."""
    lines: Ints
    """The same in lines."""
    unclosed: Flags
    """Single lines on which a quote opens that nothing closes properly."""


@cache
def _field(delimiter: str, quote: str) -> str:
    d, q = re.escape(delimiter), quote
    spanning = rf"{q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q} *+(?=[{d}\n])"
    # Arrow reads on after a closing quote ("Big" Joe). That is safe only within one line.
    sloppy = rf"{q}[^{q}\n]*+(?:{q}{q}[^{q}\n]*+)*+{q}[^{d}\n]*+"
    return rf"(?>{spanning}|{sloppy}|(?!{q})[^{d}\n]*+)"


def split_fields(record: bytes, delimiter: str, quote: str) -> list[bytes]:
    """The fields of a record, quotes and all. It stops just past the limit on columns."""
    if quote.encode() not in record:
        return record.removesuffix(b"\n").split(delimiter.encode(), MAX_TEXT_COLUMNS)
    fields = re.finditer(rf"({_field(delimiter, quote)})[{re.escape(delimiter)}\n]".encode(), record)
    return [field[1] for field in islice(fields, MAX_TEXT_COLUMNS + 1)]


def find_records(text: bytes, delimiter: str, quote: str, *, final: bool) -> Records:
    """Cut `text`, which ends in a line feed. Unless it is `final`, a quote that is open at its end may yet close."""
    lines = line_bounds(text)
    chosen, unclosed = np.arange(len(lines)), list[int]()
    if quote.encode() in text:
        data = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(data == ord(quote))
        if len(quotes) % 2 == 0 and _well_placed(data, quotes, delimiter, quote):
            chosen = np.flatnonzero(np.searchsorted(quotes, lines) % 2 == 0)
        else:
            bounds, unclosed = _walk(text, delimiter, quote, final)
            chosen = np.searchsorted(lines, bounds)
    return Records(lines[chosen], chosen, np.isin(lines[chosen[:-1]], unclosed))


def field_counts(text: bytes, records: Records, delimiter: str, quote: str) -> Ints:
    data = np.frombuffer(text, np.uint8, records.bounds[-1])
    marks, quotes = np.flatnonzero(data == ord(delimiter)), np.flatnonzero(data == ord(quote))
    if len(quotes) % 2 == 0 and not records.unclosed.any() and _well_placed(data, quotes, delimiter, quote):
        return np.diff(np.searchsorted(marks[np.searchsorted(quotes, marks) % 2 == 0], records.bounds)) + 1
    counts = np.diff(np.searchsorted(marks, records.bounds)) + 1
    for index in np.flatnonzero((np.diff(np.searchsorted(quotes, records.bounds)) > 0) & ~records.unclosed):
        counts[index] = len(split_fields(text[records.bounds[index] : records.bounds[index + 1]], delimiter, quote))
    return counts


def empty_fields(text: bytes, delimiter: str, quote: str, *, last_counts: bool) -> set[str]:
    """Which kinds of empty field whole records have: "bare", "quoted", both or neither."""
    data = np.frombuffer(b"\n" + text, np.uint8)
    ends, quotes = data == ord("\n"), np.flatnonzero(data == ord(quote))
    edges = ends | (data == ord(delimiter))
    gaps = np.flatnonzero(edges[:-1] & edges[1:] & (last_counts | ~ends[1:]))
    opening = quotes[:-1:2][quotes[:-1:2] + 1 == quotes[1::2]]
    found = {"bare": np.searchsorted(quotes, gaps) % 2 == 0, "quoted": edges[opening - 1] & edges[opening + 2]}
    return {kind for kind, flags in found.items() if flags.any()}


def _well_placed(data: Codes, quotes: Ints, delimiter: str, quote: str) -> bool:
    """Whether quotes open and close fields by turns, so that counting them tells what is inside one."""
    edge = np.zeros(256, bool)
    edge[[ord(delimiter), ord(quote), ord("\n")]] = True
    return bool(edge[data[quotes[::2] - 1]].all() and edge[data[quotes[1::2] + 1]].all())  # data[-1] is a line feed.


def _walk(text: bytes, delimiter: str, quote: str, final: bool) -> tuple[list[int], list[int]]:
    """The bounds of the records, and the starts of the unclosed ones, found one by one."""
    field, d, q = _field(delimiter, quote), re.escape(delimiter), quote
    record = re.compile(rf"[^{q}\n]*+\n|{field}(?:{d}{field})*+\n".encode())
    still_open = re.compile(rf"(?:{field}{d})*+{q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+\Z".encode())
    bounds, unclosed = [0], []
    while (start := bounds[-1]) < len(text):
        if match := record.match(text, start):
            bounds.append(match.end())
        elif not final and len(text) - start < MAX_LINE_BYTES // 2 and still_open.match(text, start):
            break
        else:
            unclosed.append(start)
            bounds.append(text.index(b"\n", start) + 1)
    return bounds, unclosed
