"""JSON objects to columns in plain Python, for the lines that Arrow refuses: bad ones, NaN, keys of varying type."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from driftwatch.arrow.buffers import from_numpy, from_strings
from driftwatch.sources.text.rows import check_column_count

_DECODER = json.JSONDecoder(strict=False)


def load_object(line: bytes) -> dict[str, Any]:
    """The object on a line, or a `ValueError` that says in a few words why there is none."""
    try:
        value = _DECODER.decode(line.decode().strip().removeprefix("\x1e").removesuffix(","))
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").lower()
        raise ValueError(f"it is not JSON ({problem} at character {error.pos + 1})") from None
    except ValueError:
        raise ValueError("it is not JSON in UTF-8") from None
    if b"\0" in line:
        raise ValueError("it has bytes that are not text")
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def to_columns(objects: list[dict[str, Any]], where: str) -> tuple[dict[str, pa.Array], set[str]]:
    """A column for each field, nested ones as ``parent.child``, and the names of those whose values differ in type."""
    fields: dict[str, list[Any]] = {}
    for row, record in enumerate(objects):
        for name, value in _leaves(record, ""):
            if name not in fields:
                check_column_count(len(fields) + 1, where)
                fields[name] = [None] * len(objects)
            fields[name][row] = value
    columns, mixed = {}, set()
    for field, values in fields.items():
        name = field.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.
        if (column := _uniform(values)) is None:
            column = as_strings(values)
            mixed.add(name)
        columns[name] = column
    return columns, mixed


def as_strings(values: Iterable[Any]) -> pa.Array:
    """Strings as they are, and other values as JSON."""
    return from_strings(
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for value in values
    )


def _leaves(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _uniform(values: list[Any]) -> pa.Array | None:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds == {str}:
        return from_strings(values)
    valid = np.array([value is not None for value in values])
    for allowed, dtype in (({bool}, bool), ({int}, np.int64), ({int, float}, np.float64)):
        if kinds <= allowed:
            try:
                return from_numpy(np.array([0 if value is None else value for value in values], dtype), valid)
            except OverflowError:
                continue
    if kinds == {list}:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):
            return None
    return None
