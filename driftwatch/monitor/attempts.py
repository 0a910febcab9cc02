"""Which input a monitor was reading when it died, so that one which kills it is not tried for ever."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from driftwatch.errors import DriftwatchError

_FILE = "reading.json"
MOST_DEATHS = 3
_MOST_SUSPECTS = 100


class Attempts:
    """They are noted in a plain file of the state `folder`, which outlives the process and costs no commit."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / _FILE
        self._current: str | None = None
        self._deaths: dict[str, int] = {}
        if self._path:
            with contextlib.suppress(OSError, ValueError):
                self._current, self._deaths = json.loads(self._path.read_text())
        if self._current:
            deaths = [*self._deaths.items(), (self._current, self._deaths.get(self._current, 0) + 1)]
            self._deaths = dict(deaths[-_MOST_SUSPECTS:])
            self.rest()

    def may_read(self, name: str) -> bool:
        """Unless it has died too often over this input, note that the monitor is reading it."""
        if self._deaths.get(name, 0) >= MOST_DEATHS:
            return False
        self._note(name)
        return True

    def rest(self) -> None:
        """Note that no input is to blame for whatever happens next."""
        if self._current:
            self._note(None)

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        """No input is to blame if the block ends well, is interrupted, or says what to put right."""
        is_bug = False
        try:
            yield
        except Exception as error:
            is_bug = not isinstance(error, DriftwatchError)
            raise
        finally:
            if not is_bug:
                self.rest()

    def _note(self, name: str | None) -> None:
        self._current = name
        if self._path:
            with contextlib.suppress(OSError):  # The next commit tells what is wrong with the folder.
                self._path.touch(0o600)
                self._path.write_text(json.dumps([name, self._deaths]))
