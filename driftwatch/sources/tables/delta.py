"""Delta Lake tables."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import booleans
from driftwatch.errors import DataError
from driftwatch.sources.extras import require
from driftwatch.sources.storage import GoneError, UnreachableError
from driftwatch.sources.tables.files import DataFile
from driftwatch.sources.tables.folder import Folder
from driftwatch.sources.tables.schema import TableSchema, physical_name
from driftwatch.sources.tables.table import Table

_READER_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"}
_READER_FEATURES |= {"typeWidening-preview", "vacuumProtocolCheck", "variantType"}


class Delta(Table):
    _table: Any = None

    def load(self) -> None:
        folder = Folder.at(self.address)
        assert folder
        self._folder, self._table = folder, self._open(folder, folder.version)
        if unknown := set(self._table.protocol().reader_features or ()) - _READER_FEATURES:
            raise DataError(f"{self.name} uses the Delta feature {min(unknown)}, which cannot be read here")
        metadata = self._table.metadata()
        id_key = b"delta.columnMapping.id" if metadata.configuration.get("delta.columnMapping.mode") == "id" else None
        self.identity, self.version = metadata.id, self._table.version()
        self.schema = TableSchema(pa.schema(self._table.schema().to_arrow()), id_key)

    def files(self, version: int) -> Sequence[DataFile]:
        try:
            table = self._table if version == self.version else self._open(self._folder, version)
        except DataError as error:
            raise GoneError(str(error)) from None
        deleted = _deleted_rows(table)
        actions = pa.RecordBatchReader.from_stream(table.get_add_actions()).read_all()  # Spares importing pandas.
        wanted = {"path", "size_bytes", "modification_time", "num_records", "partition"}
        files = []
        for batch in actions.to_batches(1024):
            adds = batch.select([name for name in batch.schema.names if name in wanted]).to_pylist()
            for row, add in enumerate(adds):
                file = self._folder.file(path := unquote(add["path"]), add["size_bytes"], add["modification_time"])
                constants = self._constants(add.get("partition") or {})
                # They stay Arrow's scalars, since a time may lie beyond Python's years.
                lows, highs = (batch[end][row] if end in batch.schema.names else None for end in ("min", "max"))
                extremes, gone = self._bounds(lows or {}, highs or {}), deleted.pop(path, None)
                files.append(DataFile(file, add["num_records"], file.modified, constants, extremes, gone))
        if deleted:
            raise DataError(f"{self.name} has a deletion vector for {min(deleted)}, which is not among its files")
        return files

    def _open(self, folder: Folder, version: int | None) -> Any:
        deltalake = require("deltalake", "delta", "a Delta table")
        uri, options = _storage(folder)
        try:
            return deltalake.DeltaTable(uri, version, options)
        except deltalake.exceptions.DeltaError as error:
            if version is None and isinstance(error, deltalake.exceptions.TableNotFoundError):
                raise UnreachableError(f"{folder.name} holds no Delta table: {error}") from None  # It may be made anew.
            if version is None:
                raise
            raise DataError(f"{folder.name} has no version {version} that can be read: {error}") from None

    def _constants(self, values: Mapping[str, Any]) -> dict[str, pa.Scalar]:
        if not values:
            return {}
        return {c.name: _typed(values[c.name], c.type) for c in self.schema.arrow if c.name in values}

    def _bounds(self, lows: Mapping[str, Any], highs: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """As the integers that Arrow stores. A statistic that is absent or cannot be read bounds nothing."""
        bounds = {}
        for column in self.columns_to_bound():
            with contextlib.suppress(ValueError, OverflowError):
                low, high = (_typed(ends.get(physical_name(column)), column.type) for ends in (lows, highs))
                if low.is_valid and high.is_valid:
                    cut = 1000 if pa.types.is_timestamp(column.type) else 0  # The log cuts times to milliseconds.
                    bounds[column.name] = _integer(low), _integer(high) + cut
        return bounds


def _integer(value: pa.Scalar) -> int:
    return int(value.as_py() if pa.types.is_integer(value.type) else value.value)


def _typed(value: Any, kind: pa.DataType) -> pa.Scalar:
    """A value that the log may spell as text. There, an empty one is null."""
    if isinstance(value, pa.Scalar):
        return value.cast(kind)
    if not isinstance(value, str) or not value:
        return pa.scalar(None if value == "" else value, kind)
    if pa.types.is_timestamp(kind):
        return pa.scalar(datetime.fromisoformat(value), kind)
    return pa.scalar(value).cast(kind)


def _deleted_rows(table: Any) -> dict[str, Ints]:
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    root = unquote(table.table_uri).rstrip("/") + "/"
    return {
        unquote(path.as_py()).removeprefix(root): np.flatnonzero(~booleans(kept.values))
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for path, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _storage(folder: Folder) -> tuple[str, dict[str, str]]:
    """The folder as deltalake's own clients take it. They read the log; pyarrow's read the data."""
    if (store := folder.store) is None:
        return folder.location, {}
    given, options = store.url.parameters, dict[str, Any](max_retries=2, retry_timeout="15s")
    if store.cloud == "s3":
        s3 = store.s3_settings()
        endpoint = s3["endpoint_override"]
        options |= {
            "aws_endpoint_url": endpoint if not endpoint or "://" in endpoint else f"{s3['scheme']}://{endpoint}",
            "aws_region": store.client.region,
            "aws_access_key_id": s3["access_key"],
            "aws_secret_access_key": s3["secret_key"],
            "aws_skip_signature": s3["anonymous"],
            "aws_allow_http": bool(endpoint),
        }
    elif store.cloud == "gs":
        endpoint = given.get("endpoint_override")
        options |= {
            "google_base_url": endpoint and f"{given.get('scheme', 'https')}://{endpoint}",
            "google_skip_signature": store.url.user == "anonymous",
            "allow_http": bool(endpoint),
        }
    else:
        account, host, key = store.azure_account()
        scheme = "http" if given.get("enable_tls") == "false" else "https"
        endpoint = f"{account}.blob{host}" if host.startswith(".") else f"{host}/{account}"
        options |= {
            "azure_storage_account_name": account,
            "azure_storage_account_key": "sig" not in given and key,
            "azure_storage_sas_key": "sig" in given and store.url.query,
            "azure_storage_endpoint": f"{scheme}://{endpoint}",
            "allow_http": scheme == "http",
        }
    scheme = "az" if store.cloud == "abfs" else store.cloud
    spelled = {key: "true" if value is True else str(value) for key, value in options.items() if value}
    return f"{scheme}://{folder.location}", spelled
