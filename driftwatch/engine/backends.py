"""Running one task over every split and merging the results in order, on local threads or on a Dask cluster."""

import contextlib
import functools
import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

from driftwatch.engine.cluster import ClusterBackend, active_client, connect
from driftwatch.options import ScanOptions
from driftwatch.sources.base import Split

T = TypeVar("T")


class Backend(Protocol):
    def fold(
        self,
        splits: Sequence[Split],
        task: Callable[[int, Split], T],
        merge: Callable[[T, T], T],
        advance: Callable[[int], None],
    ) -> T:
        """Merge ``task(index, split)`` over one or more splits, calling ``advance(n)`` as n more of them finish.

        ``merge(earlier, later)`` must be associative. It may change `earlier` and return it, but need not.
        """


@contextlib.contextmanager
def open_backend(options: ScanOptions) -> Iterator[Backend]:
    """The cluster that `options` names, or else that of an active Dask client, or else local threads."""
    if options.scheduler:
        with connect(options.scheduler) as client:
            yield ClusterBackend(client)
    elif (client := active_client()) is not None:
        yield ClusterBackend(client)
    else:
        yield ThreadBackend(options.workers or _cores())


class ThreadBackend:
    """Merges strictly from left to right, so that even rounding is the same for any number of workers."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def fold(
        self,
        splits: Sequence[Split],
        task: Callable[[int, Split], T],
        merge: Callable[[T, T], T],
        advance: Callable[[int], None],
    ) -> T:
        def results() -> Generator[T, None, None]:
            inline = self.workers == 1 or len(splits) == 1
            for result in map(task, range(len(splits)), splits) if inline else self._in_threads(splits, task):
                advance(1)
                yield result

        with contextlib.closing(results()) as stream:
            return functools.reduce(merge, stream)

    def _in_threads(self, splits: Sequence[Split], task: Callable[[int, Split], T]) -> Iterator[T]:
        pool = ThreadPoolExecutor(self.workers, thread_name_prefix="driftwatch")
        running: deque[Future[T]] = deque()
        try:
            for index, split in enumerate(splits):
                running.append(pool.submit(task, index, split))
                if len(running) > 2 * self.workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _cores() -> int:
    """The cores that this process may use. A container sees all of its host's, and each thread costs memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):  # No cgroup, or a quota of "max".
        return cores
    return min(cores, math.ceil(quota / period))
