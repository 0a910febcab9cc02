"""JSON from a source that must never be held up: messages, and the lines of a file that is being followed."""

import codecs
from collections.abc import Callable, Iterator, Sequence

from driftwatch.arrow.buffers import batch_of
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Rejection, Selection
from driftwatch.sources.text.columns import Typed, Typer
from driftwatch.sources.text.jsonblocks import JsonParser
from driftwatch.sources.text.rows import MAX_LINE_BYTES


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

    def culprits(start: int, stop: int) -> Iterator[tuple[int, DataError]]:
        try:
            read(lines[start:stop])
        except DataError as error:
            if stop - start == 1:
                yield start, error
            else:
                yield from culprits(start, (start + stop) // 2)
                yield from culprits((start + stop) // 2, stop)

    try:
        return read(lines)
    except DataError as error:
        everything = Rejection("malformed", sum(map(bool, lines)), f"{place(0)} and after: {error}")
    bad = dict(culprits(0, len(lines)))
    try:
        batch, rejected = read([b"" if index in bad else line for index, line in enumerate(lines)])
    except DataError:  # The error comes of several lines together.
        return batch_of([], [], 0), (everything,)
    return batch, (*rejected, Rejection("malformed", len(bad), f"{place(min(bad))}: {bad[min(bad)]}"))


def _as_line(record: bytes) -> bytes:
    """The message on one line; or, in place of one that cannot be a row, a note that its rejection will show."""
    if len(record) > MAX_LINE_BYTES:
        return b"(longer than the limit of %d MB)" % (MAX_LINE_BYTES >> 20)
    return record.removeprefix(codecs.BOM_UTF8).replace(b"\n", b" ").replace(b"\r", b" ").strip() or b"(empty)"
