"""Rows a second that a service takes over HTTP, stores and judges, from one client on the same machine."""

import http.client
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import categories, floats, print_table

SECONDS = 3
CONFIG = "listen: {}\nmonitors: [{{name: m, reference: reference.parquet, source: http, window: 100000, state: state}}]"


def table(rows: int, seed: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    numbers, words = floats(rng, rows, 8), categories(rng, rows, 4)
    return pa.table([*numbers.columns, *words.columns], [*numbers.column_names, *words.column_names])


def as_arrow(rows: pa.Table) -> tuple[bytes, str]:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes(), "application/vnd.apache.arrow.stream"


def as_json(rows: pa.Table) -> tuple[bytes, str]:
    return rows.to_pandas().to_json(orient="records", lines=True).encode(), "application/x-ndjson"


class Client:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def metric(self, name: str) -> float:
        try:
            self._connection.request("GET", "/metrics")
        except ConnectionRefusedError:
            self._connection.close()
            return 0
        families = text_string_to_metric_families(self._connection.getresponse().read().decode())
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

    def push(self, body: bytes, media_type: str) -> bool:
        self._connection.request("POST", "/api/v1/monitors/m/rows", body, {"Content-Type": media_type})
        reply = self._connection.getresponse()
        answer = reply.read()
        assert reply.status in (200, 429), answer
        return reply.status == 200

    def measure(self, rows: int, bodies: list[tuple[bytes, str]]) -> list[str]:
        """Push for some seconds, and wait until the monitor has read it all."""
        before, cpu = self.metric("driftwatch_rows_total"), self.metric("process_cpu_seconds_total")
        began, pushes = time.monotonic(), 0
        while time.monotonic() - began < SECONDS:
            pushes += self.push(*bodies[pushes % len(bodies)])
        while self.metric("driftwatch_rows_total") < before + pushes * rows:
            time.sleep(0.05)
        seconds = time.monotonic() - began, self.metric("process_cpu_seconds_total") - cpu
        return [f"{pushes * rows / each:,.0f}" for each in seconds]


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        config = Path(name, "serve.yml")
        config.write_text(CONFIG.format(port))
        pq.write_table(table(200_000, 0), config.with_name("reference.parquet"))
        cases = [
            (form, rows, [encode(table(rows, seed)) for seed in range(1, 11)])
            for form, encode in (("Arrow", as_arrow), ("JSON Lines", as_json))
            for rows in (10_000, 100, 1)
        ]
        argv = [sys.executable, "-m", "driftwatch", "serve", str(config)]
        with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as service:
            try:
                client = Client(port)
                while not client.metric("driftwatch_ready"):
                    assert service.poll() is None, "the service has ended"
                    time.sleep(0.2)
                client.measure(*cases[0][1:])  # The first window loads the compiled code.
                print_table(
                    ["body", "rows a push", "rows a second", "rows a CPU second of the service"],
                    ([form, f"{rows:,}", *client.measure(rows, bodies)] for form, rows, bodies in cases),
                )
            finally:
                service.kill()


if __name__ == "__main__":
    main()
