"""The feed of a Kafka topic whose messages are JSON objects, Avro records or Arrow streams."""

import functools
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.sources.base import Delivery, Rejection, Selection
from driftwatch.sources.ipc import is_arrow, read_ipc
from driftwatch.sources.kafka.avro import FRAME_BYTES, MAGIC, SchemaRegistry
from driftwatch.sources.kafka.partitions import Message, take_earliest
from driftwatch.sources.kafka.settings import REGISTRY, Settings
from driftwatch.sources.kafka.topic import Topic
from driftwatch.sources.memory import read_memory
from driftwatch.sources.pacing import Backoff, paced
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

    schemes = ("kafka",)
    settings_key = "kafka"

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterator[Delivery]:
        self._settings = Settings.parse(self.address, self.monitor, self.settings)
        self._registry = SchemaRegistry(self._settings.given) if f"{REGISTRY}url" in self._settings.given else None
        self._selection, self._follow = selection, wait
        self._prefix = f"kafka:{self._settings.topic}:"
        self._topic = Topic(self._settings, self._by_partition(offsets), wait)
        self.resources.callback(self._topic.close)
        self._uncommitted: dict[int, int] = {}
        stream = self._retrying(self._read_until_outage)
        for delivery in paced(stream) if wait else stream:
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

    def _retrying(self, read: Callable[[], Iterable[Delivery]]) -> Generator[Delivery, None, None]:
        backoff = Backoff()
        while True:
            try:
                for delivery in read():
                    backoff.reset()
                    yield delivery
                return
            except UnreachableError as error:
                if not self._follow:
                    raise
                yield from backoff.wait(str(error))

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
                yield from self._retrying(functools.partial(map, self._delivery, [messages]))
            elif self._follow:
                yield Delivery(backlog=self._backlog())
            if arrived or buffered:
                heard = time.monotonic()
            elif time.monotonic() - heard > STALL_SECONDS:
                reason = topic.trouble or "no reason given"
                raise UnreachableError(f"{self._settings.url} has stopped answering: {reason}")

    def _backlog(self) -> int:
        return sum(partition.backlog for partition in self._topic.partitions.values())

    def _delivery(self, messages: Sequence[Message]) -> Delivery:
        batches: list[pa.RecordBatch] = []
        rejected = [message.value for message in messages if isinstance(message.value, Rejection)]
        # A message without a value is a tombstone, which deletes a key and holds no row.
        filled = [(message, message.value) for message in messages if isinstance(message.value, bytes)]
        for encoding, grouped in itertools.groupby(filled, lambda pair: self._encoding(pair[1])):
            run, values = zip(*grouped, strict=True)
            if encoding == "json":
                origin = f"the messages from {self._where(run[0])} on"
                batch, bad = parse_records(list(map(_unframed, values)), origin, self.reading, self._selection)
                batches.append(batch)
                rejected += bad
            elif encoding == "arrow":
                for message, value in zip(run, values, strict=True):
                    try:
                        batches += list(read_ipc(pa.BufferReader(value), self._selection, self.reading))
                    except (pa.ArrowException, OSError, UnicodeError, DataError) as error:
                        rejected.append(Rejection("malformed", 1, f"{self._where(message)} is not Arrow: {error}"))
            elif isinstance(encoding, int) and self._registry:
                table, faults = self._registry.decode(encoding, values)
                batches += read_memory(table, self._selection, self.reading)
                for index, fault in faults.items():
                    rejected.append(Rejection("malformed", 1, f"{self._where(run[index])} is not sound Avro: {fault}"))
            else:
                why = f"has a Schema Registry's frame, but holds no JSON object, nor Avro that {REGISTRY}url describes"
                rejected.append(Rejection("malformed", len(run), f"{self._where(run[0])} {why}"))
        batches = [batch for batch in batches if batch.num_rows]
        joined = concat_batch(batches) if len(batches) > 1 else next(iter(batches), None)
        offsets = self._by_key({message.partition: message.offset + 1 for message in messages})
        return Delivery(joined, offsets, tuple(rejected), backlog=self._backlog())

    def _encoding(self, value: bytes) -> str | int:
        """The name of a message's encoding, or the id of its Avro schema."""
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
