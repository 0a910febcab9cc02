"""Where long passes report how far they are. Nothing is shown unless a caller has set a reporter."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Reporter = Callable[[str, int], AbstractContextManager[Advance]]
"""Given a description and a number of steps, a block in which finished steps can be reported."""

reporter: ContextVar[Reporter] = ContextVar("reporter", default=lambda *_: nullcontext(lambda done: None))
