"""The feed of a Kafka topic whose messages are JSON objects, Avro records or Arrow streams."""

import functools
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from driftwatch.arrow.sizes import batch_bytes
from driftwatch.errors import DataError
from driftwatch.sources.base import Delivery, Rejection, Selection
from driftwatch.sources.chunks import LARGE_BATCH_BYTES
from driftwatch.sources.ipc import is_arrow, read_ipc
from driftwatch.sources.kafka.avro import FRAME_BYTES, MAGIC, SchemaRegistry
from driftwatch.sources.kafka.partitions import Message, take_earliest
from driftwatch.sources.kafka.settings import REGISTRY, Settings
from driftwatch.sources.kafka.topic import Topic
from driftwatch.sources.limits import check_size
from driftwatch.sources.memory import read_memory
from driftwatch.sources.pacing import paced, retried
from driftwatch.sources.plain import concat_batch
from driftwatch.sources.source import Source
from driftwatch.sources.storage import UnreachableError
from driftwatch.sources.text.jsonl import parse_records

REFRESH_SECONDS = 10.0
"""How often to look for new partitions."""
STALL_SECONDS = 60.0
"""How long messages that are known to exist may fail to come before that is an outage."""
_WAIT_SECONDS = 0.1
_DELIVERY_BYTES = 8 * 2**20


class Kafka(Source):
    """Its offsets are the next offset of each partition, and its settings are librdkafka's."""

    is_all_there = True

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterator[Delivery]:
        self._settings = Settings.parse(self.address, self.monitor, self.settings)
        self._registry = SchemaRegistry(self._settings.given) if f"{REGISTRY}url" in self._settings.given else None
        self._selection, self._follow = selection, wait
        self._prefix = f"kafka:{self._settings.topic}:"
        self._topic = Topic(self._settings, self._by_partition(offsets), wait)
        self.resources.callback(self._topic.close)
        self._uncommitted: dict[int, int] = {}
        for delivery in paced(retried(self._read_until_outage)) if wait else self._read_until_outage():
            self._topic.group.commit({})  # Sends what was acknowledged while an earlier commit was under way.
            self._uncommitted |= self._by_partition(delivery.offsets)
            yield delivery

    def acknowledge(self) -> None:
        self._topic.group.commit(self._uncommitted)
        self._uncommitted = {}

    def _by_partition(self, offsets: Mapping[str, Any]) -> dict[int, int]:
        return {int(key.removeprefix(self._prefix)): at for key, at in offsets.items() if key.startswith(self._prefix)}

    def _by_key(self, offsets: Mapping[int, int]) -> dict[str, int]:
        return {f"{self._prefix}{number}": offset for number, offset in offsets.items()}

    def _read_until_outage(self) -> Iterator[Delivery]:
        topic, partitions = self._topic, self._topic.partitions.values()
        yield Delivery(offsets=self._by_key(topic.refresh()))
        refreshed = heard = time.monotonic()
        for partition in partitions:
            partition.awaited_since = None
        while self._follow or any(partition.buffer or not partition.caught_up for partition in partitions):
            if self._follow and (topic.trouble or time.monotonic() - refreshed > REFRESH_SECONDS):
                yield Delivery(offsets=self._by_key(topic.refresh()), backlog=self._backlog())
                refreshed = time.monotonic()
            buffered = all(partition.buffer or partition.caught_up for partition in partitions)
            busy = buffered and any(partition.buffer for partition in partitions)
            arrived = topic.fetch(0 if busy else _WAIT_SECONDS)
            if messages := take_earliest(partitions, _DELIVERY_BYTES):
                # They have left their buffers, so an outage of the Schema Registry is waited out here.
                deliveries = functools.partial(self._deliveries, messages)
                yield from retried(deliveries) if self._follow else deliveries()
            elif self._follow:
                yield Delivery(backlog=self._backlog())
            if arrived or buffered:
                heard = time.monotonic()
            elif time.monotonic() - heard > STALL_SECONDS:
                reason = topic.trouble or "no reason given"
                raise UnreachableError(f"{self._settings.url} has stopped answering: {reason}")

    def _backlog(self) -> int:
        return sum(partition.backlog for partition in self._topic.partitions.values())

    def _deliveries(self, messages: Sequence[Message]) -> Iterator[Delivery]:
        """One for all the messages, unless they grow large when they are decoded."""
        encodings = [self._encoding(message.value) for message in messages]  # Any outage comes before any delivery.
        batches: list[pa.RecordBatch] = []
        rejected: list[Rejection] = []
        offsets, size, done = dict[int, int](), 0, 0
        for encoding, group in itertools.groupby(zip(encodings, messages, strict=True), lambda pair: pair[0]):
            alike = [message for _, message in group]
            runs = [[message] for message in alike] if encoding == "arrow" else [alike]
            for run in runs:
                decoded = [batch for batch in self._decode(encoding, run, rejected) if batch.num_rows]
                batches += decoded
                offsets |= {message.partition: message.offset + 1 for message in run}
                size, done = size + sum(map(batch_bytes, decoded)), done + len(run)
                if size > LARGE_BATCH_BYTES or done == len(messages):
                    joined = concat_batch(batches) if len(batches) > 1 else next(iter(batches), None)
                    yield Delivery(joined, self._by_key(offsets), tuple(rejected), backlog=self._backlog())
                    batches, rejected, size = [], [], 0

    def _decode(self, encoding: str | int, run: Sequence[Message], rejected: list[Rejection]) -> list[pa.RecordBatch]:
        """The rows of messages of one encoding. Those that cannot be read are added to `rejected`."""
        values = [message.value for message in run if isinstance(message.value, bytes)]
        if encoding == "none":
            rejected += [message.value for message in run if isinstance(message.value, Rejection)]
        elif encoding == "json":
            origin = f"the messages from {self._where(run[0])} on"
            batch, bad = parse_records(list(map(_unframed, values)), origin, self.reading, self._selection)
            rejected += bad
            return [batch]
        elif encoding == "arrow":
            try:
                return self._arrow(values[0])
            except (pa.ArrowException, OSError, EOFError, UnicodeError, DataError) as error:
                rejected.append(Rejection("malformed", 1, f"{self._where(run[0])} cannot be read as Arrow: {error}"))
        elif isinstance(encoding, int) and self._registry:
            table, faults = self._registry.decode(encoding, values)
            for index, fault in faults.items():
                rejected.append(Rejection("malformed", 1, f"{self._where(run[index])} is not sound Avro: {fault}"))
            return list(read_memory(table, self._selection, self.reading))
        else:
            why = f"has a Schema Registry's frame, but holds no JSON object, nor Avro that {REGISTRY}url describes"
            rejected.append(Rejection("malformed", len(run), f"{self._where(run[0])} {why}"))
        return []

    def _arrow(self, value: bytes) -> list[pa.RecordBatch]:
        batches, size = [], 0
        for batch in read_ipc(pa.BufferReader(value), self._selection, self.reading):
            batches.append(batch)
            size += batch_bytes(batch)
            check_size(size, len(value), "it", "Send fewer rows in a message")
        return batches

    def _encoding(self, value: bytes | Rejection | None) -> str | int:
        """The name of a message's encoding, or the id of its Avro schema."""
        if not isinstance(value, bytes):
            return "none"  # A tombstone, which deletes a key, or a note of lost messages
        if not value.startswith(MAGIC):
            return "arrow" if is_arrow(value) else "json"
        if self._registry and (schema := self._registry.avro_id(value)) is not None:
            return schema
        return "unknown" if _unframed(value).startswith(MAGIC) else "json"

    def _where(self, message: Message) -> str:
        return f"{self._settings.url} partition {message.partition} offset {message.offset}"


def _unframed(value: bytes) -> bytes:
    is_framed_json = value.startswith(MAGIC) and value[FRAME_BYTES:].lstrip().startswith(b"{")
    return value[FRAME_BYTES:] if is_framed_json else value
