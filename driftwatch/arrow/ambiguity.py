"""Text that can be read in two ways, such as 01/02/2024 or 1.234."""

from typing import Literal

from driftwatch.arrays import Flags
from driftwatch.errors import DataError

STRAY_SHARE = 0.01
"""Up to this share of a column may break its format (1,5 among 1.5) and count as invalid, not as ambiguous."""


class AmbiguityError(DataError):
    """The message shows the first of the ambiguous `rows`. The reader adds its line number."""

    def __init__(self, message: str, rows: Flags, reason: Literal["malformed", "bad_time"] = "malformed") -> None:
        super().__init__(message)
        self.rows = rows
        self.reason = reason


def shown(text: str | bytes) -> str:
    """The start of a value or line, quoted, with control characters escaped."""
    start = text[:80].decode(errors="replace") if isinstance(text, bytes) else text[:80]
    return repr(start.rstrip("\n")) + ("..." if len(text) > 80 else "")
