"""The backend for a Dask cluster. Dask itself is imported only once a cluster is in use."""

import contextlib
import copy
import functools
import logging
import pickle
import queue
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from driftwatch.errors import DriftwatchError, OptionError
from driftwatch.sources.base import Split
from driftwatch.sources.memory import partition_of, with_partition

T = TypeVar("T")

CONNECT_SECONDS = 10
WORKER_SECONDS = 120
"""How long a cluster may be without workers before that is an error."""
_FAN_IN = 8


class ClusterBackend:
    """Merges in a tree on the workers. Nothing is scattered, so the scheduler can redo whatever a dead worker held."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def fold(
        self,
        splits: Sequence[Split],
        task: Callable[[int, Split], T],
        merge: Callable[[T, T], T],
        advance: Callable[[int], None],
    ) -> T:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError, FutureCancelledError
        from distributed.comm import CommClosedError

        try:
            pending, root = self._submit(splits, task, merge)
            try:
                self._watch(pending, advance)
                result: T = root.result()
            finally:
                for future in (*pending, root):  # After an error, this calls off the rest.
                    future.release()
        except KilledWorker as error:
            raise DriftwatchError(f"Dask workers keep dying, perhaps for want of memory: {error}") from None
        except (FutureCancelledError, CommClosedError, ClosedClientError) as error:
            raise DriftwatchError(f"the Dask cluster gave up the work, or its scheduler went away: {error}") from None
        except ModuleNotFoundError as error:
            raise DriftwatchError(f"the Dask workers need the same packages as this machine: {error}") from None
        return result

    def _submit(
        self, splits: Sequence[Split], task: Callable[[int, Split], T], merge: Callable[[T, T], T]
    ) -> tuple[set[Any], Any]:
        """The future of each split, and that of the whole."""
        from distributed.protocol.pickle import dumps

        run = uuid.uuid4().hex
        submit = functools.partial(self._client.submit, pure=False)
        leaves = set()
        levels: list[list[Any]] = [[]]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # Pickled by hand, so that the scheduler passes them on without unpacking them.
            shared = submit(pickle.loads, dumps((task, merge)), key=f"driftwatch-task-{run}")
            for index, (split, partition) in enumerate(self._with_partitions(splits)):
                future = submit(_run, shared, index, dumps(split), partition, key=(f"scan-{run}", index))
                leaves.add(future)
                # A merge is submitted right after its inputs, so it runs early and frees their memory.
                for level in levels:
                    level.append(future)
                    if len(level) < _FAN_IN:
                        break
                    future = submit(_merge, shared, *level)
                    level.clear()
                else:
                    levels.append([future])
        return leaves, submit(_merge, shared, *(future for level in reversed(levels) for future in level))

    def _with_partitions(self, splits: Sequence[Split]) -> Iterator[tuple[Split, Any]]:
        """Each split and, if it is a partition of a Dask collection, a future of its data in place of its graph."""
        lazy = {index: part for index, split in enumerate(splits) if (part := partition_of(split)) is not None}
        futures = dict(zip(lazy, self._client.compute(list(lazy.values())), strict=True)) if lazy else {}
        for index, split in enumerate(splits):
            yield (with_partition(split, None), futures.pop(index)) if index in lazy else (split, None)

    def _watch(self, pending: set[Any], advance: Callable[[int], None]) -> None:
        """Report progress until `pending` is empty. A future that is held keeps its result in a worker's memory."""
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in pending:
            future.add_done_callback(finished.put)
        seconds_without_workers = 0
        while pending:
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                seconds_without_workers = 0 if self._client.nthreads() else seconds_without_workers + 1
                if seconds_without_workers >= WORKER_SECONDS:
                    raise DriftwatchError(f"the Dask cluster has had no workers for {WORKER_SECONDS} s") from None
                continue
            if future.status in ("error", "cancelled"):
                future.result()
            pending.remove(future)
            future.release()
            advance(1)


def _run(shared: tuple[Any, Any], index: int, pickled: bytes, partition: Any) -> Any:
    split = pickle.loads(pickled)
    return shared[0](index, split if partition is None else with_partition(split, partition))


def _merge(shared: tuple[Any, Any], first: Any, *rest: Any) -> Any:
    # A task may run twice, so it must leave its inputs as they are.
    return functools.reduce(shared[1], rest, copy.deepcopy(first)) if rest else first


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("--scheduler needs dask.distributed: pip install 'driftwatch-mmd[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DriftwatchError(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        yield client
    finally:
        # A client that has lost its scheduler logs a traceback when it is closed, on top of our own message.
        logger = logging.getLogger("distributed.client")
        disabled, logger.disabled = logger.disabled, True
        try:
            client.close()
        finally:
            logger.disabled = disabled


def active_client() -> Any:
    """The default client, unless this code is itself a task: waiting there for other tasks could deadlock."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with contextlib.suppress(ValueError):
        distributed.get_worker()
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None
