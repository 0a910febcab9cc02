"""The reference file: a zip of JSON, NumPy arrays and Arrow tables, with a format version and no pickle."""

import dataclasses
import io
import json
import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from driftwatch.detect.upgrade import current_content, current_fields
from driftwatch.encode.blanks import Blanks
from driftwatch.encode.categorical import CategoricalEncoder
from driftwatch.encode.content import TextEncoder, VectorEncoder
from driftwatch.encode.encoder import PresenceEncoder
from driftwatch.encode.keys import RowKeys
from driftwatch.encode.layout import Counts, Layout
from driftwatch.encode.lists import NumberListEncoder, TagsEncoder
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.outcomes import Outcomes
from driftwatch.encode.records import RecordsEncoder
from driftwatch.encode.sample import Sample
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Context, Span
from driftwatch.encode.summary import Summary
from driftwatch.errors import StorageError
from driftwatch.files import local_path, replacing
from driftwatch.phrases import Phrase

FORMAT_VERSION = 3
MOST_UNPACKED_BYTES = 2 * 2**30
_MOST_MANIFEST_BYTES = 64 * 2**20
_MANIFEST = "driftwatch.json"
_ZIP_HEADER_BYTES = 30
_MOST_EMPTY_ROWS = 2**24
_COMPRESSION_FIELD = {"record batch": (2, 3), "dictionary": (2, 1, 3)}
"""Where Arrow's Message.fbs says that a body is compressed: header, (data,) compression. PyArrow does not tell."""

# The stored names of these classes, and the names of their fields, are part of the format.
_RECORDS: dict[str, type] = {
    "blanks": Blanks,
    "categorical": CategoricalEncoder,
    "context": Context,
    "counts": Counts,
    "layout": Layout,
    "number_list": NumberListEncoder,
    "numeric": NumericEncoder,
    "outcomes": Outcomes,
    "phrase": Phrase,
    "presence": PresenceEncoder,
    "records": RecordsEncoder,
    "row keys": RowKeys,
    "sketch": Sketch,
    "span": Span,
    "summary": Summary,
    "tags": TagsEncoder,
    "text": TextEncoder,
    "vector": VectorEncoder,
}


def is_archive(data: object) -> bool:
    """Whether `data` names a reference file, whatever its extension. The manifest is always its first member."""
    if not isinstance(data, str | Path):
        return False
    try:
        if not local_path(data).is_file():
            return False
        with local_path(data).open("rb") as file:
            head = file.read(_ZIP_HEADER_BYTES + len(_MANIFEST))
    except (OSError, ValueError):
        return False
    return head.startswith(b"PK") and head.endswith(_MANIFEST.encode())


def table_to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def table_from_bytes(data: bytes) -> pa.Table:
    table = pa.ipc.open_stream(data).read_all()
    table.validate(full=True)  # Compiled code trusts the offsets in these buffers.
    return table


def write_archive(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path, private=True) as file:
        if (unpacked := _write(file, content)) > MOST_UNPACKED_BYTES:
            raise StorageError(_too_large(path, unpacked) + ". Leave out its widest columns with --ignore")


def to_bytes(content: Mapping[str, Any]) -> bytes:
    """The same format, for the records of a state folder."""
    _write(buffer := io.BytesIO(), content, zipfile.ZIP_STORED)
    return buffer.getvalue()


def from_bytes(data: bytes) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return dict(_unpack(json.loads(_read(archive, _MANIFEST))["content"], archive, set()))
    except zipfile.BadZipFile as error:
        raise ValueError(str(error)) from None


def _write(file: BinaryIO, content: Mapping[str, Any], compression: int = zipfile.ZIP_DEFLATED) -> int:
    """Returns the unpacked size."""
    members: list[Any] = []
    manifest = json.dumps({"version": FORMAT_VERSION, "content": _pack(content, members)})
    with zipfile.ZipFile(file, "w") as archive:

        def add(name: str, data: bytes) -> None:
            # The default date of a ZipInfo is fixed, so the same reference gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, compression, compresslevel=1)

        add(_MANIFEST, manifest.encode())
        for number, member in enumerate(members, 1):
            add(str(number), _array_to_bytes(member) if isinstance(member, np.ndarray) else table_to_bytes(member))
        return sum(info.file_size for info in archive.infolist())


def _pack(value: Any, members: list[Any]) -> Any:
    """`value` for JSON. Its arrays and tables go to `members`."""
    if isinstance(value, Sample):  # Its keys and origins matter only while it is being drawn.
        value = value.drawn.rows
    if isinstance(value, np.ndarray | pa.Table):
        members.append(value)
        return {"array" if isinstance(value, np.ndarray) else "table": str(len(members))}
    if dataclasses.is_dataclass(value):
        name = next(name for name, kind in _RECORDS.items() if kind is type(value))
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Outcomes) and value.classes is not None:  # Labels cannot be the keys of JSON.
            fields["classes"] = list(value.classes.items())
        return {name: {field: _pack(item, members) for field, item in fields.items()}}
    if isinstance(value, Phrase):
        return {"phrase": {"text": value, "redacted": value.redacted}}
    if isinstance(value, Mapping):
        return {"mapping": {key: _pack(item, members) for key, item in value.items()}}
    return [_pack(item, members) for item in value] if isinstance(value, list | tuple) else value


def read_archive(path: Path) -> dict[str, Any]:
    path = local_path(path)
    if path.is_file() and not is_archive(path):
        raise StorageError(f"{path} is not a driftwatch reference file. Make one with 'driftwatch fit'")
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(info.file_size for info in archive.infolist())
            if unpacked > MOST_UNPACKED_BYTES or archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES:
                raise StorageError(_too_large(path, unpacked))
            manifest = json.loads(_read(archive, _MANIFEST))
            if manifest["version"] > FORMAT_VERSION:
                raise StorageError(
                    f"{path} has format version {manifest['version']}, and this driftwatch reads up to version "
                    f"{FORMAT_VERSION}. Upgrade driftwatch, or fit the reference again"
                )
            content = dict(_unpack(manifest["content"], archive, set()))
            return content if manifest["version"] == FORMAT_VERSION else current_content(content)
    except OSError as error:
        raise StorageError(f"cannot read the reference file {path}: {error.strerror or error}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        pa.ArrowException,
        struct.error,
        tokenize.TokenError,
        ArithmeticError,
        AttributeError,
        EOFError,
        SyntaxError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise StorageError(f"{path} is a damaged reference file: {error}") from None


def _unpack(value: Any, archive: zipfile.ZipFile, used: set[str]) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(item, archive, used) for item in value)
    if not isinstance(value, dict):
        return value
    [(kind, body)] = value.items()
    if kind in ("array", "table"):
        if body in used:  # Otherwise a small file could unpack without limit.
            raise ValueError(f"member {body} is used twice")
        used.add(body)
        return (_array_from_bytes if kind == "array" else _plain_table_from_bytes)(_read(archive, body))
    fields = {key: _unpack(item, archive, used) for key, item in body.items()}
    if kind in ("mapping", "totals"):
        return fields
    fields = current_fields(kind, fields)
    if kind == "summary":
        fields["reservoir"] = Sample.of(fields["reservoir"], fields["rows"])
    if kind == "outcomes" and fields["classes"] is not None:
        fields["classes"] = dict(fields["classes"])
    return _RECORDS[kind](**fields)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member, no further than its declared size, which has been checked."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Python unpacks others without bound.
        raise ValueError(f"member {name} is compressed in another way than driftwatch's")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def _plain_table_from_bytes(data: bytes) -> pa.Table:
    """Arrow's own compression, and rows that take no bytes, would both get round the limit on the unpacked size."""
    for message in pa.ipc.MessageReader.open_stream(pa.py_buffer(data)):
        if message.type in _COMPRESSION_FIELD and _has_field(bytes(message.metadata), _COMPRESSION_FIELD[message.type]):
            raise ValueError("a table in it is compressed twice")
    table = table_from_bytes(data)
    if table.num_rows > max(8 * len(data), _MOST_EMPTY_ROWS):
        raise ValueError(f"a table of {len(data):,} bytes claims {table.num_rows:,} rows")
    return table


def _has_field(flatbuffer: bytes, route: tuple[int, ...]) -> bool:
    """Whether a FlatBuffer has the table that a `route` of field numbers leads to."""
    [table] = struct.unpack_from("<I", flatbuffer)
    for field in route:
        fields = table - struct.unpack_from("<i", flatbuffer, table)[0]
        [size] = struct.unpack_from("<H", flatbuffer, fields)
        offset = struct.unpack_from("<H", flatbuffer, fields + 4 + 2 * field)[0] if 4 + 2 * field < size else 0
        if not offset:
            return False
        table += offset + struct.unpack_from("<I", flatbuffer, table + offset)[0]
    return True


def _array_to_bytes(array: Any) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def _array_from_bytes(data: bytes) -> Any:
    """Unlike `numpy.load`, this never allocates what a header merely claims."""
    buffer = io.BytesIO(data)
    np.lib.format.read_magic(buffer)
    shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
    return np.frombuffer(data, dtype, math.prod(shape), buffer.tell()).reshape(shape)


def _too_large(path: Path, unpacked: int) -> str:
    limit = "the limit for a reference file (2 GiB, of which JSON 64 MiB)"
    return f"{path} unpacks to {unpacked / 2**20:,.0f} MiB, past {limit}"
