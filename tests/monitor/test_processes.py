"""What only a real process can show: kill -9, a full disk and SIGTERM."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import uuid

import confluent_kafka
import pytest

import driftwatch as dw
from driftwatch.monitor.store import Store
from tests.monitor.streams import dicts, pieces, run, stored
from tests.sources.conftest import broker  # noqa: F401
from tests.support import command, gaussian, running, write

pytestmark = pytest.mark.slow

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "reference.driftwatch"
    dw.fit(gaussian(6000, 100, 2), window=200).save(path)
    return path


@pytest.fixture(scope="module")
def stream():
    frame = gaussian(24_050, 101, 2)
    frame.loc[4000:14_999, "x1"] += 0.3
    return frame


@pytest.fixture
def folder(tmp_path, stream):
    for number, piece in enumerate(pieces(stream, 730)):
        write(piece, tmp_path / "data" / f"{number}.parquet")
    return tmp_path / "data"


def kill_after(windows, *arguments):
    """The small pipe keeps the monitor from running far ahead of what has been read."""
    with running(command("monitor", *arguments, "--json"), stdout=subprocess.PIPE, pipesize=4096) as process:
        printed = [json.loads(process.stdout.readline()) for _ in range(windows)]
    assert process.returncode == -signal.SIGKILL
    return printed


def test_kill_9_on_a_folder_loses_and_repeats_nothing(tmp_path, reference, folder):
    state, expected = tmp_path / "state", dicts(run(reference, folder, accept_after=20))
    for _ in range(2):
        for result in kill_after(22, reference, folder, "--state", state, "--accept-after", 20):
            assert result == expected[result["window"]["index"]]
    assert run(reference, folder, state=state, accept_after=20)[0].window.index >= 44
    assert dicts(stored(state)) == expected


def test_kill_9_on_kafka_loses_and_repeats_nothing(tmp_path, reference, stream, broker):  # noqa: F811
    producer, topic = confluent_kafka.Producer({"bootstrap.servers": broker.address, "log_level": 0}), uuid.uuid4().hex
    producer.list_topics(topic, 30)
    url, state = f"kafka://{broker.address}/{topic}", tmp_path / "state"

    def send(start, stop):
        for row in range(start, stop):
            producer.produce(topic, stream.iloc[row].to_json(), partition=row % 3, timestamp=1000 + row)
        assert producer.flush(30) == 0

    for start, stop, windows in (0, 2550, 12), (2550, 5130, 5):  # Each leaves a window open.
        send(start, stop)
        kill_after(windows, reference, url, "--state", state, "--follow")
    send(5130, 6050)
    run(reference, url, state=state)
    results = stored(state)
    assert (results[-1].window.end, results[-1].alarm) == (6050, True)
    with contextlib.closing(Store(state)) as store:  # A stored format, of which no fixture can be resumed.
        assert store.offsets() == {f"kafka:{topic}:{number}": len(range(number, 6050, 3)) for number in range(3)} | {
            f"kafka:{topic}:3": 0
        }
    assert dicts(results) == dicts(run(reference, url, name="unbroken"))


def test_a_full_disk_is_a_clear_error_and_damages_nothing(tmp_path, reference, folder):
    state, expected = tmp_path / "state", dicts(run(reference, folder))
    arguments = command("monitor", reference, folder, "--state", state, "--json")
    room = 1_200_000  # For the start and a few windows.
    with running(arguments, **PIPES) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
        printed, message = process.communicate()
    assert process.returncode == 2
    assert message.startswith(f"error: cannot use the state folder {state}")
    assert message.endswith("make room and start again: what was stored is intact\n")
    assert 0 < len(stored(state)) == len(printed.splitlines()) < len(expected)
    run(reference, folder, state=state)
    assert dicts(stored(state)) == expected


def test_sigterm_ends_a_follower_with_0_and_keeps_the_open_window(tmp_path, reference, stream):
    state, inbox = tmp_path / "state", write(stream[:500], tmp_path / "inbox" / "1.parquet").parent
    with running(command("monitor", reference, inbox, "--follow", "--state", state, "--json"), **PIPES) as process:
        process.stdout.readline()
        process.terminate()
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
    assert [(result.window.start, result.window.end) for result in run(reference, inbox, state=state)] == [(400, 500)]


def test_sigterm_ends_it_with_0_while_the_reference_is_still_being_read(tmp_path):
    os.mkfifo(endless := tmp_path / "reference.csv")
    with running(command("monitor", endless, tmp_path, "--follow"), **PIPES) as process, endless.open("w") as pipe:
        print("x\n1\n2", file=pipe, flush=True)
        process.terminate()
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)


def test_sigterm_ends_it_with_0_while_standard_input_is_silent(reference):
    with running(command("monitor", reference, "-", "--json"), stdin=subprocess.PIPE, **PIPES) as process:
        print(gaussian(250, 102, 2).to_json(orient="records", lines=True), file=process.stdin, flush=True)
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == 0
