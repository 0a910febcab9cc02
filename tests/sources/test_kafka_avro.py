"""Avro messages, from the mock cluster and a stand-in for the two routes of a Schema Registry that are used."""

import http.server
import io
import json
import threading

import fastavro
import pytest

from driftwatch.errors import DataError
from tests.sources.consumers import Consumer
from tests.sources.servers import Topic

pytestmark = pytest.mark.slow

SHOP = {"type": "enum", "name": "a.Shop", "symbols": ["north"]}
FIRST = {"type": "record", "name": "Order", "fields": [{"name": "x", "type": "long"}]}
SECOND = FIRST | {"fields": [{"name": "shop", "type": "a.Shop"}, *FIRST["fields"]]}
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(FIRST)},
    "/schemas/ids/2": {
        "schema": json.dumps(SECOND),
        "references": [{"name": "a.Shop", "subject": "shop", "version": 1}],
    },
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
    "/subjects/shop/versions/1": {"schema": json.dumps(SHOP)},
}


class Registry(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.server.is_up and self.headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
        self.send_response((200 if self.path in ANSWERS else 404) if allowed else 503)
        self.end_headers()
        self.wfile.write(json.dumps(ANSWERS.get(self.path, {"error_code": 40403})).encode())


@pytest.fixture
def registry():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.is_up = True
        server.settings = {"schema.registry.url": f"http://me:hunter2@127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def framed(number, x):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, FIRST, {"x": x})
    return b"\0" + number.to_bytes(4) + b"\0" * (number == 2) + body.getvalue()


def test_schemas_that_change_json_among_them_and_bad_messages(broker, registry):
    topic = Topic(broker.address)
    bad = [framed(1, 9000)[:-1], framed(1, 9) + b"more", framed(99, 9)]
    topic.send([framed(1, 1), framed(2, 2), *bad, b'\0\0\0\0\3{"x": 3}', framed(1, 4)])
    consumer = Consumer(topic.url, settings=registry.settings).drain()
    assert (consumer.rows, sum(rejection.count for rejection in consumer.rejected)) == ([1, 2, 3, 4], 3)
    assert Consumer(topic.url, filter="shop = 'north'", settings=registry.settings).drain().rows == [2]
    assert "schema.registry.url" in Consumer(topic.url).drain().rejected[0].detail


def test_a_registry_that_is_down_is_an_outage_and_loses_nothing(broker, registry):
    topic, registry.is_up = Topic(broker.address), False
    topic.send([framed(1, 1), framed(1, 2)])
    with pytest.raises(DataError, match=r"Schema Registry at http://127.0.0.1:\d+ cannot be read"):
        Consumer(topic.url, settings=registry.settings).drain()
    with Consumer(topic.url, follow=True, settings=registry.settings).running() as consumer:
        consumer.until(lambda: consumer.last and consumer.last.outage)
        registry.is_up = True
        consumer.until(lambda: len(consumer.rows) >= 2)
    assert (consumer.rows, consumer.rejected) == ([1, 2], [])
