import contextlib
import contextvars
import operator
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, WorkerPlugin

import driftwatch as dw
from driftwatch.engine.backends import BACKENDS, ThreadBackend, open_backend
from driftwatch.engine.progress import reporter
from driftwatch.errors import DataError, DriftwatchError
from driftwatch.options import ReadOptions, ScanOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from tests.replay.shop import days, dearer, lake
from tests.support import free_port, running

pytestmark = pytest.mark.slow

QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def fold(options, splits, task, merge=operator.add):
    steps = []
    with open_backend(ScanOptions(**options)) as backend:
        result = backend.fold(splits, task, merge, steps.append)
    assert sum(steps) == len(splits)
    return result


def fail_at_three(index, split):
    if index == 3:
        raise DataError("part.3.parquet is corrupt")
    return index


def total(index, split):
    return [(sum(int(chunk.batch["x0"].to_numpy().sum()) for chunk in split.read(Selection())), os.getpid())]


@pytest.fixture(scope="module")
def with_two_workers():
    """A function that gives the address of a scheduler, once it has started workers in place of any that are dead."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *QUIET]
            return stack.enter_context(running(command, stderr=subprocess.DEVNULL, cwd=Path(__file__).parents[2]))

        def replenished():
            while sum(worker.poll() is None for worker in workers) < 2:
                workers.append(start("worker", address, "--nthreads", 1, "--no-nanny"))
            with Client(address, timeout=90, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=90)
            return address

        start("scheduler", "--port", port)
        workers = []
        yield replenished


@pytest.fixture
def cluster(with_two_workers):
    return with_two_workers()


@pytest.fixture(params=["inline", "default", *BACKENDS, "cluster"])
def options(request):
    if request.param == "cluster":
        return {"scheduler": request.getfixturevalue("cluster")}
    if request.param in BACKENDS:
        return {"scheduler": request.param, "workers": 2}
    return {"workers": 1 if request.param == "inline" else 3}


def test_results_merge_in_order(options):
    with open_backend(ScanOptions(**options)) as backend:
        for count in 1, 8, 75:
            splits, steps = [f"split {index}" for index in range(count)], []
            merged = backend.fold(splits, lambda index, split: [(index, split)], operator.add, steps.append)
            assert (merged, sum(steps)) == (list(enumerate(splits)), count)


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_dask_gives_the_answer_of_plain_threads(scheduler):
    import dask.array as da

    before, after = np.random.default_rng(0).normal(size=(2, 12_000, 3))
    current = da.from_array(after, chunks=(1000, 3)).map_blocks(lambda block: block + np.array([0, 0.3, 0]))
    plain, found = dw.compare(before, current), dw.compare(before, current, scheduler=scheduler, workers=2)
    assert (found.cause, found.rows, found.examples) == (["x1"], plain.rows, plain.examples)
    assert found.score == pytest.approx(plain.score)


def test_dask_holds_few_results_at_a_time():
    alive, counts = weakref.WeakSet(), []

    def result(*_):
        alive.add(made := threading.Event())
        counts.append(len(alive))
        return made

    fold({"scheduler": "synchronous"}, range(2000), result, result)
    assert max(counts) < 50


def test_a_misspelt_scheduler_is_not_taken_for_a_host():
    with pytest.raises(DriftwatchError, match="takes synchronous, threads, processes or"):
        fold({"scheduler": "thread"}, [0], total)


def test_an_error_arrives_as_it_was_raised(options):
    with pytest.raises(DataError, match=r"^part\.3\.parquet is corrupt"):
        fold(options, range(20), fail_at_three)


def test_one_worker_runs_inline():
    assert fold({"workers": 1}, range(3), lambda *_: {threading.get_ident()}, operator.or_) == {threading.get_ident()}


def test_threads_run_only_a_little_ahead_of_the_merge():
    started, leads = [], []

    def merge(earlier, later):
        leads.append(len(started) - later)
        return later

    fold({"workers": 2}, range(200), lambda index, _: started.append(index) or index, merge)
    assert max(leads) <= 5


@pytest.mark.parametrize("kind", ["array", "iterator", "dask", "persisted"])
def test_data_in_memory_is_read_on_the_workers_of_an_active_client(cluster, kind):
    import dask.array as da  # The workers import this module, and most tests can spare them that.

    values = np.arange(600_000)
    with Client(cluster):
        lazy = da.arange(600_000, chunks=200_000)
        data = {"array": lambda: values, "iterator": lambda: iter([values]), "dask": lambda: lazy}.get(
            kind, lazy.persist
        )()
        with open_dataset(data, ReadOptions(), "x0 != 5") as dataset:
            sums, processes = zip(*fold({}, dataset.splits, total), strict=True)
    assert (len(sums), sum(sums)) == (3, values.sum() - 5)
    assert os.getpid() not in processes
    with open_backend(ScanOptions()) as backend:
        assert isinstance(backend, ThreadBackend)


def test_a_worker_with_another_build_is_refused(cluster, monkeypatch):
    with open_backend(ScanOptions(scheduler=cluster)) as opened_before:
        monkeypatch.setattr("driftwatch.engine.dask_backend.BUILD", "another")
        with pytest.raises(DriftwatchError, match="another build"):
            opened_before.fold([0], fail_at_three, operator.add, print)
    with pytest.raises(DriftwatchError, match="another build"):
        fold({"scheduler": cluster}, [], total)


@pytest.mark.parametrize(
    ("limits", "workers"),
    [
        ({"memory.max": "max", "cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 3),
        ({"memory.max": 2 * 2**30}, 6),
        ({"pod/memory.max": 2**30, "pod/box/memory.max": "max"}, 2),
        ({"memory/memory.limit_in_bytes": 2**28}, 1),
    ],
)
def test_the_default_number_of_workers_heeds_a_containers_limits(limits, workers, tmp_path, monkeypatch):
    for name, text in {"cgroup": "0::/pod/box", **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr("driftwatch.engine.resources.CGROUPS", tmp_path)
    monkeypatch.setattr("driftwatch.engine.resources.MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    with open_backend(ScanOptions()) as backend:
        assert backend.workers == workers


class KillOneWorker(WorkerPlugin):
    """The first worker to start a third task dies, with the results that it holds. It leaves the file `marker`."""

    def __init__(self, marker):
        self.marker, self.started = marker, 0

    def transition(self, key, start, finish, **_):
        if finish == "executing":
            self.started += 1
            if self.started == 3:
                with contextlib.suppress(FileExistsError):
                    self.marker.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("command", ["compare", "check"])
def test_a_worker_that_is_killed_in_mid_scan_changes_no_result(cluster, command, tmp_path, monkeypatch):
    monkeypatch.setattr("driftwatch.engine.bundles._MOST_FILES", 1)
    lake(days()[:14], tmp_path / "lake" / "before")
    lake([*days()[14:23], *dearer(days()[23:24])], tmp_path / "lake" / "now")

    def run(**options):
        if command == "compare":
            return dw.compare(tmp_path / "lake" / "before", tmp_path / "lake" / "now", **options)
        return dw.check(tmp_path / "lake", time_column="created_at", at="latest", **options)

    @contextlib.contextmanager
    def killing(description, steps):
        if description == "Reading the current data":
            with Client(cluster, set_as_default=False) as client:
                client.register_plugin(KillOneWorker(tmp_path / "killed"), name="kill")
        yield lambda done: None

    undisturbed, context = run(), contextvars.copy_context()
    context.run(reporter.set, killing)
    assert context.run(run, scheduler=cluster) == undisturbed
    assert undisturbed.cause[0] == "price"
    with Client(cluster, set_as_default=False) as client:
        client.unregister_worker_plugin("kill")
    assert (tmp_path / "killed").exists()


def test_a_killed_worker_costs_only_time(cluster, tmp_path):
    ballast = np.ones(2_000_000)

    def task(index, split):
        if index == 30 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return [index * int(ballast[index])]

    assert fold({"scheduler": cluster}, range(60), task) == list(range(60))
    assert (tmp_path / "killed").exists()


def test_a_worker_that_dies_when_asked_for_its_build_fails_nothing(cluster):
    def doom():
        pkgutil.resolve_name = lambda name: os.kill(os.getpid(), signal.SIGKILL)

    with Client(cluster, set_as_default=False) as client:
        client.run(doom, workers=[min(client.nthreads())])
    assert fold({"scheduler": cluster}, range(3), fail_at_three) == 3


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr("driftwatch.engine.dask_backend.CONNECT_SECONDS", 0.2)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(DriftwatchError, match=f"no Dask scheduler answers at {address}"):
        fold({"scheduler": address}, [0], total)
