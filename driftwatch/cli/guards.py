"""What a command settles before its work begins: that its paths make sense."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from driftwatch.errors import DataError, StorageError
from driftwatch.files import local_path, shell_path


def check_reference(reference: str) -> str:
    """Refuse a monitor's state. Its copy of the reference cannot stand in, since the monitor may have moved on."""
    path = local_path(reference)
    folder = path.parent if path.name == "state.sqlite" else path
    if os.path.isfile(folder / "state.sqlite"):  # noqa: PTH113 - a Path would raise on a name that is too long
        advice = f"To list its windows, run: driftwatch history {shell_path(folder)}"
        if copy := next(folder.glob("*.driftwatch"), None):
            advice += f"\n  The reference that it started from is {shell_path(copy)}"
        raise DataError(f"{reference} is a monitor's state, not data. {advice}")
    return reference


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[str]) -> None:
    """Refuse now what would fail only after the work, or would take the place of the user's data."""
    for output in filter(None, outputs):
        path = local_path(output)
        try:
            if path.exists() and not path.is_file():
                kind = "folder" if path.is_dir() else "device or a pipe"
                raise StorageError(f"cannot write {path}: it is a {kind}. Name a file")
            if any(_is_same_file(path, data) for data in inputs):
                raise StorageError(f"will not write {path}: it is an input of this command. Name another file")
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror or error}") from None


def _is_same_file(path: Path, data: str) -> bool:
    with contextlib.suppress(OSError):
        return path.samefile(local_path(data))
    return False
