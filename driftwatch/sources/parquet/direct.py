"""Reading a file that is not in the page cache straight from the disk (Linux only).

Filling the cache takes as much CPU time as decoding Parquet does, and pushes out what other programs keep there. But
the cache is what makes a second reading quick, so only the first one goes around it.
"""

import contextlib
import io
import mmap
import os
import sys
from collections.abc import Iterator, Sequence

import pyarrow as pa

READ_SIZE = 2**20
SMALLEST_PIECE = READ_SIZE // 2
"""On average. Nothing reads ahead here, so smaller pieces would wait on the disk's latency."""
_MOST_PIECES = 128
"""Each has a buffer of `READ_SIZE`."""
_BLOCK = mmap.PAGESIZE


@contextlib.contextmanager
def open_direct(path: str, pieces: Sequence[range]) -> Iterator["DirectFile | None"]:
    """The file, if these `pieces` of it are best read around the cache, and can be."""
    with contextlib.ExitStack() as stack:
        file = None
        if 0 < len(pieces) <= _MOST_PIECES and sum(map(len, pieces)) >= SMALLEST_PIECE * len(pieces):
            longest = max(pieces, key=len)
            with contextlib.suppress(OSError):  # Many file systems refuse, and an ordinary read reports a real fault.
                # Near the end, since a glance at the first rows has fetched the beginning.
                if _is_first_reading(path, longest[-len(longest) // 16]):
                    opened = stack.enter_context(DirectFile(path))
                    opened.read(1)
                    file = opened
        yield file


def _is_first_reading(path: str, offset: int) -> bool:
    """Whether a byte is absent from the cache. Asking fetches its page, so next time the answer is no."""
    if sys.platform != "linux" or not hasattr(os, "RWF_NOWAIT"):
        return False
    with io.FileIO(path) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        try:
            os.preadv(file.fileno(), [bytearray(1)], offset, os.RWF_NOWAIT)
        except BlockingIOError:
            return True
    return False


class DirectFile(io.FileIO):
    """For Arrow, which takes what `read` returns without a copy."""

    def __init__(self, path: str) -> None:
        super().__init__(path, opener=lambda name, flags: os.open(name, flags | getattr(os, "O_DIRECT", 0)))

    def read(self, size: int, /) -> pa.Buffer:  # type: ignore[override]
        # The position, the length and the memory of a direct read must all be multiples of the disk's block size.
        start = self.tell()
        skipped = start % _BLOCK
        length = skipped + size + -(skipped + size) % _BLOCK
        memory = pa.allocate_buffer(length + _BLOCK)
        aligned = -memory.address % _BLOCK
        count = os.preadv(self.fileno(), [memoryview(memory)[aligned : aligned + length]], start - skipped)
        size = min(size, max(count - skipped, 0))
        self.seek(start + size)
        return memory.slice(aligned + skipped, size)
