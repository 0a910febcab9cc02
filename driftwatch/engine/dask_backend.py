"""The Dask backend: one task graph, run by Dask's local scheduler or on a cluster. Dask is imported only when used."""

import contextlib
import functools
import logging
import pickle
import pkgutil
import queue
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from driftwatch.engine.progress import Advance
from driftwatch.errors import DriftwatchError, OptionError
from driftwatch.files import source_digest
from driftwatch.sources.base import Split
from driftwatch.sources.memory import partition_of, with_partition

T = TypeVar("T")
Key = tuple[str, int]
Graph = dict[Any, Any]

CONNECT_SECONDS = 10
WORKER_SECONDS = 120
"""How long a cluster may be without workers before that is an error."""
_FAN_IN, _TASKS_A_WORKER, _LONGEST_RUN = 8, 8, 16
_ANOTHER_BUILD = "a Dask worker has another build of driftwatch: install this machine's there, and restart it"
BUILD = source_digest("driftwatch")


@dataclass(frozen=True)
class DaskBackend:
    """Merges in a tree, which Dask walks depth first, so that only a few partial results are held at a time."""

    compute: Callable[[Graph, dict[Key, int], Key, Advance], Any]
    """Gives the value of a graph's root, and reports each leaf's number of splits when that is done."""
    workers: int

    def fold(
        self, splits: Sequence[Split], task: Callable[[int, Split], T], merge: Callable[[T, T], T], advance: Advance
    ) -> T:
        from dask import delayed
        from dask.task_spec import Task, TaskRef

        name, partitions = uuid.uuid4().hex, [partition_of(split) for split in splits]
        graph: Graph = dict(delayed([part for part in partitions if part is not None]).dask)
        graph[f"task-{name}"] = task
        length = self._run_length(len(splits)) if all(part is None for part in partitions) else 1
        leaves = dict[Key, int]()
        for start in range(0, len(splits), length):
            key, run, partition = (f"scan-{name}", start), splits[start : start + length], partitions[start]
            if partition is not None:  # Dask computes it, and hands it to the task.
                run, partition = [with_partition(run[0], None)], TaskRef(partition.key)
            scan = functools.partial(_scan, BUILD, start, run, merge)
            graph[key], leaves[key] = Task(key, scan, TaskRef(f"task-{name}"), partition), len(run)
        level = list(leaves)
        while len(level) > 1:
            groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
            level = [(f"merge-{name}", len(graph) + index) for index in range(len(groups))]
            graph.update((key, (functools.reduce, merge, group)) for key, group in zip(level, groups, strict=True))
        result: T = self.compute(graph, leaves, level[0], advance)
        return result

    def _run_length(self, splits: int) -> int:
        """How many splits a task takes. Each task costs Dask milliseconds, but a few long ones would end unevenly."""
        return min(max(splits // (_TASKS_A_WORKER * self.workers), 1), _LONGEST_RUN)


def _scan(
    build: str,
    start: int,
    run: Sequence[Split],
    merge: Callable[[T, T], T],
    task: Callable[[int, Split], T],
    partition: Any,
) -> T:
    _require_build(build)  # Again, since a worker can join at any time.
    if partition is not None:
        run = [with_partition(run[0], partition)]
    return functools.reduce(merge, (task(index, split) for index, split in enumerate(run, start)))


@contextlib.contextmanager
def locally(pool: Executor, workers: int) -> Iterator[DaskBackend]:
    """Dask's own scheduler on `pool`, which serves all passes and is shut down after them."""
    import cloudpickle
    from dask.local import get_async

    pickling = {"dumps": cloudpickle.dumps, "loads": pickle.loads} if isinstance(pool, ProcessPoolExecutor) else {}

    def compute(graph: Graph, leaves: dict[Key, int], root: Key, advance: Advance) -> Any:
        # Dask's five hooks, of which the fourth is called after each task
        hooks = (None, None, None, lambda key, *_: advance(leaves.get(key, 0)), None)
        try:
            return get_async(pool.submit, workers, graph, root, callbacks=[hooks], **pickling)
        except BrokenExecutor:
            raise DriftwatchError(
                "a worker process died: it ran out of memory, or the script lacks if __name__ == '__main__'"
            ) from None

    with pool:
        yield DaskBackend(compute, workers)


def on_cluster(client: Any) -> DaskBackend:
    """Nothing is scattered, so the cluster's scheduler can compute again whatever a dead worker held."""
    from distributed import KilledWorker

    def compute(graph: Graph, leaves: dict[Key, int], root: Key, advance: Advance) -> Any:
        futures = []
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = client.get(graph, list(dict.fromkeys([root, *leaves])), sync=False)
            for future in _as_completed(client, futures[-len(leaves) :]):
                if future.key != root:
                    future.release()  # A future that is held keeps its result in a worker's memory.
                advance(leaves[future.key])
            return futures[0].result()
        except KilledWorker as error:
            raise DriftwatchError(f"Dask workers keep dying, perhaps for want of memory: {error}") from None
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise DriftwatchError(f"the Dask cluster gave up the work, or went away: {error}") from None
            raise
        finally:
            for future in futures:  # After an error, this cancels the rest.
                future.release()

    # By a function of the standard library, which a worker without this module can still unpickle.
    for build in client.run(pkgutil.resolve_name, f"{__name__}:BUILD", on_error="return").values():
        if isinstance(build, OSError):  # That worker has just died.
            continue
        if isinstance(build, Exception):
            raise DriftwatchError(f"{_ANOTHER_BUILD} ({build})")
        _require_build(build)
    return DaskBackend(compute, max(sum(client.nthreads().values()), 1))


def _require_build(build: str) -> None:
    """Other code on a worker would give wrong numbers without any error."""
    if build != BUILD:
        raise DriftwatchError(_ANOTHER_BUILD)


def _as_completed(client: Any, futures: list[Any]) -> Iterator[Any]:
    """Like `distributed.as_completed`, but it gives up on a cluster that has no workers."""
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    pending = len(futures)
    while pending:
        try:
            future = finished.get(timeout=WORKER_SECONDS)
        except queue.Empty:
            if not client.nthreads():
                raise DriftwatchError(f"the Dask cluster has had no workers for {WORKER_SECONDS} s") from None
            continue
        if future.status in ("error", "cancelled"):
            future.result()
        pending -= 1
        yield future


@contextlib.contextmanager
def connect(address: str) -> Iterator[DaskBackend]:
    try:
        from distributed import Client
    except ImportError:
        raise OptionError(f"a cluster at {address} needs: pip install 'driftwatch-mmd[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DriftwatchError(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        yield on_cluster(client)
    finally:
        # A client that has lost its scheduler logs a traceback when it is closed, on top of our own message.
        logger = logging.getLogger("distributed.client")
        disabled, logger.disabled = logger.disabled, True
        try:
            client.close()
        finally:
            logger.disabled = disabled
