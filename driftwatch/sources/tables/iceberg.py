"""Iceberg tables, by their folder, a metadata file, or a catalog."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import raw_values
from driftwatch.errors import DataError, OptionError
from driftwatch.sources.addresses import parse_url, scheme_of
from driftwatch.sources.extras import require
from driftwatch.sources.storage import File, GoneError
from driftwatch.sources.stores import Store
from driftwatch.sources.tables.files import DataFile
from driftwatch.sources.tables.folder import Folder, split_version
from driftwatch.sources.tables.schema import FIELD_ID, TableSchema
from driftwatch.sources.tables.table import Commit, Table

_METADATA = r"v?(\d+)\b.*\.metadata\.json(?:\.gz)?"


class Iceberg(Table):
    """Its versions are snapshot ids."""

    _io: "_FolderFiles | _CatalogFiles"

    @classmethod
    def claims(cls, address: Any) -> bool:
        if scheme_of(address) == "iceberg":
            return True
        folder = Folder.at(address)
        return folder is not None and (_is_metadata(folder) or folder.holds("metadata", _METADATA))

    def load(self) -> None:
        require("pyiceberg", "iceberg", "an Iceberg table")
        folder = Folder.at(self.address)
        if folder:
            self._io, self._metadata, pinned = _from_folder(folder)
        else:
            self._io, self._metadata, pinned = _from_catalog(self.address)
        self.identity = str(self._metadata.table_uuid)
        snapshot = self._metadata.current_snapshot() if pinned is None else self._snapshot(pinned)
        self.version = snapshot and snapshot.snapshot_id
        self._columns = (pinned and self._metadata.schema_by_id(snapshot.schema_id)) or self._metadata.schema()
        former_names = dict(_former_names(self._metadata.name_mapping()))
        self.schema = TableSchema(self._columns.as_arrow(), FIELD_ID, former_names)

    def files(self, version: int) -> Sequence[DataFile]:
        entries = self._entries(self._snapshot(version).manifests(self._io))
        deleted = self._deleted_rows([entry.data_file for entry in entries if entry.data_file.content])
        data = (entry for entry in entries if not entry.data_file.content)
        return [replace(self._data_file(entry), deleted=deleted.get(entry.data_file.file_path)) for entry in data]

    def commits(self, after: int) -> Iterator[Commit]:
        chain, version = [], self.version
        while version != after:
            chain.append(self._snapshot(version))
            version = chain[-1].parent_snapshot_id
        for snapshot in reversed(chain):
            number, operation = snapshot.snapshot_id, _operation(snapshot)
            own = [manifest for manifest in snapshot.manifests(self._io) if manifest.added_snapshot_id == number]
            entries = (entry for entry in self._entries(own) if entry.snapshot_id == number)
            added = (entry for entry in entries if entry.status.name == "ADDED" and not entry.data_file.content)
            files = [] if operation == "replace" else list(map(self._data_file, added))
            yield Commit(number, files, _removes_rows(snapshot) or self._completes_overwrite(snapshot))

    def _snapshot(self, version: int | None) -> Any:
        if (snapshot := self._metadata.snapshot_by_id(version)) is None:
            raise GoneError(f"{self.name} has no snapshot {version}")
        return snapshot

    def _completes_overwrite(self, snapshot: Any) -> bool:
        """pyiceberg commits an overwrite or an upsert as a removal and appends, with no metadata file between them."""
        written = [entry.timestamp_ms for entry in self._metadata.metadata_log]
        earlier = snapshot
        while earlier := self._metadata.snapshot_by_id(earlier.parent_snapshot_id):
            if not written or earlier.timestamp_ms < written[0]:
                return False
            if any(earlier.timestamp_ms <= time < snapshot.timestamp_ms for time in written):
                return False
            if _removes_rows(earlier):
                return True
        return False

    def _entries(self, manifests: Sequence[Any]) -> list[Any]:
        return [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(self._io)]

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


def _operation(snapshot: Any) -> str:
    return str(snapshot.summary.operation.value) if snapshot.summary else "append"


def _removes_rows(snapshot: Any) -> bool:
    counts = ("deleted-data-files", "added-delete-files")
    return _operation(snapshot) in ("overwrite", "delete") and any(int(snapshot.summary[key] or 0) for key in counts)


def _former_names(mapping: Any) -> Iterator[tuple[int, Sequence[str]]]:
    for mapped in mapping or ():
        yield mapped.field_id, mapped.names
        yield from _former_names(mapped.fields)


def _is_metadata(folder: Folder) -> bool:
    return re.fullmatch(_METADATA, folder.location.rpartition("/")[2]) is not None


def _from_folder(folder: Folder) -> tuple["_FolderFiles", Any, int | None]:
    from pyiceberg.serializers import FromInputFile

    if _is_metadata(folder):
        path = "/".join(folder.location.split("/")[-2:])
        name, location = (text.removesuffix(path).rstrip("/") for text in (folder.name, folder.location))
        folder = replace(folder, name=name, location=location)
    else:
        numbered = [
            (int(match[1]), name) for name in folder.names("metadata") if (match := re.fullmatch(_METADATA, name))
        ]
        if len(last := [name for number, name in numbered if number == max(numbered)[0]]) != 1:
            raise DataError(
                f"{folder.name} has {len(last)} latest metadata files: name one of them, or use the catalog"
            )
        path = f"metadata/{last[0]}"
    metadata = FromInputFile.table_metadata(_FolderFiles(folder, written_at="").new_input(path))
    return _FolderFiles(folder, metadata.location.rstrip("/") + "/"), metadata, folder.version


def _from_catalog(address: str) -> tuple["_CatalogFiles", Any, int | None]:
    from pyiceberg.catalog import load_catalog
    from pyiceberg.io.pyarrow import PyArrowFileIO

    url = parse_url(address)
    path, version = split_version(url.path if url else "")
    catalog, _, identifier = path.partition("/")
    if not catalog or "." not in identifier:
        raise OptionError("a table in a catalog is iceberg://CATALOG/NAMESPACE.TABLE")
    with load_catalog(catalog) as opened:
        table = opened.load_table(identifier)
    return _CatalogFiles(PyArrowFileIO(table.io.properties)), table.metadata, version


@dataclass(frozen=True)
class _FolderFiles:
    """A table's files for pyiceberg and for the reader. Metadata has absolute paths, but the folder may have moved."""

    folder: Folder
    written_at: str

    def file(self, location: str, size: int) -> File:
        return self.folder.file(location.removeprefix(self.written_at), size)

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
