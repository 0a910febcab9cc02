"""Run `driftwatch monitor --follow --state` for many windows, and print its memory as it goes. Linux only.

    python -m benchmarks.soak --windows 10000

The stream has time windows, late rows and outlying timestamps, and a fault every 500 windows. It exits with 1 if memory
grows by more than a tenth after the first fifth of the run.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 500
"""In a window of one minute."""
WINDOWS_IN_A_FILE = 50
START = np.datetime64("2024-01-01", "ms")


def minutes(first: int, count: int, *, untidy: bool) -> pa.Table:
    rng, rows = np.random.default_rng([first + 1000, count]), count * ROWS
    row = first * ROWS + np.arange(rows)
    at, price = START + row * (60_000 // ROWS), rng.lognormal(3, 1, rows)
    if untidy:
        price[row // ROWS % 500 >= 490] *= 3
        at[rng.choice(rows, 20, replace=False)] += rng.integers(-(10**12), 10**12, 20)
    columns = {f"x{i}": rng.standard_normal(rows) for i in range(4)}
    return pa.table({"at": at, "price": price, "shop": rng.choice(["north", "south", "west"], rows), **columns})


def resident_megabytes(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def soak(folder: Path, windows: int, more: list[str]) -> list[float]:
    """The monitor's memory after each tenth of the windows."""
    inbox, state, reference = folder / "inbox", folder / "state", folder / "reference.parquet"
    inbox.mkdir()
    pq.write_table(minutes(-100, 100, untidy=False), reference)

    def deliver(first: int) -> None:
        """Files come one by one. All at once they would be a backlog, which is sorted and judged in a single step."""
        pq.write_table(minutes(first, WINDOWS_IN_A_FILE, untidy=True), inbox / f"{first}.parquet")

    deliver(0)
    options = ["--time-column", "at", "--window", "1m", "--follow", "--state", str(state), "--retain", "1000", "--json"]
    command = [sys.executable, "-m", "driftwatch", "monitor", str(reference), str(inbox), *options, *more]
    readings, incidents, began = [], set(), time.monotonic()
    print("| windows | seconds | incidents | memory, MB | state folder, MB |\n| ---: | ---: | ---: | ---: | ---: |")
    with (
        (folder / "warnings").open("w+") as warnings,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=warnings) as monitor,
    ):
        assert monitor.stdout
        try:
            for done in range(1, windows + 1):
                if (done - 1) % WINDOWS_IN_A_FILE == 0:  # Only the next file closes this one's last window.
                    deliver(done - 1 + WINDOWS_IN_A_FILE)
                if not (line := monitor.stdout.readline()):
                    sys.exit(f"The monitor has ended: {(folder / 'warnings').read_text()[-500:]}")
                if incident := json.loads(line)["incident"]:
                    incidents.add(incident["since"])
                if done % max(windows // 10, 1) == 0:
                    readings.append(resident_megabytes(monitor.pid))
                    disk = sum(file.stat().st_size for file in state.iterdir()) / 2**20
                    seconds = time.monotonic() - began
                    print(f"| {done:,} | {seconds:.0f} | {len(incidents)} | {readings[-1]:.0f} | {disk:.1f} |")
        finally:
            monitor.kill()
    return readings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the monitor, as --rolling 56.")
    parser.add_argument("--windows", type=int, default=10_000)
    arguments, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        readings = soak(Path(folder), arguments.windows, more)
    if readings[-1] > 1.1 * readings[len(readings) // 10]:
        sys.exit("Memory has grown.")


if __name__ == "__main__":
    main()
