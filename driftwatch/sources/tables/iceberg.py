"""Iceberg tables, by their folder, a metadata file, or a catalog."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import raw_values
from driftwatch.errors import DataError, OptionError
from driftwatch.sources.addresses import parse_url
from driftwatch.sources.extras import require
from driftwatch.sources.storage import File, GoneError, UnreachableError
from driftwatch.sources.stores import Store
from driftwatch.sources.tables.files import DataFile
from driftwatch.sources.tables.folder import ICEBERG_METADATA, Folder, split_version
from driftwatch.sources.tables.schema import FIELD_ID, TableSchema
from driftwatch.sources.tables.table import Table

_SCHEME = r"^(\w+:)?"
_THROTTLED_SECONDS = 1, 2, 4
"""The waits after each answer of 429, unless the catalog asks for others."""
_LONGEST_WAIT_SECONDS = 60


class _Origin(NamedTuple):
    """When a metadata file was written, and for which table."""

    written_ms: int
    table: str


class Iceberg(Table):
    """Its versions are snapshot ids."""

    _io: "_FolderFiles | _CatalogFiles"
    _catalog: Any = None
    _origins: Mapping[str, _Origin] = MappingProxyType({})

    def tables(self) -> dict[str, str]:
        """In a catalog, those of a namespace and of the namespaces within it."""
        url = parse_url(self.address)
        if url is None or url.scheme != "iceberg":
            return super().tables()
        require("pyiceberg", "iceberg", "an Iceberg catalog")
        name, _, path = url.path.strip("/").partition("/")
        if not name:
            raise OptionError("a catalog is iceberg://CATALOG, or iceberg://CATALOG/NAMESPACE")
        top = tuple(path.split(".")) if path else ()
        with self._explained():
            catalog = self._open_catalog(name)
            if len(top) > 1 and catalog.table_exists(split_version(path)[0]):
                return super().tables()
            found = list(_identifiers(catalog, top))
        return dict(sorted((".".join(table[len(top) :]), f"iceberg://{name}/{'.'.join(table)}") for table in found))

    def load(self) -> None:
        require("pyiceberg", "iceberg", "an Iceberg table")
        folder = Folder.at(self.address)
        self._io, self._metadata, pinned = self._from_folder(folder) if folder else self._from_catalog()
        self.identity = str(self._metadata.table_uuid)
        snapshot = self._metadata.current_snapshot() if pinned is None else self._snapshot(pinned)
        self.version = snapshot and snapshot.snapshot_id
        self._columns = (pinned and self._metadata.schema_by_id(snapshot.schema_id)) or self._metadata.schema()
        former_names = dict(_former_names(self._metadata.name_mapping()))
        self.schema = TableSchema(self._columns.as_arrow(), FIELD_ID, former_names)

    def files(self, version: int) -> Sequence[DataFile]:
        manifests = self._snapshot(version).manifests(self._io)
        entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(self._io)]
        deleted = self._deleted_rows([entry.data_file for entry in entries if entry.data_file.content])
        data = (entry for entry in entries if not entry.data_file.content)
        return [replace(self._data_file(entry), deleted=deleted.get(entry.data_file.file_path)) for entry in data]

    def _from_folder(self, folder: Folder) -> tuple["_FolderFiles", Any, int | None]:
        if folder.is_metadata_file:
            path = "/".join(folder.location.split("/")[-2:])
            name, location = (text.removesuffix(path).rstrip("/") for text in (folder.name, folder.location))
            folder = replace(folder, name=name, location=location)
        else:
            path = self._latest_metadata(folder)
        metadata = _read_metadata(folder, path)
        return _FolderFiles(folder, _prefix_pattern(metadata.location)), metadata, folder.version

    def _latest_metadata(self, folder: Folder) -> str:
        """The highest-numbered file of the table that was written last. A dropped table leaves its files behind."""
        matches = filter(None, (re.fullmatch(ICEBERG_METADATA, name) for name in folder.names("metadata")))
        numbers = {f"metadata/{match[0]}": int(match[1]) for match in matches}
        if not numbers:
            raise UnreachableError(f"{folder.name} has no metadata files")
        # Two tables either share some number, or one has the lowest and the other the highest.
        counts = Counter(numbers.values())
        ends = min(counts), max(counts)
        telling = {path for path, number in numbers.items() if counts[number] > 1 or number in ends} | {*self._origins}
        self._origins = {path: self._origin(folder, path) for path in numbers if path in telling}
        if len({origin.table for origin in self._origins.values()}) > 1:
            self._origins = {path: self._origin(folder, path) for path in numbers}
            newest = max(self._origins.values()).table
            numbers = {path: number for path, number in numbers.items() if self._origins[path].table == newest}
        highest = max(numbers.values())
        if len(last := [path for path, number in numbers.items() if number == highest]) > 1:
            raise DataError(
                f"{folder.name} has {len(last)} latest metadata files: name one of them, or use the catalog"
            )
        return last[0]

    def _origin(self, folder: Folder, path: str) -> _Origin:
        if path in self._origins:
            return self._origins[path]
        metadata = _read_metadata(folder, path)
        # The first format needs no uuid, and pyiceberg then makes one up.
        stated = "table_uuid" in metadata.model_fields_set
        return _Origin(metadata.last_updated_ms, str(metadata.table_uuid) if stated else "")

    def _from_catalog(self) -> tuple["_CatalogFiles", Any, int | None]:
        from pyiceberg.exceptions import TooManyRequestsError
        from pyiceberg.io.pyarrow import PyArrowFileIO

        url = parse_url(self.address)
        path, version = split_version(url.path if url else "")
        catalog, _, identifier = path.partition("/")
        if not catalog or "." not in identifier:
            raise OptionError("a table in a catalog is iceberg://CATALOG/NAMESPACE.TABLE")
        for seconds in _THROTTLED_SECONDS:
            try:
                table = self._load_table(catalog, identifier)
                break
            except TooManyRequestsError as error:
                asked = error.__cause__.response.headers.get("Retry-After", "")
                time.sleep(min(int(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else seconds)
        else:
            table = self._load_table(catalog, identifier)
        return _CatalogFiles(PyArrowFileIO(table.io.properties)), table.metadata, version

    def _open_catalog(self, name: str) -> Any:
        from pyiceberg.catalog import load_catalog

        if self._catalog is None:
            self._catalog = self.resources.enter_context(load_catalog(name))
        return self._catalog

    def _load_table(self, catalog: str, identifier: str) -> Any:
        from pyiceberg.exceptions import NoSuchTableError

        try:
            return self._open_catalog(catalog).load_table(identifier)
        except NoSuchTableError:
            if not hasattr(self, "identity"):
                raise
            raise UnreachableError(f"{self.name} has been dropped") from None  # It may be made anew.

    def _snapshot(self, version: int | None) -> Any:
        if (snapshot := self._metadata.snapshot_by_id(version)) is None:
            raise GoneError(f"{self.name} has no snapshot {version}")
        return snapshot

    def _file(self, described: Any) -> File:
        if described.file_format.name != "PARQUET":
            raise DataError(f"{self.name} has {described.file_format.name} files; only tables of Parquet can be read")
        return self._io.file(described.file_path, described.file_size_in_bytes)

    def _data_file(self, entry: Any) -> DataFile:
        from pyiceberg.conversions import from_bytes

        described, columns = entry.data_file, self._columns.fields
        values = {column.field_id: column.initial_default for column in columns if column.initial_default is not None}
        for index, part in enumerate(self._metadata.specs()[described.spec_id].fields):
            if str(part.transform) == "identity":
                values[part.source_id] = described.partition[index]
        constants = {
            column.name: pa.scalar(values[column.field_id], self.schema.arrow.field(column.name).type)
            for column in columns
            if column.field_id in values
        }
        extremes = {}
        for column in (self._columns.find_field(column.name) for column in self.columns_to_bound()):
            low, high = ((ends or {}).get(column.field_id) for ends in (described.lower_bounds, described.upper_bounds))
            if low and high:
                extremes[column.name] = from_bytes(column.field_type, low), from_bytes(column.field_type, high)
        return DataFile(self._file(described), described.record_count, entry.sequence_number or 0, constants, extremes)

    def _deleted_rows(self, delete_files: Sequence[Any]) -> dict[str, Ints]:
        deleted = defaultdict(list)
        for described in delete_files:
            if described.content.name == "EQUALITY_DELETES":
                raise DataError(f"{self.name} has equality deletes, which cannot be read here: compact the table first")
            with (file := self._file(described)).blamed("Parquet"), file.open() as source:
                for batch in pq.ParquetFile(source).iter_batches(columns=["file_path", "pos"]):
                    for path in pc.unique(batch["file_path"]):
                        positions = batch["pos"].filter(pc.equal(batch["file_path"], path))
                        deleted[path.as_py()].append(raw_values(positions, np.int64))
        return {path: np.unique(np.concatenate(parts)) for path, parts in deleted.items()}


def _identifiers(catalog: Any, namespace: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if namespace:
        yield from catalog.list_tables(namespace)
    for inner in catalog.list_namespaces(namespace):
        if len(inner) > len(namespace):  # A catalog without nesting may answer with the namespace itself.
            yield from _identifiers(catalog, inner)


def _former_names(mapping: Any) -> Iterator[tuple[int, Sequence[str]]]:
    for mapped in mapping or ():
        yield mapped.field_id, mapped.names
        yield from _former_names(mapped.fields)


def _read_metadata(folder: Folder, path: str) -> Any:
    from pyiceberg.serializers import FromInputFile

    return FromInputFile.table_metadata(_FolderFiles(folder, written_at="").new_input(path))


def _prefix_pattern(location: str) -> str:
    """Matches a table's location at the start of its files' paths. Hadoop respells those, and may make them absolute.

    >>> [re.sub(_prefix_pattern("./lake/t"), "", path) for path in ("lake/t/data/a", "file:/home/lake/t/data/b")]
    ['data/a', 'data/b']
    """
    path = re.sub(_SCHEME, "", location)
    folders = "".join(f"{re.escape(part)}/+" for part in path.split("/") if part not in ("", ".", ".."))
    above = "" if path.startswith("/") else "(.*?/)??"
    return rf"{_SCHEME}(\.*/)*{above}{folders}(?=data/|metadata/)|^{re.escape(location.rstrip('/'))}/"


@dataclass(frozen=True)
class _FolderFiles:
    """A table's files for pyiceberg and for the reader. Metadata has absolute paths, but the folder may have moved."""

    folder: Folder
    written_at: str
    """A pattern for the start of those paths."""

    def file(self, location: str, size: int) -> File:
        return self.folder.file(re.sub(self.written_at, "", location), size)

    def new_input(self, location: str) -> Any:
        from pyarrow.fs import LocalFileSystem
        from pyiceberg.io.pyarrow import PyArrowFile

        file = self.file(location, 0)
        return PyArrowFile(file.name, file.location, file.store.client if file.store else LocalFileSystem())


@dataclass(frozen=True)
class _CatalogFiles:
    """The same, with the credentials that pyiceberg's configuration or the catalog gives."""

    io: Any

    def file(self, location: str, size: int) -> File:
        scheme, host, path = self.io.parse_location(location, self.io.properties)
        if scheme == "file" or not (url := parse_url(location)):
            return File(location, path, size, 0)
        return File(url.shown, path, size, 0, _CatalogStore(replace(url, path=host), self.io))

    def new_input(self, location: str) -> Any:
        return self.io.new_input(location)


@dataclass(frozen=True)
class _CatalogStore(Store):
    io: Any = field(repr=False)

    @property
    def client(self) -> Any:
        return self.io.fs_by_scheme(self.url.scheme, self.url.path)
