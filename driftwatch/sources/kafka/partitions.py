"""Buffers for a topic's partitions, and merging them by message time.

A broker hands out up to a megabyte of one partition before any of the next. While catching up that can be hours of
event time, after which the other partitions' rows would all be late.
"""

import heapq
import itertools
import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from driftwatch.sources.base import Rejection

STRAGGLER_SECONDS = 10.0
"""How long the others wait for a partition that has more messages but does not deliver them."""
_OVERHEAD_BYTES = 200
_CLOCK_SKEW_SECONDS = 60
_LONGEST_SPIKE = 16


class Message(NamedTuple):
    """Messages are merged in the order of these tuples, which depends on the topic's content alone."""

    time: int
    offset: int
    partition: int
    value: bytes | Rejection | None
    """A rejection stands for the messages up to `offset` that can no longer be read."""

    @property
    def size(self) -> int:
        return _OVERHEAD_BYTES + (len(self.value) if isinstance(self.value, bytes) else 0)


@dataclass
class Partition:
    number: int
    next_offset: int
    """Of the first message that is not yet in the buffer."""
    end_offset: int
    """The end of the partition when it was last seen."""
    caught_up: bool
    """Whether the broker has nothing more for now."""
    fetching: bool = False
    buffer: deque[Message] = field(default_factory=deque)
    size: int = 0
    awaited_since: float | None = None
    latest_time: int = 0

    def add(self, message: Message) -> None:
        """Messages that are dated ahead of those behind them are backdated, or they would hold the partition back."""
        if message.time < self.latest_time:
            self._backdate(message.time)
        elif message.time > (time.time() + _CLOCK_SKEW_SECONDS) * 1000:
            message = message._replace(time=self.latest_time)
        self.latest_time = message.time
        self.buffer.append(message)
        self.size += message.size
        self.next_offset = message.offset + 1
        self.awaited_since = None

    @property
    def backlog(self) -> int:
        return len(self.buffer) + (0 if self.caught_up else max(self.end_offset - self.next_offset, 0))

    def holds_up_others(self) -> bool:
        """Whether its next message, which has not arrived, could be the earliest of all."""
        if self.buffer or self.caught_up:
            return False
        if self.awaited_since is None:
            self.awaited_since = time.monotonic()
        return time.monotonic() - self.awaited_since < STRAGGLER_SECONDS

    def _backdate(self, to: int) -> None:
        """If many of the last messages are later than `to`, it is rather that time which is wrong."""
        recent = itertools.islice(reversed(self.buffer), _LONGEST_SPIKE + 1)
        spike = list(itertools.takewhile(lambda message: message.time > to, recent))
        if len(spike) <= _LONGEST_SPIKE:
            for index, message in enumerate(spike, 1):
                self.buffer[-index] = message._replace(time=to)


def take_earliest(partitions: Collection[Partition], max_bytes: int) -> list[Message]:
    """Remove messages from the buffers in order of time, for as long as that order is certain."""
    if any([partition.holds_up_others() for partition in partitions]):  # noqa: C419 - starts the clock of each
        return []
    by_number = {partition.number: partition for partition in partitions}
    heads = [partition.buffer[0] for partition in partitions if partition.buffer]
    heapq.heapify(heads)
    taken = []
    while heads and max_bytes > 0:
        partition = by_number[heads[0].partition]
        message = partition.buffer.popleft()
        taken.append(message)
        size = message.size
        partition.size -= size
        max_bytes -= size
        if partition.buffer:
            heapq.heapreplace(heads, partition.buffer[0])
        elif partition.caught_up:
            heapq.heappop(heads)
        else:
            break
    return taken
