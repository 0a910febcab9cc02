"""Messages in Avro, each of which starts with a zero byte and the id of its schema in a Schema Registry."""

import base64
import http.client
import io
import json
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from driftwatch.errors import DataError, OptionError
from driftwatch.sources.addresses import parse_url
from driftwatch.sources.extras import require
from driftwatch.sources.formats.avro import arrow_type, column_types, to_table
from driftwatch.sources.kafka.settings import REGISTRY
from driftwatch.sources.storage import UnreachableError

MAGIC, FRAME_BYTES = b"\0", 5
"""A Schema Registry's serializers put this byte and the id of a schema before each message."""
_TIMEOUT_SECONDS = 10


class SchemaRegistry:
    """It is asked once for each schema."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        url = parse_url(settings.get(f"{REGISTRY}url"))
        if url is None or url.scheme not in ("http", "https"):
            raise OptionError(f"the Kafka setting {REGISTRY}url must start with http:// or https://")
        self._fastavro = require("fastavro", "avro", "a Schema Registry")
        self._url = url.shown.rstrip("/")
        login_in_url = url.user and f"{url.user}:{url.password or ''}"
        self._login = settings.get(f"{REGISTRY}basic.auth.user.info") or login_in_url
        self._schemas: dict[int, Any] = {}

    def avro_id(self, message: bytes) -> int | None:
        """The id of the message's schema, if the registry has that as Avro. It may raise an `UnreachableError`."""
        if len(message) < FRAME_BYTES or not message.startswith(MAGIC):
            return None
        if (number := int.from_bytes(message[1:FRAME_BYTES])) not in self._schemas:
            self._schemas[number] = self._fetch(number)
        return None if self._schemas[number] is None else number

    def decode(self, number: int, messages: Sequence[bytes]) -> tuple[pa.Table, dict[int, str]]:
        """The rows of messages of one schema, and what is wrong with each of the others, by its index."""
        schema, types = self._schemas[number]
        records, faults = [], {}
        for index, message in enumerate(messages):
            stream = io.BytesIO(message[FRAME_BYTES:])
            try:
                record = self._fastavro.schemaless_reader(stream, schema)
            except Exception as error:  # Damage shows as whatever the decoder trips over.
                faults[index] = str(error) or "it is cut short"
            else:
                if stream.read(1):
                    faults[index] = "it is longer than its record"
                else:
                    records.append(record)
        return to_table(records, types), faults

    def _fetch(self, number: int) -> Any:
        described = self._get(f"schemas/ids/{number}")
        if not described or described.get("schemaType", "AVRO") != "AVRO":
            return None
        try:
            parsed, types = dict[str, Any](), dict[str, Any]()
            *others, schema = self._with_references(described, set())
            for other in others:
                arrow_type(other, types)
                self._fastavro.parse_schema(other, parsed)
            columns = column_types(schema, types)
            return self._fastavro.parse_schema(schema, parsed), columns
        except UnreachableError:
            raise
        except Exception as error:
            raise DataError(f"the schema {number} of {self._url} cannot be used: {error}") from None

    def _with_references(self, described: Mapping[str, Any], seen: set[str]) -> Iterator[Any]:
        """A schema, after those that it refers to."""
        for other in described.get("references", ()):
            if other["name"] not in seen:
                seen.add(other["name"])
                subject = quote(other["subject"], safe="")
                yield from self._with_references(self._get(f"subjects/{subject}/versions/{other['version']}"), seen)
        yield json.loads(described["schema"])

    def _get(self, path: str) -> Any:
        """The registry's answer, or None if it says that it has no such thing."""
        request = urllib.request.Request(f"{self._url}/{path}")
        if self._login:
            request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(self._login.encode()).decode()}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return json.load(response)
        except (OSError, ValueError, http.client.HTTPException) as error:
            # A plain 404 comes from a wrong URL, which must not make every message malformed.
            if isinstance(error, urllib.error.HTTPError) and error.code == 404 and b"4040" in error.read(4096):
                return None
            raise UnreachableError(f"the Schema Registry at {self._url} cannot be read: {error}") from None
