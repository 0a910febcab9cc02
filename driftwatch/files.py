"""Local files: where a user's name for one leads, and writing one so that no reader sees half of it."""

import contextlib
import hashlib
import importlib.resources
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from driftwatch.errors import StorageError


def local_path(name: str | Path) -> Path:
    """`name` with a leading ~ expanded. `Path.expanduser` would raise for a file called ``~old.csv``."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    path = local_path(path)
    draft = path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def source_digest(package: str) -> str:
    """A hash of a package's Python files, which does not depend on where they lie or how their lines end."""
    digest, entries = hashlib.sha256(), [importlib.resources.files(package)]
    for entry in entries:
        if entry.name.endswith(".py"):
            digest.update(f"{entry.name}\0{entry.read_text('utf-8')}\0".encode())
        elif entry.is_dir() and entry.name != "__pycache__":
            entries += sorted(entry.iterdir(), key=lambda child: child.name)
    return digest.hexdigest()
