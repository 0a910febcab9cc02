"""Opening any source as a `Feed`: a stream of rows that can resume where it stopped."""

import contextlib
import functools
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Delivery, Selection
from driftwatch.sources.registry import open_source
from driftwatch.sources.source import Source
from driftwatch.sources.views import filtered


@dataclass(frozen=True)
class Feed:
    """It reads only when asked, so a slow consumer holds it back."""

    source: Source
    stream: Iterable[Delivery]

    def deliveries(self) -> Generator[Delivery, None, None]:
        yield from self.stream

    def acknowledge(self) -> None:
        """Tell the source that everything delivered so far has been stored."""
        self.source.acknowledge()

    def close(self) -> None:
        self.source.resources.close()


def open_feed(
    address: Any,
    reading: ReadOptions,
    selection: Selection,
    *,
    filter: str | None,
    offsets: Mapping[str, Any],
    follow: bool,
    name: str,
    settings: Mapping[str, str] | None = None,
) -> Feed:
    """The rows at `address` beyond `offsets` that match `filter`, for the monitor `name`. See `Source.follow`."""

    def open_columns(selection: Selection) -> Feed:
        source = open_source(address, reading, filter, settings=settings or {}, monitor=name)
        read = functools.partial(source.follow, offsets=offsets, wait=follow)
        still_to_apply = None if source.applies_filter else source.filter
        return Feed(source, filtered(read, selection, reading, still_to_apply, checked=bool(offsets)))

    def preview() -> Iterator[pa.RecordBatch]:
        times = open_columns(selection.time_only)
        with times.source.resources, contextlib.suppress(DataError):  # The reading proper will report it.
            yield from (delivery.batch for delivery in times.stream if delivery.batch is not None)

    def previewed() -> Iterator[Delivery]:
        yield Delivery(preview=preview())
        yield from feed.stream

    feed = open_columns(selection)
    return Feed(feed.source, previewed()) if selection.time and feed.source.repeatable and not follow else feed
