"""The one reader behind files, growing files and pipes: bytes go in, batches come out, and its state can be stored."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Rejection, Selection, name_key
from driftwatch.sources.text.ahead import Job, Lookahead
from driftwatch.sources.text.columns import InferredFormat, Typer
from driftwatch.sources.text.decoding import decode_lines, detect_encoding, line_ends, whole_lines
from driftwatch.sources.text.delimited import CsvParser
from driftwatch.sources.text.dialect import Dialect, sniff
from driftwatch.sources.text.jsonl import JsonParser, salvage
from driftwatch.sources.text.rows import MAX_LINE_BYTES, RawRows, check_column_count

TextFormat = Literal["csv", "jsonl"]

BLOCK_BYTES = 4 * 2**20

_MALFORMED_LINES_TO_GIVE_UP = 10_000
_MOST_BLANK_LINES, _BLANK_LINES_A_ROW = 2**21, 100
"""A spreadsheet may export all its 2**20 rows, however few are filled."""
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    rb"PAR1[\x00-\x1f]": "a Parquet file. Pass it as a file, with --format parquet",
    rb"ARROW1\x00": "an Arrow file. Pass it as a file, with --format arrow",
    rb"(?i)\s*<(?:!doctype|html|\?xml)": "a web page or XML. Check where it was downloaded from",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with git lfs pull",
}


@dataclass(frozen=True)
class Block:
    """What came of the first `size` bytes that were offered."""

    size: int
    batch: pa.RecordBatch | None = None
    rejected: tuple[Rejection, ...] = ()


@dataclass
class _Progress:
    line: int = 1
    rows: int = 0
    malformed: int = 0
    first_fault: str = ""
    encoding: str | None = None
    in_long_line: bool = False
    earlier_rows: bool = False
    """Whether rows came from files that this one succeeds."""


class TextReader:
    """Reads one file from its start, or from where the reader that gave `state` had got to.

    While `following`, nothing in the data is an error once rows have been read: what cannot be used is rejected.
    """

    def __init__(
        self,
        name: str,
        format: TextFormat,
        reading: ReadOptions,
        selection: Selection,
        *,
        following: bool = False,
        state: Mapping[str, Any] | None = None,
        ahead: Lookahead | None = None,
    ) -> None:
        state = state or {}
        self._name, self._reading, self._following = name, reading, following
        self._progress = _Progress(**state.get("progress", {}))
        self._formats = {key: InferredFormat(**inferred) for key, inferred in state.get("habits", {}).items()}
        self._typer = Typer(reading, selection, self._formats, endless=following)
        self._json = JsonParser(name, selection, reading.timezone) if format == "jsonl" else None
        self._csv = CsvParser(Dialect(**state["dialect"]), reading) if state.get("dialect") else None
        self._names: set[str] = set()
        self._ahead = ahead
        self._blank_lines = 0

    def state(self) -> dict[str, Any]:
        """JSON values from which another reader can go on."""
        return {
            "format": "jsonl" if self._json else "csv",
            "progress": asdict(self._progress),
            "dialect": self._csv and {**vars(self._csv.dialect), "headings": list(self._csv.dialect.headings)},
            "habits": {key: dict(vars(inferred)) for key, inferred in self._formats.items()},
        }

    def start_next_file(self) -> None:
        """Go on with the file that succeeds this one. It keeps the inferred formats, unless it has another header."""
        self._progress = _Progress(earlier_rows=bool(self._progress.rows or self._progress.earlier_rows))

    def anticipate(self, raw: bytes) -> bytes:
        """Start on what `take` is likely to be offered later. Returns what that would leave."""
        if not (self._ahead and self._csv):
            return b""
        if (size := whole_lines(raw, self._progress.encoding)) and len(raw) <= MAX_LINE_BYTES:
            self._ahead.start(Job(self._csv, self._fractions(), self._progress.encoding, raw, size))
        return raw[size:]

    def take(self, raw: bytes, *, final: bool) -> Block:
        """Read the whole records at the start of `raw`, or all of it if it is `final`.

        The caller offers what is left again, with more behind it.
        """
        progress = self._progress
        at_start = progress.line == 1 and not progress.in_long_line
        if at_start:
            self._refuse_other_formats(raw)
        if at_start or progress.encoding is None:
            progress.encoding = detect_encoding(raw, self._reading.encoding, final=final)
        if progress.in_long_line or len(raw) > MAX_LINE_BYTES:
            ends = line_ends(raw, progress.encoding)
            if progress.in_long_line or not len(ends) or ends[0] > MAX_LINE_BYTES:
                return self._skip_long_line(int(ends[0]) if len(ends) else None, len(raw))
        size = len(raw) if final else whole_lines(raw, progress.encoding)
        if not size:
            return Block(0)

        if self._ahead and self._csv and not final:
            job = Job(self._csv, self._fractions(), progress.encoding, raw, size)
            if parsed := self._ahead.claim(job):
                self._csv, rows = parsed
                return self._finish(raw, size, rows)
        text = decode_lines(raw[:size], progress.encoding)
        if self._json:
            return self._take_json(self._json, raw, size, text)
        if self._csv and progress.line == 1 and not self._csv.dialect.fits_start(text):
            self._csv = None
            self._formats.clear()
        if self._csv is None:
            return self._take_header(raw, size, text, final)
        stuck = len(raw) > MAX_LINE_BYTES
        return self._finish(raw, size, self._parse_csv(self._csv, text, final or stuck))

    def check(self, *, ended: bool) -> None:
        """Raise if the file has turned out to be empty, or to consist mostly of malformed or blank lines."""
        progress = self._progress
        if progress.malformed > progress.rows and (ended or progress.malformed > _MALFORMED_LINES_TO_GIVE_UP):
            hint = "--encoding or --format" if self._json else "--delimiter, --header-line, --encoding or --format"
            raise DataError(
                f"{self._name} is mostly malformed ({progress.malformed:,} of {progress.malformed + progress.rows:,} "
                f"lines). The first is {progress.first_fault}. If it is laid out in another way, give {hint}."
            )
        if self._blank_lines > _MOST_BLANK_LINES + _BLANK_LINES_A_ROW * progress.rows:
            raise DataError(
                f"{self._name} has {self._blank_lines:,} blank lines among {progress.rows:,} rows. "
                f"The limit is {_MOST_BLANK_LINES:,}, and {_BLANK_LINES_A_ROW} more for each row."
            )
        if ended and not progress.rows and self._csv is None:
            raise DataError(f"{self._name} is empty.")

    def _refuse_other_formats(self, raw: bytes) -> None:
        for magic, what in _NOT_TEXT.items():
            if re.match(magic, raw[:256]):
                raise DataError(f"{self._name} is not CSV or JSON Lines but {what}.")

    def _skip_long_line(self, end: int | None, offered: int) -> Block:
        progress = self._progress
        detail = f"{self._name}, line {progress.line}: it is longer than {MAX_LINE_BYTES >> 20} MB, which is the limit."
        if not self._following:
            raise DataError(detail)
        rejected = () if progress.in_long_line else (Rejection("malformed", 1, detail),)
        progress.in_long_line = end is None
        if end is not None:
            progress.line += 1
        return Block(end or offered - offered % 4, rejected=rejected)  # Whole code units, in any encoding

    def _take_header(self, raw: bytes, size: int, text: bytes, final: bool) -> Block:
        found = sniff(text, self._name, self._reading, final=final)
        if found is None:
            if len(raw) > MAX_LINE_BYTES:
                raise DataError(f"{self._name} has no header in its first {MAX_LINE_BYTES >> 20} MB.")
            return Block(size if final else 0)
        dialect, skipped = found
        check_column_count(len(dialect.headings), self._name)
        self._csv = CsvParser(dialect, self._reading)
        rows = self._parse_csv(self._csv, text.split(b"\n", skipped)[-1], final)
        return self._finish(raw, size, rows, skipped)

    def _parse_csv(self, parser: CsvParser, text: bytes, final: bool) -> RawRows:
        return parser.parse(text, self._fractions(), final=final, following=self._following)

    def _fractions(self) -> dict[str, str]:
        return {name_key(name): inferred.decimal for name, inferred in self._formats.items() if inferred.decimal}

    def _take_json(self, parser: JsonParser, raw: bytes, size: int, text: bytes) -> Block:
        first = self._progress.line
        if self._following:
            lines = text.split(b"\n")[:-1]
            batch, rejected = salvage(lines, parser, self._typer, self._place_from(first))
            self._progress.line += len(lines)
            self._progress.rows += batch.num_rows
            return Block(size, batch, rejected)
        rows = parser.parse(text, strict=True, first_line=first)
        self._names.update(rows.batch.schema.names)
        check_column_count(len(self._names), self._name)
        return self._finish(raw, size, rows)

    def _place_from(self, first: int) -> Callable[[int], str]:
        return lambda line: f"{self._name}, line {first + line}"

    def _finish(self, raw: bytes, size: int, rows: RawRows, skipped: int = 0) -> Block:
        """Type `rows`, which came of the first `size` bytes of `raw`, less `skipped` lines."""
        progress, first = self._progress, self._progress.line + skipped
        dialect = self._csv.dialect if self._csv else None
        strict = not (self._following and (progress.rows or progress.earlier_rows))
        batch, rejected = self._typer.convert(rows, self._place_from(first), dialect, strict=strict)
        used = skipped + rows.used
        if rows.unfinished:
            size = int(line_ends(raw, progress.encoding)[used - 1]) if used else 0
        if rows.faults.count and not progress.malformed:
            progress.first_fault = f"line {first + rows.faults.line}: {rows.faults.problem}"
        progress.line += used
        progress.rows += batch.num_rows
        progress.malformed += rows.faults.count
        self._blank_lines += rows.blank
        return Block(size, batch, rejected)
