"""The table of sources: the one place that decides what an address means."""

import functools
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from driftwatch.options import ReadOptions
from driftwatch.sources.addresses import scheme_of
from driftwatch.sources.filters import Filter
from driftwatch.sources.frames import is_instance
from driftwatch.sources.memory import Memory
from driftwatch.sources.paths import Files
from driftwatch.sources.source import Source
from driftwatch.sources.tables.folder import is_delta, is_iceberg


@dataclass(frozen=True)
class Lazy:
    """Stands for a `Source` whose module is imported only once it claims an address."""

    path: str
    """``module:class``, below `driftwatch.sources`."""
    claims: Callable[[Any], bool]
    settings_key: str | None = None


def _has_scheme(*schemes: str) -> Callable[[Any], bool]:
    return lambda address: (scheme_of(address) or "").partition("+")[0] in schemes  # SQLAlchemy's URLs add a driver.


SOURCES: list[type[Source] | Lazy] = [
    Lazy("kafka.feed:Kafka", _has_scheme("kafka"), settings_key="kafka"),
    Lazy("http.inbox:Pushed", lambda address: is_instance(address, "driftwatch.sources.http.inbox", "Inbox")),
    Lazy("sql.postgres:Postgres", _has_scheme("postgresql", "postgres")),
    Lazy("sql.sqlite:Sqlite", _has_scheme("sqlite")),
    Lazy("sql.duckdb:DuckDb", _has_scheme("duckdb")),
    Lazy("sql.adbc:Adbc", _has_scheme("adbc")),
    Lazy("tables.delta:Delta", is_delta),
    Lazy("tables.iceberg:Iceberg", is_iceberg),
    Files,
    Memory,
]
"""The first that claims an address gets it. `Files` claims any text, and `Memory` anything at all."""


def source_for(address: Any) -> type[Source]:
    source = next(source for source in SOURCES if source.claims(address))
    return pkgutil.resolve_name(f"driftwatch.sources.{source.path}") if isinstance(source, Lazy) else source


def settings_keys(address: str | None = None) -> list[str]:
    """The keys of all sources' settings, or of those that `address` takes. Unlike `source_for`, it lists no folder."""
    keyed = ((source.settings_key, source) for source in SOURCES)
    return [key for key, source in keyed if key and (address is None or source.claims(address))]


def open_source(address: Any, reading: ReadOptions, filter: str | None, **others: Any) -> Source:
    return source_for(address)(address, reading, parse_filter(filter, reading), **others)


@functools.lru_cache(maxsize=16)
def parse_filter(text: str | None, reading: ReadOptions) -> Filter | None:
    return Filter(text, reading) if text and text.strip() else None
