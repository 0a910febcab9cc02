"""Frozen dataclasses as JSON values: in the form that users get, and in the fuller one that a state folder keeps."""

import math
from collections.abc import Mapping
from dataclasses import Field, fields, is_dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

from driftwatch.phrases import Phrase

OPTIONAL = {"optional": True}
"""The metadata of a field that is left out, and not null, where it does not apply."""
TRANSIENT = {"transient": True}
"""The metadata of a private field that is not even stored."""


class Record:
    def to_dict(self) -> dict[str, Any]:
        """As strict JSON values: a number without a value is None, never NaN or infinite."""
        return dict(to_json_value(self))


def to_json_value(value: Any, *, stored: bool = False) -> Any:
    """`value` as nested dicts and lists that `json.dumps` accepts with ``allow_nan=False``.

    Only the `stored` form has the private fields, and both wordings of each `Phrase`.
    """
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Phrase):
        return [str(value), value.redacted] if stored else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [to_json_value(item, stored=stored) for item in value]
    if is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in fields(value) if _is_written(f, value, stored)}
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item, stored=stored) for key, item in value.items()}
    return str(value)


def from_json_value(kind: Any, value: Any) -> Any:
    """The inverse of `to_json_value`, for a value of the type `kind`."""
    if value is None:
        return None
    if kind is str and isinstance(value, list):
        return Phrase(*value)
    if get_origin(kind) in (UnionType, Union):
        return from_json_value(get_args(kind)[0], value)
    if get_origin(kind) in (list, tuple):
        return get_origin(kind)(from_json_value(get_args(kind)[0], item) for item in value)
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(**{f.name: from_json_value(f.type, value[f.name]) for f in fields(kind) if f.name in value})
    return value


def _is_written(field: Field[Any], record: object, stored: bool) -> bool:
    if field.name.startswith("_"):
        return stored and field.metadata != TRANSIENT
    return getattr(record, field.name) is not None or field.metadata != OPTIONAL
