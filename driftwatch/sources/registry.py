"""The table of sources: the one place that decides what an address means."""

import functools
from typing import Any

from driftwatch.options import ReadOptions
from driftwatch.sources.filters import Filter
from driftwatch.sources.http.inbox import Pushed
from driftwatch.sources.kafka.feed import Kafka
from driftwatch.sources.memory import Memory
from driftwatch.sources.paths import Files
from driftwatch.sources.source import Source

SOURCES: list[type[Source]] = [
    Kafka,
    Pushed,
    Files,
    Memory,
]
"""The first that claims an address gets it. `Files` claims any text, and `Memory` anything at all."""


def source_for(address: Any) -> type[Source]:
    return next(source for source in SOURCES if source.claims(address))


def settings_keys() -> list[str]:
    return [source.settings_key for source in SOURCES if source.settings_key]


def open_source(address: Any, reading: ReadOptions, filter: str | None, **others: Any) -> Source:
    return source_for(address)(address, reading, _parse_filter(filter, reading), **others)


@functools.lru_cache(maxsize=16)
def _parse_filter(text: str | None, reading: ReadOptions) -> Filter | None:
    return Filter(text, reading) if text and text.strip() else None
