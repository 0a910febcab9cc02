"""Where some rows lie in a stream, and in the calendar."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Context:
    """What the local calendar says of a window of time. A field that the window is too long to have is None."""

    hour: int | None = None
    weekday: int | None = None
    """Monday is 0."""
    day: int | None = None
    """Of the month, with 0 for the last."""
    special: bool = False
    """Whether it lies on a holiday, or on one of the user's special days."""


@dataclass(frozen=True)
class Span:
    """From `start` up to `end`: microseconds since the epoch if there is a `context`, and otherwise row offsets."""

    start: int = 0
    end: int = 0
    label: str = ""
    """What a user calls these rows, such as the start of their window."""
    context: Context | None = None
    partial: bool = False
    """Whether its row count means nothing, as when the start or the end of finite data cuts it short."""

    @classmethod
    def of_rows(cls, start: int, end: int) -> "Span":
        return cls(start, end, f"row {start:,}")

    @property
    def is_special(self) -> bool:
        return bool(self.context and self.context.special)

    def __add__(self, other: "Span") -> "Span":
        """The span that covers both. Several windows have no context in common."""
        if not (self.label and other.label) or (self.start, self.end) == (other.start, other.end):
            return self if self.label else other
        first = min(self, other, key=lambda span: span.start)
        return Span(first.start, max(self.end, other.end), first.label, self.context and Context())
