"""Real servers on loopback, for the tests of sources. The fixtures in conftest.py start them."""

import contextlib
import json
import os
import subprocess
import sys
import urllib.request
import uuid

import confluent_kafka
from pyarrow import fs

from tests.support import eventually, program, running

KEY, SECRET = "testkey", "testsecret"


@contextlib.contextmanager
def minio_server(folder, port):
    """A client of a running server."""
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    command = [program("minio"), "server", folder / "data", "--address", f"127.0.0.1:{port}", "--quiet"]

    def is_ready():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{port}/minio/health/cluster"):
            return True

    with running([*command, "--certs-dir", folder / "certs"], env=os.environ | settings):
        eventually(is_ready)
        client = fs.S3FileSystem(
            endpoint_override=f"http://127.0.0.1:{port}",
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            allow_bucket_creation=True,
        )
        client.create_dir("lake")
        yield client


def s3_url(port, path, secret=SECRET):
    return f"s3://{KEY}:{secret}@lake/{path}?endpoint_override=127.0.0.1:{port}&scheme=http"


BROKER = """
import sys, confluent_kafka
producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
broker = next(iter(producer.list_topics(timeout=30).brokers.values()))
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def kafka_broker():
    with running([sys.executable, "-c", BROKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.address = process.stdout.readline().strip()
        yield process


class Topic:
    def __init__(self, address):
        self.name = uuid.uuid4().hex
        self.url = f"kafka://{address}/{self.name}"
        self._producer = confluent_kafka.Producer({"bootstrap.servers": address, "log_level": 0})
        self._producer.list_topics(self.name, 30)

    def send(self, rows, partition=0, padding=0):
        """Send each number as a JSON row with that number for its time, and anything else as it is."""
        for row in rows:
            is_row = isinstance(row, int)
            value = json.dumps({"x": row, "padding": "." * padding}) if is_row else row
            self._producer.produce(self.name, value, partition=partition, timestamp=1000 + (row if is_row else 0))
        assert self._producer.flush(30) == 0
