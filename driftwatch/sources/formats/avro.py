"""Avro: files, and the records of Kafka messages."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.chunks import numbered, rebatch
from driftwatch.sources.extras import require
from driftwatch.sources.frames import tables
from driftwatch.sources.memory import read_memory
from driftwatch.sources.storage import File

_CELLS_AT_ONCE = 2**17
_PRIMITIVES = {"null": pa.null(), "boolean": pa.bool_(), "int": pa.int64(), "long": pa.int64(), "float": pa.float32()}
_PRIMITIVES |= {"double": pa.float64(), "string": pa.string(), "enum": pa.string()}
_PRIMITIVES |= {"bytes": pa.binary(), "fixed": pa.binary()}
_LOGICAL = {"date": pa.date32(), "uuid": pa.uuid()}
for _unit in "millis", "micros":
    _LOGICAL[f"time-{_unit}"] = pa.time64("us")
    _LOGICAL[f"timestamp-{_unit}"] = pa.timestamp("us", "UTC")
    _LOGICAL[f"local-timestamp-{_unit}"] = pa.timestamp("us")
_LOGICAL |= {"timestamp-nanos": pa.timestamp("ns", "UTC"), "local-timestamp-nanos": pa.timestamp("ns")}


def read_avro(file: File, reading: ReadOptions, selection: Selection) -> Iterator[Chunk]:
    with file.blamed("Avro"), file.open() as source:
        decoded = _tables(pa.BufferedInputStream(source.get_stream(0, file.size), 2**20))
        yield from numbered(rebatch(read_memory(decoded, selection, reading)))


def _tables(stream: pa.NativeFile) -> Iterator[pa.Table]:
    fastavro = require("fastavro", "avro", "Avro")
    try:
        records = fastavro.reader(stream)
        columns = column_types(records.writer_schema)
        while rows := list(itertools.islice(records, max(_CELLS_AT_ONCE // len(columns), 1))):
            yield to_table(rows, columns)
    except (DataError, OSError):
        raise
    except Exception as error:  # Damage shows as whatever the decoder or a codec trips over.
        raise EOFError(str(error) or "it ends within a block") from None


def column_types(schema: Any) -> dict[str, pa.DataType | None]:
    """The Arrow type of each field of a record. None where only the values can tell, as in a union of several types."""
    if not isinstance(schema, dict) or not schema.get("fields"):
        raise DataError("its Avro schema is not that of records with fields")
    named: dict[str, pa.DataType | None] = {}
    return {field["name"]: _arrow_type(field["type"], named) for field in schema["fields"]}


def to_table(records: Sequence[dict[str, Any]], types: dict[str, pa.DataType | None]) -> pa.Table:
    columns = {name: [record[name] for record in records] for name in types}
    typed = {name: cells if types[name] is None else pa.array(cells, types[name]) for name, cells in columns.items()}
    return next(tables(typed))


def _arrow_type(schema: Any, named: dict[str, pa.DataType | None]) -> pa.DataType | None:
    if isinstance(schema, str):
        return _PRIMITIVES.get(schema, named.get(schema.rpartition(".")[2]))
    if isinstance(schema, list):
        branches = [_arrow_type(branch, named) for branch in schema if branch != "null"]
        return branches[0] if len(branches) == 1 else None
    kind: pa.DataType | None
    if schema.get("logicalType") == "decimal":
        kind = pa.decimal256(schema["precision"], schema.get("scale", 0)) if schema["precision"] <= 76 else None
    elif schema.get("logicalType") in _LOGICAL:
        kind = _LOGICAL[schema["logicalType"]]
    elif schema["type"] == "record":
        fields = {field["name"]: _arrow_type(field["type"], named) for field in schema["fields"]}
        kind = None if None in fields.values() else pa.struct(fields)
    elif schema["type"] in ("array", "map"):
        item = _arrow_type(schema.get("items") or schema["values"], named)
        kind = None if item is None else pa.list_(item) if schema["type"] == "array" else pa.map_(pa.string(), item)
    else:
        kind = _arrow_type(schema["type"], named)
    named[schema.get("name", "").rpartition(".")[2]] = kind
    return kind
