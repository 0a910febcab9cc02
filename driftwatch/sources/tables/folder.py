"""A table's folder, on a local disk or in an object store."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from driftwatch.errors import DataError
from driftwatch.files import local_path
from driftwatch.sources.addresses import CLOUDS, parse_url, scheme_of
from driftwatch.sources.formats import BY_SUFFIX
from driftwatch.sources.names import suffix_of
from driftwatch.sources.storage import File
from driftwatch.sources.stores import Store

ICEBERG_METADATA = r"v?(\d+)\b.*\.metadata\.json(?:\.gz)?"
"""The name of a metadata file, with its number as the group."""


def split_version(path: str) -> tuple[str, int | None]:
    """A table's path, and the version that follows it, if any.

    >>> split_version("lake/orders@v3"), split_version("me@home/")
    (('lake/orders', 3), ('me@home', None))
    """
    match = re.fullmatch(r"(?s)(.*?)/*(?:@v(\d+))?", path)
    assert match
    return match[1], int(match[2]) if match[2] else None


@dataclass(frozen=True)
class Folder:
    name: str
    """As it may be shown."""
    location: str
    store: Store | None
    version: int | None
    """The one that the address names."""

    @classmethod
    def at(cls, address: Any) -> "Folder | None":
        """The folder that `address` would name, unless it plainly names none."""
        if not isinstance(address, str | Path) or address in ("", "-"):
            return None
        url = parse_url(str(address))
        path, version = split_version(url.path if url else str(address))
        if url is None or url.scheme == "file":
            return cls(path, str(local_path(unquote(path) if url else path).absolute()), None, version)
        if url.scheme not in CLOUDS or suffix_of(path) in BY_SUFFIX or "*" in path:
            return None
        store = Store.of(url)
        return cls(f"{store.url.shown}{path.removeprefix(store.url.path)}", store.locate(path), store, version)

    @property
    def is_metadata_file(self) -> bool:
        """Whether the address names one of an Iceberg table's, in place of the folder."""
        return re.fullmatch(ICEBERG_METADATA, self.location.rpartition("/")[2]) is not None

    def names(self, subfolder: str) -> list[str]:
        if self.store is None:
            return [path.name for path in Path(self.location, subfolder).glob("*")]
        return [found.base_name for found in self.store.entries(f"{self.location}/{subfolder}")]

    def holds(self, subfolder: str, pattern: str) -> bool:
        """Whether it is known to hold such a file. If it cannot be listed, reading it as plain files will say why."""
        try:
            return any(re.fullmatch(pattern, name) for name in self.names(subfolder))
        except (OSError, ValueError):
            return False

    def file(self, path: str, size: int = 2**62, modified: int = 0) -> File:
        """A file by its path from here, or by an absolute one in the same storage."""
        if not (url := parse_url(path)) and not path.startswith(("/", "file:")):
            return File(f"{self.name}/{path}", f"{self.location}/{path}", size, modified, self.store)
        if (url is None or url.scheme == "file") and self.store is None:
            return File(path, re.sub(r"^file:(//)?", "", path), size, modified)
        if url is None or self.store is None or CLOUDS.get(url.scheme) != self.store.cloud:
            raise DataError(f"{self.name} refers to {url.shown if url else path}, which is in another kind of storage")
        return File(url.shown, Store.of(url).locate(url.path), size, modified, self.store)


def is_delta(address: Any) -> bool:
    folder = Folder.at(address)
    return folder is not None and folder.holds("_delta_log", r"\d+\..*")


def is_iceberg(address: Any) -> bool:
    if (folder := Folder.at(address)) is None:
        return scheme_of(address) == "iceberg"
    return folder.is_metadata_file or folder.holds("metadata", ICEBERG_METADATA)
