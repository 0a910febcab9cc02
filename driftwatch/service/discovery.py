"""The tables that a service watches just now: those that its file names, those of its lakes, and the gone ones."""

import fnmatch
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from driftwatch.errors import DataError
from driftwatch.files import local_path
from driftwatch.phrases import listed
from driftwatch.service.config import Lake, MonitorConfig, ServiceConfig
from driftwatch.service.guesses import judged_tables
from driftwatch.sources.addresses import redact
from driftwatch.sources.registry import open_source


@dataclass(frozen=True)
class Found:
    monitors: dict[str, MonitorConfig]
    failures: dict[str, Exception]
    """By the names of the lakes that could not be listed. Nothing is known of their tables."""

    def mistakes(self, service: ServiceConfig) -> list[str]:
        """Names in the file that no table has. Such a table may be yet to come."""
        upstream = (name for config in self.monitors.values() for name in config.upstream)
        unknown = [name for name in dict.fromkeys([*service.adjustments, *upstream]) if name not in self.monitors]
        if self.failures or not unknown:
            return []
        return [f"The file names {listed(unknown)}, but no table is called so."]


def discover(service: ServiceConfig, known: dict[str, str] | None = None) -> Found:
    """A table that was judged before and is not found now `is_gone`. `known` has their lakes' keys, or states do."""
    known = judged_tables(service.state) if known is None else known
    monitors, failures = {config.name: config for config in service.monitors}, dict[str, Exception]()
    for lake in service.lakes:
        try:
            tables = _tables(lake, service)
        except Exception as error:  # Even one that nobody foresaw must show, and stop no other lake.
            failures[lake.name] = error
            continue
        if twice := [name for name in tables if name in monitors and monitors[name].lake]:
            failures[lake.name] = DataError(f"another lake has {listed(twice)} too. Give one of them a 'prefix'")
        monitors |= {n: service.discovered(n, address, lake) for n, address in tables.items() if n not in monitors}
    listed_lakes = {lake.key: lake for lake in service.lakes if lake.name not in failures}
    for name, key in known.items():
        if key in listed_lakes and name not in monitors and not _is_excluded(name, listed_lakes[key]):
            monitors[name] = replace(service.discovered(name, "", listed_lakes[key]), is_gone=True)
    return Found(monitors, failures)


def _tables(lake: Lake, service: ServiceConfig) -> dict[str, str]:
    found = open_source(lake.source, service.defaults.options, None).tables()
    tables = {lake.prefix + (name or name_of(lake.source)): address for name, address in found.items()}
    tables = {name: address for name, address in tables.items() if not Path(address).is_relative_to(service.state)}
    if not tables:  # A share that is not mounted looks like this, and is one fault.
        raise DataError(f"{lake.name} holds no tables")
    return {name: address for name, address in tables.items() if not _is_excluded(name, lake)}


def _is_excluded(name: str, lake: Lake) -> bool:
    """A pattern may match the whole name, or any of its folders, its schema or its last part."""
    name = name.removeprefix(lake.prefix)
    spellings = [lake.prefix + name, name, *re.split("[/.]", name)]
    return any(fnmatch.fnmatchcase(spelling, pattern) for pattern in lake.exclude for spelling in spellings)


def name_of(address: str) -> str:
    """A name for the table, the folder or the database at `address`."""
    url = urlsplit(redact(address)) if "://" in address else None
    path = url.netloc + url.path if url else str(local_path(address).absolute().resolve())
    parts = [*path.split("/"), *(parse_qs(url.query).get("table", []) if url else [])]
    stem = next((part for part in reversed(parts) if part and not re.search(r"[*?\[=]", part)), "")
    return re.sub(r"[^\w-]+", "-", (stem if url else stem.split(".")[0])).strip("-") or "table"
