"""JSON that is not one object a line (an array of objects, or indented objects), rewritten so that it is."""

import codecs
import json
import re

from driftwatch.arrow.ambiguity import shown
from driftwatch.errors import DataError
from driftwatch.sources.headings import MAX_NESTING
from driftwatch.sources.text.decoding import REPLACE
from driftwatch.sources.text.rows import MAX_LINE_BYTES
from driftwatch.sources.text.unpack import Readable

_PIECE_BYTES = 2**20
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")


def is_document(start: str) -> bool:
    return bool(re.match(r'\s*(?:\[\s*[{\]]|\{\s*[\r\n]\s+")', start))


class ObjectLines:
    """A stream of UTF-8 lines, one for each object of a JSON document. It never holds the whole document."""

    def __init__(self, source: Readable, name: str, encoding: str | None) -> None:
        self._source, self._name = source, name
        self._decoder = codecs.getincrementaldecoder(encoding or "utf-8")(REPLACE)
        self._parser = json.JSONDecoder(strict=False)
        self._text, self._line = "", 1
        self._open_arrays = 0
        self._ready, self._ended = bytearray(), False

    def read(self, size: int, /) -> bytes:
        while len(self._ready) < size and not self._ended:
            self._advance()
        lines = bytes(self._ready[:size])
        del self._ready[:size]
        return lines

    def _advance(self) -> None:
        raw = self._source.read(max(_PIECE_BYTES, len(self._text)))
        self._ended = not raw
        text = self._text + self._decoder.decode(raw, self._ended)
        position = 0
        while (position := self._skip_between(text, position)) < len(text):
            if (end := self._end_of_object(text, position)) is None:
                break
            self._ready += text[position:end].replace("\n", " ").replace("\r", " ").encode(errors="replace") + b"\n"
            position = end
        self._line += text.count("\n", 0, position)
        self._text = text[position:]
        if self._ended and self._open_arrays:
            raise DataError(f"{self._name} is cut short: its JSON array is not closed.")

    def _skip_between(self, text: str, position: int) -> int:
        gap = _BETWEEN.match(text, position)
        assert gap
        self._open_arrays += gap[0].count("[") - gap[0].count("]")
        return gap.end()

    def _end_of_object(self, text: str, start: int) -> int | None:
        """Where the object at `start` ends, or None if more text may complete it."""
        position, problem = start, "expected a JSON object"
        if text[start] == "{":
            try:
                return self._parser.raw_decode(text, start)[1]
            except RecursionError:
                problem = f"it is nested more than {MAX_NESTING} deep, which is the limit"
            except ValueError as error:
                if not self._ended and len(text) - start <= MAX_LINE_BYTES:
                    return None
                position = getattr(error, "pos", start)
                problem = f"the JSON is broken or cut short, or an object is longer than {MAX_LINE_BYTES >> 20} MB"
        line = self._line + text.count("\n", 0, position)
        raise DataError(f"{self._name}, line {line}: {problem}: {shown(text[start : start + 100])}")
