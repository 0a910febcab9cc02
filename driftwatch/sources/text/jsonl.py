"""JSON Lines and messages as flat columns.

Arrow parses the pieces that it can, and Python the others: those with bad lines, NaN, or keys of varying type.
"""

import codecs
import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import batch_of, from_numpy, from_strings
from driftwatch.arrow.casts import plain_array
from driftwatch.arrow.zones import UTC
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Rejection, Selection, name_key
from driftwatch.sources.headings import MAX_NESTING
from driftwatch.sources.text.columns import Typed, Typer
from driftwatch.sources.text.rows import (
    MAX_LINE_BYTES,
    MAX_TEXT_COLUMNS,
    Faults,
    RawRows,
    check_column_count,
    kept_text,
    line_bounds,
)

# Every object may bring new keys, each of which becomes a column as long as the piece. Bounding objects times bytes
# bounds that memory before the columns can be counted; it also keeps the slow path for a bad line short.
_PIECE_AREA = 10**8
_MAX_CELLS = 2**25
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_KEY = re.compile(rb'("(?:[^"\\]++|\\.)*+")\s*:|' + _STRING.pattern)

_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class _Piece:
    """Some lines as flat columns."""

    columns: dict[str, pa.Array]
    lines: Ints
    text: bytes = b""
    schema: pa.Schema | None = None
    """What Arrow made of `text`, if it was Arrow that read it."""
    mixed: set[str] = field(default_factory=set)

    def column(self, name: str) -> pa.Array:
        if name not in self.columns:
            return pa.nulls(len(self.lines))
        column = self.columns[name]
        # Lists of objects end up as text anyway, and joined first they would each get every piece's keys.
        return plain_array(column) if pa.types.is_list(column.type) and column.type.value_type.num_fields else column


class JsonParser:
    """Parses the lines of one file."""

    def __init__(self, name: str, selection: Selection, zone: str) -> None:
        self._name, self._zone = name, zone
        self._text = {name_key(name) for names in selection.text for name in (names, *names.split(","))}

    def parse(self, text: bytes, *, strict: bool, first_line: int = 1) -> RawRows:
        """Parse whole lines. A line that is past a limit is an error if `strict`, and malformed otherwise."""
        bounds, faults = line_bounds(text), Faults()
        keep = np.diff(bounds) > 1
        total = len(keep)
        for line, why in _past_limits(text, bounds):
            if strict:
                raise DataError(f"{self._name}, line {first_line + line}: {why}, which is the limit.")
            faults.add(line, why, text[bounds[line] : bounds[line + 1]])
            keep[line] = False
        if not keep.all():
            text = kept_text(text, bounds, keep)
            bounds = line_bounds(text)
        lines = np.flatnonzero(keep)

        pieces, names = [], set[str]()
        for start, stop in _cuts(text, bounds):
            part = text[bounds[start] : bounds[stop]]
            pieces.append(_by_arrow(part, lines[start:stop]) or self._by_python(part, lines[start:stop], faults))
            names.update(pieces[-1].columns)
            check_column_count(len(names), self._name)
            if len(names) * stop > max(_MAX_CELLS, len(text)):
                raise DataError(
                    f"{self._name} has {len(names):,} keys, few on each line. Keep identifiers out of JSON keys."
                )
        batch, literal = _join(self._with_times_undone(pieces))
        good_lines = np.concatenate([lines[:0], *(piece.lines for piece in pieces)])
        return RawRows(batch, good_lines, faults, total, total - len(good_lines) - faults.count, literal=literal)

    def _by_python(self, text: bytes, lines: Ints, faults: Faults) -> _Piece:
        objects, good = [], []
        for number, line in zip(lines.tolist(), text.split(b"\n"), strict=False):
            if line.strip():
                try:
                    objects.append(_load_object(line))
                    good.append(number)
                except ValueError as error:
                    faults.add(number, str(error), line)
        columns, mixed = _to_columns(objects, self._name)
        return _Piece(columns, np.array(good, np.int64), mixed=mixed)

    def _with_times_undone(self, pieces: list[_Piece]) -> list[_Piece]:
        """Arrow parses strings as times where it can. Undo that in columns that are text, here or in other pieces."""
        clocks = [{name for name, column in piece.columns.items() if _has_times(column.type)} for piece in pieces]
        wrong = {
            name
            for name in set[str]().union(*clocks)
            if name_key(name) in self._text
            or self._zone != UTC  # Arrow does not tell which of them had a zone.
            or any(name in piece.columns and not pa.types.is_timestamp(piece.columns[name].type) for piece in pieces)
        }
        return [
            _by_arrow(piece.text, piece.lines, pa.schema(_without_times(pa.struct(piece.schema)))) or piece
            if names & wrong
            else piece
            for piece, names in zip(pieces, clocks, strict=True)
        ]


def _past_limits(text: bytes, bounds: Ints) -> Iterator[tuple[int, str]]:
    """Lines that would overflow a parser's stack, or make too many columns all by themselves."""
    data, lengths = np.frombuffer(text, np.uint8), np.diff(bounds)
    if not len(lengths) or lengths.max() <= MAX_NESTING:
        return
    suspects = np.diff(np.searchsorted(np.flatnonzero(data | 0x20 == ord("{")), bounds)) > MAX_NESTING  # { and [
    for line in np.flatnonzero(suspects | (lengths > 4 * MAX_TEXT_COLUMNS)).tolist():
        bare = _STRING.sub(b"", text[bounds[line] : bounds[line + 1]])
        marks = np.frombuffer(bare, np.uint8) | 0x20
        opens = marks[(marks == ord("{")) | (marks == ord("}"))] == ord("{")
        if np.cumsum(opens.astype(np.int8) * 2 - 1, dtype=np.int32).max(initial=0) > MAX_NESTING:
            yield line, f"it is nested more than {MAX_NESTING} deep"
        elif bare.count(b":") > 1000 and _has_too_many_keys(text[bounds[line] : bounds[line + 1]], bare.count(b"{")):
            yield line, f"it has too many different keys ({MAX_TEXT_COLUMNS:,}, or fewer among very many objects)"


def _has_too_many_keys(line: bytes, objects: int) -> bool:
    keys, most = set(), min(MAX_TEXT_COLUMNS, _MAX_CELLS // max(objects, 1))
    for match in _KEY.finditer(line):
        keys.add(match[1])
        if len(keys) > most + 1:  # One is None, for strings that are values.
            return True
    return False


def _cuts(text: bytes, bounds: Ints) -> Iterator[tuple[int, int]]:
    """The first line of each piece, and the line after its last."""
    objects = np.searchsorted(np.flatnonzero(np.frombuffer(text, np.uint8) == ord("{")), bounds)
    start = 0
    while start < len(bounds) - 1:
        ahead = slice(start + 1, start + 4096)
        areas = (bounds[ahead] - bounds[start]) * (objects[ahead] - objects[start])
        count = max(1, int(np.searchsorted(areas, _PIECE_AREA)))
        yield start, start + count
        start += count


def _by_arrow(text: bytes, lines: Ints, schema: pa.Schema | None = None) -> _Piece | None:
    """The piece, if Arrow finds one sound object on each line."""
    if not text.startswith(b"{") or text.count(b"}\n{") != len(lines) - 1:
        return None  # Arrow would read across lines, and some of its versions crash on a bare null.
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )
        table.validate(full=True)  # Some versions let bad UTF-8 through, or botch a list that starts with null.
        flat = table
        while any(pa.types.is_struct(kind) for kind in flat.schema.types):
            flat = flat.flatten()
        columns = {name: column.chunk(0) for name, column in zip(flat.column_names, flat.columns, strict=True)}
    except (pa.ArrowException, UnicodeError):
        return None
    if table.num_rows != len(lines) or len(columns) < flat.num_columns:
        return None
    return _Piece(columns, lines, text, table.schema)


def _has_times(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or (kind.num_fields and _without_times(kind) != kind))


def _without_times(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([child.with_type(_without_times(child.type)) for child in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _join(pieces: list[_Piece]) -> tuple[pa.RecordBatch, set[str]]:
    """One batch, and the keys of its columns that held nothing but JSON strings."""
    names = dict.fromkeys(name for piece in pieces for name in piece.columns)
    parents = {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    columns, literal = {}, set()
    for name in names:
        parts = [piece.column(name) for piece in pieces]
        kinds = {part.type for part in parts} - {pa.null()}
        if not kinds and name in parents:
            continue  # An object that is null on some lines
        if kinds == {pa.string()} and not any(name in piece.mixed for piece in pieces):
            literal.add(name_key(name))
        columns[name] = _concatenate(parts, kinds)
    return batch_of(list(columns.values()), list(columns), sum(len(piece.lines) for piece in pieces)), literal


def _concatenate(parts: list[pa.Array], kinds: set[pa.DataType]) -> pa.Array:
    if len(parts) == 1:
        return parts[0]
    try:
        schemas = [pa.schema([("", kind)]) for kind in kinds or [pa.null()]]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        return pa.concat_arrays([part if part.type == common else part.cast(common, safe=False) for part in parts])
    except pa.ArrowException:
        return pa.concat_arrays(
            [_as_strings(part.to_pylist()) if part.type.num_fields else part.cast(pa.string()) for part in parts]
        )


def _load_object(line: bytes) -> dict[str, Any]:
    """The object on a line, or a `ValueError` that says in a few words why there is none."""
    try:
        value = _DECODER.decode(line.decode().strip().removeprefix("\x1e").removesuffix(","))
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").lower()
        raise ValueError(f"it is not JSON ({problem} at character {error.pos + 1})") from None
    except ValueError:
        raise ValueError("it is not JSON in UTF-8") from None
    if b"\0" in line:
        raise ValueError("it has bytes that are not text")
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def _to_columns(objects: list[dict[str, Any]], where: str) -> tuple[dict[str, pa.Array], set[str]]:
    """A column for each field, nested ones as ``parent.child``, and the names of those whose values differ in type."""
    fields: dict[str, list[Any]] = {}
    for row, record in enumerate(objects):
        for name, value in _leaves(record, ""):
            if name not in fields:
                check_column_count(len(fields) + 1, where)
                fields[name] = [None] * len(objects)
            fields[name][row] = value
    columns, mixed = {}, set()
    for key, values in fields.items():
        name = key.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.
        if (column := _uniform(values)) is None:
            column = _as_strings(values)
            mixed.add(name)
        columns[name] = column
    return columns, mixed


def _as_strings(values: Iterable[Any]) -> pa.Array:
    """Strings as they are, and other values as JSON."""
    return from_strings(
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for value in values
    )


def _leaves(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _uniform(values: list[Any]) -> pa.Array | None:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds == {str}:
        return from_strings(values)
    valid = np.array([value is not None for value in values])
    for allowed, dtype in (({bool}, bool), ({int}, np.int64), ({int, float}, np.float64)):
        if kinds <= allowed:
            with contextlib.suppress(OverflowError):
                return from_numpy(np.array([0 if value is None else value for value in values], dtype), valid)
    if kinds == {list}:
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values)
    return None


def parse_records(records: Sequence[bytes], origin: str, reading: ReadOptions, selection: Selection) -> Typed:
    """Messages that are each one JSON object, as a plain batch. Whatever cannot be read is rejected, never raised."""

    def place(line: int) -> str:
        return f"{origin}, message {line + 1} of {len(records)}" if len(records) > 1 else origin

    parser, typer = JsonParser(origin, selection, reading.timezone), Typer(reading, selection, {}, endless=True)
    return salvage([_as_line(record) for record in records], parser, typer, place)


def salvage(lines: list[bytes], parser: JsonParser, typer: Typer, place: Callable[[int], str]) -> Typed:
    """Read the lines, less any that would be an error in a file, such as one with two keys for the same column."""

    def read(some: list[bytes]) -> Typed:
        return typer.convert(parser.parse(b"\n".join([*some, b""]), strict=False), place, None, strict=False)

    try:
        return read(lines)
    except DataError as error:
        everything = Rejection("malformed", sum(map(bool, lines)), f"{place(0)} and after: {error}")
    bad = dict(_culprits(read, lines, 0, len(lines)))
    try:
        batch, rejected = read([b"" if index in bad else line for index, line in enumerate(lines)])
    except DataError:  # The error comes of several lines together.
        return batch_of([], [], 0), (everything,)
    return batch, (*rejected, Rejection("malformed", len(bad), f"{place(min(bad))}: {bad[min(bad)]}"))


def _culprits(
    read: Callable[[list[bytes]], Typed], lines: list[bytes], start: int, stop: int
) -> Iterator[tuple[int, DataError]]:
    """The lines from `start` to `stop` that cannot be read, found by halving."""
    try:
        read(lines[start:stop])
    except DataError as error:
        if stop - start == 1:
            yield start, error
        else:
            yield from _culprits(read, lines, start, (start + stop) // 2)
            yield from _culprits(read, lines, (start + stop) // 2, stop)


def _as_line(record: bytes) -> bytes:
    """The message on one line; or, in place of one that cannot be a row, a note that its rejection will show."""
    if len(record) > MAX_LINE_BYTES:
        return b"(longer than the limit of %d MB)" % (MAX_LINE_BYTES >> 20)
    return record.removeprefix(codecs.BOM_UTF8).replace(b"\n", b" ").replace(b"\r", b" ").strip() or b"(empty)"
