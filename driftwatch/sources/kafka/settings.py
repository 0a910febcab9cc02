"""The address of a topic and the settings of its consumer."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from driftwatch.errors import OptionError

ENVIRONMENT_PREFIX = "DRIFTWATCH_KAFKA_"
REGISTRY = "schema.registry."
"""The prefix of the settings that are a Schema Registry's, and not librdkafka's."""

_DEFAULTS = {"client.id": "driftwatch", "log_level": 0, "fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 20}
_REQUIRED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # Any other value skips expired messages without a word.
    "allow.auto.create.topics": False,
}
_PUBLIC = {"group.id", "client.id", "bootstrap.servers", "auto.offset.reset"}


@dataclass(frozen=True)
class Settings:
    servers: str
    topic: str
    group: str
    given: Mapping[str, str] = field(repr=False)
    """The user's own settings, which may be secret."""

    @classmethod
    def parse(cls, url: str, name: str, given: Mapping[str, str]) -> "Settings":
        """`given` wins over the environment, where DRIFTWATCH_KAFKA_SASL_PASSWORD stands for ``sasl.password``."""
        match = re.fullmatch(r"kafka://([^/@?\s]+)/([A-Za-z0-9._-]+)/?", url)
        if not match:  # The URL is not shown, in case it holds a password.
            raise OptionError(
                f"a Kafka source is kafka://HOST:PORT/TOPIC; other settings go in {ENVIRONMENT_PREFIX}* variables"
            )
        environment = {
            key.removeprefix(ENVIRONMENT_PREFIX).lower().replace("_", ".").replace("log.level", "log_level"): value
            for key, value in os.environ.items()
            if key.startswith(ENVIRONMENT_PREFIX)
        }
        merged = {**environment, **given}
        if merged.get("auto.offset.reset", "earliest") not in ("earliest", "latest"):
            raise OptionError("the Kafka setting auto.offset.reset must be 'earliest' or 'latest'")
        return cls(match[1], match[2], merged.get("group.id", f"driftwatch-{name}"), merged)

    @property
    def url(self) -> str:
        return f"kafka://{self.servers}/{self.topic}"

    def consumer_config(self) -> dict[str, Any]:
        own = {key: value for key, value in self.given.items() if not key.startswith(REGISTRY)}
        return {**_DEFAULTS, "bootstrap.servers": self.servers, **own, "group.id": self.group, **_REQUIRED}

    def redact(self, message: object) -> str:
        """A message of librdkafka's without the values of the user's settings, which it likes to quote."""
        text = str(message)
        secrets = {str(value) for key, value in self.given.items() if key not in _PUBLIC and value}
        for secret in sorted(secrets, key=len, reverse=True):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", text)
        return text
