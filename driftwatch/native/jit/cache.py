"""The cache of machine code, in place of Numba's own.

Numba's is keyed on an entry point's own file, so after a change to a helper that it inlines, or an upgrade, it serves
stale code. It also runs whatever a damaged file holds. Here a file is named after all that went into it, and starts
with its checksum. Where the source lies plays no part, so that copies of it can share a folder.
"""

import contextlib
import hashlib
import pickle
import sys
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from driftwatch.errors import StorageError
from driftwatch.files import replacing, source_digest

_BUILD = (source_digest("driftwatch.native"), numba.__version__, sys.implementation.cache_tag)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Cache(NullCache):  # type: ignore[misc]
    """One routine's machine code. It is read from the first folder that has it, and written to the first that can."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # All that machine code needs of `context.refresh`, at a fifth of the time.
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(content).digest():
                    return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        content = serialize.dumps(compiled._reduce())
        for path in self._paths(signature, compiled.codegen):
            with contextlib.suppress(OSError, StorageError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(hashlib.sha256(content).digest() + content)
                return

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """In the folders that Numba would use: NUMBA_CACHE_DIR, or else beside the source and in the user's cache."""
        key = hashlib.sha256(repr((_BUILD, signature, codegen.magic_tuple())).encode()).hexdigest()[:32]
        usual = [Path(__file__).with_name("__pycache__"), AppDirs("numba", appauthor=False).user_cache_dir]
        folders = [numba.config.CACHE_DIR] if numba.config.CACHE_DIR else usual
        return [Path(folder, f"driftwatch.{self._name}-{key}.nbc") for folder in folders]
