"""Parsing the next blocks of one CSV file on other threads.

A block is parsed on the guess that it begins at a record, and that the blocks before it will teach the parser nothing
new. Where that turns out wrong, it is parsed again in its turn. So threads never change a result.
"""

import copy
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

from driftwatch.sources.text.decoding import decode_lines
from driftwatch.sources.text.delimited import CsvParser
from driftwatch.sources.text.rows import RawRows


@dataclass(frozen=True)
class Job:
    """All that the parsing of some whole lines depends on."""

    parser: CsvParser
    fractions: Mapping[str, str]
    encoding: str | None
    raw: bytes
    size: int

    def run(self) -> tuple[CsvParser, RawRows]:
        """The rows, and the parser as it is after them."""
        parser, text = copy.copy(self.parser), decode_lines(self.raw[: self.size], self.encoding)
        return parser, parser.parse(text, self.fractions, final=False)


class Lookahead:
    """The jobs that were started last. One that is never claimed is soon pushed out."""

    def __init__(self, pool: Executor, depth: int) -> None:
        self._pool = pool
        self._started: deque[tuple[Job, Future[tuple[CsvParser, RawRows]]]] = deque(maxlen=depth + 1)

    def start(self, job: Job) -> None:
        job = replace(job, parser=copy.copy(job.parser))
        self._started.append((job, self._pool.submit(job.run)))

    def claim(self, job: Job) -> tuple[CsvParser, RawRows] | None:
        """The outcome of `job`, if it was guessed right."""
        return next((outcome.result() for started, outcome in self._started if started == job), None)
