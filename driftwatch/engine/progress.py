"""Where long passes report how far they are. Nothing is shown unless a caller has set a reporter."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar

Advance = Callable[[int], None]
Reporter = Callable[[str, int], AbstractContextManager[Advance]]
"""Given a description and a number of steps, a block in which finished steps can be reported."""


@contextlib.contextmanager
def _silent(description: str, steps: int) -> Iterator[Advance]:
    yield lambda done: None


reporter: ContextVar[Reporter] = ContextVar("reporter", default=_silent)
