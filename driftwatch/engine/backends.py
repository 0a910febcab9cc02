"""The Backend plug point: run one task on every split, and merge the results in order."""

import contextlib
import functools
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, TypeVar

from driftwatch.engine.dask_backend import connect, locally, on_cluster
from driftwatch.engine.progress import Advance
from driftwatch.engine.resources import default_workers
from driftwatch.errors import OptionError
from driftwatch.options import ScanOptions
from driftwatch.sources.base import Split

T = TypeVar("T")


class Backend(Protocol):
    def fold(
        self, splits: Sequence[Split], task: Callable[[int, Split], T], merge: Callable[[T, T], T], advance: Advance
    ) -> T:
        """Merge ``task(index, split)`` over one or more splits, calling ``advance(n)`` as n more of them finish.

        ``merge(earlier, later)`` must be associative and leave its arguments as they are: it may be run twice.
        """


BACKENDS: dict[str, Callable[[int], AbstractContextManager[Backend]]] = {
    "synchronous": lambda workers: locally(ThreadPoolExecutor(1), 1),
    "threads": lambda workers: locally(ThreadPoolExecutor(workers), workers),
    "processes": lambda workers: locally(_process_pool(workers), workers),
}
"""By the name that ``--scheduler`` takes: how to open each backend with a number of workers."""


def open_backend(options: ScanOptions) -> AbstractContextManager[Backend]:
    """The backend or cluster that `options` names, or else the cluster of an active Dask client, or else threads."""
    name, workers = options.scheduler, options.workers or default_workers()
    if not name:
        client = _active_client()
        return nullcontext(ThreadBackend(workers) if client is None else on_cluster(client))
    if name in BACKENDS:
        return BACKENDS[name](workers)
    if ":" not in name:
        raise OptionError(f"--scheduler takes {', '.join(BACKENDS)} or a cluster's HOST:PORT, not {name!r}")
    return connect(name)


class ThreadBackend:
    """The default. It merges from left to right, so that even rounding is the same for any number of workers."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def fold(
        self, splits: Sequence[Split], task: Callable[[int, Split], T], merge: Callable[[T, T], T], advance: Advance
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


def _process_pool(workers: int) -> ProcessPoolExecutor:
    """A fork would copy the locks of Arrow's threads, so workers are spawned. They leave Ctrl-C to their parent."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(workers, context, functools.partial(signal.signal, signal.SIGINT, signal.SIG_IGN))


def _active_client() -> Any:
    """The default Dask client, unless this code is itself a task: waiting there for other tasks could deadlock."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):
            distributed.get_worker()
            return None
        with contextlib.suppress(ValueError):
            return distributed.default_client()
    return None
