"""What a command settles before its work begins: that its paths make sense, and that a signal can end it."""

import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import FrameType

from driftwatch.errors import DataError, StorageError
from driftwatch.files import local_path

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def check_reference(reference: str) -> str:
    """Refuse a monitor's state. Its copy of the reference cannot stand in, since the monitor may have moved on."""
    path = local_path(reference)
    folder = path.parent if path.name == "state.sqlite" else path
    if os.path.isfile(folder / "state.sqlite"):  # noqa: PTH113 - a Path would raise on a name that is too long
        advice = f"'driftwatch history {folder}' lists its windows"
        if copy := next(folder.glob("*.driftwatch"), None):
            advice += f", and the reference that it started from is {copy}"
        raise DataError(f"{reference} is a monitor's state, not data. {advice}")
    return reference


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[str]) -> None:
    """Refuse now what would fail only after the work, or would take the place of the user's data."""
    for output in filter(None, outputs):
        path = local_path(output)
        try:
            if path.is_dir():
                raise StorageError(f"cannot write {path}: it is a folder. Name a file")
            if any(_is_same_file(path, data) for data in inputs):
                raise StorageError(f"will not write {path}: it is an input of this command. Name another file")
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror or error}") from None


def _is_same_file(path: Path, data: str) -> bool:
    with contextlib.suppress(OSError):
        return path.samefile(local_path(data))
    return False


@contextlib.contextmanager
def exit_on_signals(unless: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Let SIGTERM and SIGINT exit with 0 from wherever the block is; or, if `unless`, do what they did before.

    A monitor looks for a request to stop only between windows. Until it has started, it has nothing to lose.
    """
    if threading.current_thread() is not threading.main_thread():  # Only the main thread may handle signals.
        yield
        return
    previous = {number: signal.getsignal(number) for number in _SIGNALS}

    def handle(number: int, frame: FrameType | None) -> None:
        if not (unless() and callable(handler := previous[signal.Signals(number)])):
            sys.exit(0)
        handler(number, frame)

    for number in _SIGNALS:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in previous.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, handler)
