"""The offsets of a consumer group, which tools that watch lag can see."""

import contextlib
import logging
from collections.abc import Mapping
from typing import Any

from driftwatch.sources.kafka.settings import Settings

log = logging.getLogger("driftwatch")


class Group:
    """It has a client of its own, since librdkafka starts no partition while a commit is outstanding.

    A monitor resumes from its own state, so a commit that fails is only worth a warning.
    """

    def __init__(self, kafka: Any, settings: Settings) -> None:
        self._kafka, self._settings = kafka, settings
        self._client = kafka.Consumer({**settings.consumer_config(), "on_commit": self._answered})
        self._unsent: dict[int, int] = {}
        self._is_waiting = self._has_warned = False

    def committed(self, partition: int, seconds: float) -> int | None:
        (found,) = self._client.committed([self._kafka.TopicPartition(self._settings.topic, partition)], seconds)
        if found.error:
            raise self._kafka.KafkaException(found.error)
        return int(found.offset) if found.offset >= 0 else None

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Send `offsets` once the last commit is answered, so that none pile up. This never waits."""
        self._unsent.update(offsets)
        with contextlib.suppress(self._kafka.KafkaException):
            self._client.consume(100, 0)  # Delivers the answer.
            if self._unsent and not self._is_waiting:
                at = [self._kafka.TopicPartition(self._settings.topic, *item) for item in self._unsent.items()]
                self._client.commit(offsets=at, asynchronous=True)
                self._unsent, self._is_waiting = {}, True

    def close(self) -> None:
        self._is_waiting = False
        self.commit({})
        self._client.close()

    def _answered(self, error: Any, partitions: list[Any]) -> None:
        self._is_waiting = False
        if error and not self._has_warned:
            self._has_warned, reason = True, self._settings.redact(error.str())
            log.warning("The group %s shows no lag, since it takes no offsets: %s", self._settings.group, reason)
