"""Opening any source as a `Feed`: a stream of rows that can resume where it stopped."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.files import local_path
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Delivery, Feed, Selection
from driftwatch.sources.chunks import piece
from driftwatch.sources.datasets import is_pipe, parse_filter, paths_of, plain_batches
from driftwatch.sources.files import format_of
from driftwatch.sources.filters import Filter
from driftwatch.sources.folders import FilesFeed, FolderFeed
from driftwatch.sources.ledger import Ledger
from driftwatch.sources.listing import list_files
from driftwatch.sources.names import FORMATS, is_compressed, suffix_of
from driftwatch.sources.views import View

_ROWS_TO_FIND_COLUMNS = 1000


def open_feed(
    source: Any,
    reading: ReadOptions,
    selection: Selection,
    *,
    filter: str | None,
    offsets: Mapping[str, Any],
    follow: bool,
    name: str,
    kafka: Mapping[str, str] = MappingProxyType({}),
) -> Feed:
    """A feed of what `source` holds beyond `offsets`, the accumulated offsets of an earlier feed's deliveries.

    With `follow` it waits for more at the end. `name` is the monitor's, and `kafka` holds librdkafka settings.
    """
    parsed = parse_filter(filter, reading)
    paths = paths_of(source)
    if paths is None:
        return MemoryFeed(plain_batches(source, selection, reading, filter), offsets)

    view = View(selection, reading, parsed)
    wanted = view.wanted if parsed else selection
    feed: Feed
    if len(paths) == 1 and paths[0].startswith("kafka://"):
        from driftwatch.sources.kafka.feed import KafkaFeed

        feed = KafkaFeed(paths[0], reading, wanted, offsets, follow, name, kafka)
    elif len(paths) == 1 and _is_tailed(paths[0], reading, offsets, follow):
        from driftwatch.sources.text.tail import TailFeed

        feed = TailFeed(paths[0], reading, wanted, offsets, follow)
    else:
        kind = FolderFeed if follow and not any(map(is_pipe, paths)) else FilesFeed
        return kind(paths, reading, selection, parsed, offsets)
    return FilteredFeed(feed, view, parsed, checked=bool(offsets)) if parsed else feed


def _is_tailed(path: str, reading: ReadOptions, offsets: Mapping[str, Any], follow: bool) -> bool:
    """Whether to read `path` line by line as it grows. A feed goes on in the way that its offsets were made."""
    if is_pipe(path):
        return reading.format != "parquet"
    if "://" in path or is_compressed(path) or not (follow or offsets):
        return False
    if not local_path(path).is_file():
        is_text = FORMATS.get(suffix_of(path)) in ("csv", "jsonl") or suffix_of(path) in (".json", ".log")
        return follow and is_text and not local_path(path).exists() and not set(path) & set("*?[")
    (file,) = list_files(path).files
    ledger = Ledger(offsets)
    if ledger.get(file) or (not follow and len(ledger) == len(offsets)):
        return False
    if suffix_of(path) in FORMATS:
        return FORMATS[suffix_of(path)] in ("csv", "jsonl")
    try:
        return not file.size or format_of(file, reading) in ("csv", "jsonl")
    except DataError:
        return False


class MemoryFeed:
    """Batches from a program. It resumes by count, so it must be given the same rows again."""

    KEY = "memory:rows"

    def __init__(self, batches: Iterator[pa.RecordBatch], offsets: Mapping[str, Any]) -> None:
        self._batches, self._delivered = batches, offsets.get(self.KEY, 0)

    def deliveries(self) -> Iterator[Delivery]:
        position = 0
        for batch in self._batches:
            skipped = max(self._delivered - position, 0)
            position += batch.num_rows
            if skipped < batch.num_rows:
                yield Delivery(piece(batch, skipped, batch.num_rows), {self.KEY: position})
        yield Delivery(ends_file=True)

    def acknowledge(self) -> None:
        pass

    def close(self) -> None:
        pass


class FilteredFeed:
    """A feed with a filter applied. A column of the filter that the first rows all lack is taken for a mistake."""

    def __init__(self, inner: Feed, view: View, filter: Filter, checked: bool) -> None:
        self._inner, self._view, self._filter, self._checked = inner, view, filter, checked

    def deliveries(self) -> Iterator[Delivery]:
        headings: set[str] = set()
        rows = 0
        for delivery in self._inner.deliveries():
            if delivery.batch is None:
                yield delivery
                continue
            if not self._checked:
                headings.update(delivery.batch.schema.names)
                rows += delivery.batch.num_rows
                self._checked = not self._filter.unknown(headings)
                if rows >= _ROWS_TO_FIND_COLUMNS:
                    self._filter.require(headings, "the stream")
            batch, _ = self._view.apply(delivery.batch)
            yield replace(delivery, batch=batch if batch.num_rows else None)
        if rows and not self._checked:
            self._filter.require(headings, "the stream")

    def acknowledge(self) -> None:
        self._inner.acknowledge()

    def close(self) -> None:
        self._inner.close()
