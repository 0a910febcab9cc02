"""The OpenAPI description of a table of operations, with the schemas that pydantic derives from their types."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter
from starlette.requests import Request


class Operation(NamedTuple):
    """`body` is the model of a JSON body, or the media types of a table."""

    method: str
    path: str
    summary: str
    handler: Callable[[Request], Any]
    answer: Any
    query: type[BaseModel] | None = None
    body: type[BaseModel] | tuple[str, ...] | None = None


@dataclass(frozen=True)
class Error:
    """Why a request was refused."""

    error: str


def describe(prefix: str, operations: Sequence[Operation]) -> dict[str, Any]:
    kinds = [Error, *(o.answer for o in operations), *(o.body for o in operations if isinstance(o.body, type))]
    schemas, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in dict.fromkeys(kinds)],
        ref_template="#/components/schemas/{model}",
    )

    def content(kind: Any) -> dict[str, Any]:
        return {"application/json": {"schema": schemas[kind, "validation"]}}

    paths = {}
    for operation in operations:
        entry: dict[str, Any] = {
            "summary": operation.summary,
            "parameters": _parameters(operation),
            "responses": {
                "200": {"description": "Done", "content": content(operation.answer)},
                "default": {"description": "Refused. 429 and 503 are worth a retry", "content": content(Error)},
            },
        }
        if isinstance(operation.body, tuple):
            entry["requestBody"] = {"required": True, "content": {media_type: {} for media_type in operation.body}}
        elif operation.body:
            entry["requestBody"] = {"content": content(operation.body)}
        paths[prefix + operation.path] = {operation.method.lower(): entry}
    return {
        "openapi": "3.1.0",
        "info": {"title": "driftwatch", "version": prefix.rpartition("/v")[2]},
        "paths": paths,
        "security": [{"token": []}, {}],
        "components": {
            "schemas": {name: _public(schema) for name, schema in definitions["$defs"].items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "integer" if name == "index" else "string"}}
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    if operation.query:
        fields = operation.query.model_json_schema()["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    if isinstance(operation.body, tuple):
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}})
    return parameters


def _public(schema: dict[str, Any]) -> dict[str, Any]:
    """Fields that start with an underscore are stored, but never sent."""
    return schema | {"properties": {k: v for k, v in schema.get("properties", {}).items() if not k.startswith("_")}}
