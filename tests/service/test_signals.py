import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import signal, sys
from driftwatch.service.signals import stop_on_signals

signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A library in the test's own process may have left it ignored.
with stop_on_signals() as stop:
    signal.raise_signal({first})
    assert stop.wait(60)
    print("asked to stop", flush=True)
    signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGINT])
def test_the_first_signal_asks_and_the_second_ends_the_process(first):
    done = subprocess.run([sys.executable, "-c", SCRIPT.format(first=int(first))], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("asked to stop\n", -signal.SIGTERM)
