"""The JSON API and pushed rows, on a real monitor in this process."""

import contextlib
import gzip
import json
import threading
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from driftwatch.monitor.watch import Watch
from driftwatch.options import WatchOptions
from driftwatch.service import app
from driftwatch.service.monitors import Served
from driftwatch.sources.http import bodies, inbox
from tests.service.fakes import call, serving
from tests.support import eventually, sales

ARROW, LINES = "application/vnd.apache.arrow.stream", "application/x-ndjson"


class Shop:
    """A monitor of pushed rows. While `working` is clear it takes pushes, but judges nothing after its next window."""

    def __init__(self, folder, hide_values=False, **options):
        options = WatchOptions.parse({"name": "a/shop", "window": 500, "state": folder, "follow": True} | options)
        self.inbox = inbox.Inbox(lambda: self.watch.store, by_file=options.window.unit == "file")
        self.watch = Watch(sales(5000, 0), self.inbox, options)
        self.served, self.working = Served(self.watch, hide_values, self.inbox), threading.Event()
        self.working.set()

    @contextlib.contextmanager
    def running(self):
        stop = threading.Event()
        thread = threading.Thread(target=lambda: [self.working.wait() for _ in self.watch.run(stop)])
        thread.start()
        try:
            eventually(lambda: self.watch.ready)
            with serving([self.served]) as address:
                self.root = partial(call, address.port)
                yield self
        finally:
            stop.set()
            self.working.set()
            thread.join()

    def call(self, path="", body=None, **headers):
        return self.root(f"/api/v1/monitors/a%2Fshop{path}", body, **headers)

    def push(self, body, content_type=LINES, **headers):
        return self.call("/rows", body, Content_Type=content_type, **headers)

    def has_read(self, rows):
        eventually(lambda: self.watch.status.rows >= rows)
        return self.watch.status.rows == rows


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path).running() as running:
        yield running


def lines(frame):
    return frame.to_json(orient="records", lines=True).encode()


def arrow(table, compression=None):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.slow
def test_every_format_gives_the_same_rows(tmp_path):
    frame = sales(500, 1)
    table = pa.table(frame.astype({"shop": "category"}))
    with Shop(tmp_path, window="file").running() as shop:
        pushes = [
            shop.push(lines(frame)),
            shop.push(gzip.compress(lines(frame)), Content_Encoding="gzip"),
            shop.push(frame.to_json(orient="records").encode(), "application/json; charset=utf-8"),
            shop.push(frame.to_csv(index=False).encode(), "text/csv"),
            shop.push(arrow(table), ARROW),
            shop.push(arrow(table.slice(0, 100), "zstd") + arrow(table.slice(100)), ARROW),
        ]
        assert [reply.content for reply in pushes] == [{"accepted": 500}] * 6
        assert shop.push(b"[]", "application/json").content == {"accepted": 0}
        assert shop.has_read(3000)
        windows = shop.call("/windows").content
    effects = [{column["name"]: round(column["effect"], 4) for column in window["columns"]} for window in windows]
    assert effects == [effects[0]] * 6


@pytest.mark.slow
def test_a_refusal_names_its_cause_and_takes_no_row(shop, monkeypatch):
    monkeypatch.setattr(app, "MAX_BODY_BYTES", 200_000)
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 200_000)
    good, zeros = lines(sales(300, 1)), pa.table({"weight": np.zeros(50_000)})
    for reply, status, cause in [
        (shop.push(b"[{", "application/json"), 400, "the body"),
        (shop.push(good + b'{"weight": \n' + good), 400, "line 301"),
        (shop.push(b"nonsense", ARROW), 400, "no Arrow stream"),
        (shop.push(arrow(zeros.slice(0, 100))[:-100], ARROW), 400, "no Arrow stream"),
        (shop.push(gzip.compress(good)[:-50], Content_Encoding="gzip"), 400, "cut short"),
        (shop.push(gzip.compress(gzip.compress(good)), Content_Encoding="gzip"), 400, "twice"),
        (shop.push(good, "text/plain"), 415, "text/csv"),
        (shop.push(good, Content_Encoding="br"), 415, "gzip"),
        (shop.push(good * 200, Connection="close"), 413, "200,000"),
        (shop.push(iter([good] * 20)), 413, "200,000"),
        (shop.push(gzip.compress(good * 20), Content_Encoding="gzip"), 413, "unpacked"),
        (shop.push(arrow(zeros, "zstd"), ARROW), 413, "unpacked"),
        (shop.push(arrow(pa.table({"weight": pa.nulls(300_000)})), ARROW), 413, "unpacked"),
        (shop.call("/mute", {"colum": "weight"}), 400, "colum"),
        (shop.call("/mute", {"column": "nope"}), 400, "nope"),
        (shop.call("/mute", {"note": "x" * 70_000}), 413, "65,536"),
        (shop.call("/windows?limit=0"), 400, "limit"),
        (shop.call("/windows/x"), 400, "index"),
        (shop.call("/windows/" + "9" * 30), 404, "window"),
        (shop.call("/mute", b"{", Content_Type="application/json"), 400, "JSON"),
        (shop.call("/mute", b"column=weight"), 400, "body"),
        (shop.push(good, Idempotency_Key="k" * 256), 400, "255"),
        (shop.root("/api/v1/monitors/other"), 404, "other"),
        (shop.root("/api/v2"), 404, "openapi.json"),
    ]:
        assert (reply.status, cause in reply.content["error"]) == (status, True), reply.content
    shop.push(good)
    assert shop.has_read(300)


@pytest.mark.slow
def test_a_monitor_that_is_behind_pushes_back_and_a_restart_loses_and_repeats_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_WAITING_PUSHES", 3)
    body = lines(sales(500, 1))
    with Shop(tmp_path).running() as shop:
        shop.working.clear()
        shop.push(body, Idempotency_Key="0")
        assert shop.has_read(500)
        replies = [shop.push(body, Idempotency_Key=key) for key in "1231"]
        assert [reply.status for reply in replies] == [200, 200, 429, 200]
        assert replies[2].headers["Retry-After"] == "1"
        assert shop.push(body * 2, Idempotency_Key="1").status == 409
    assert shop.watch.status.rows == 500
    with Shop(tmp_path).running() as shop:
        assert shop.has_read(1500)
        assert [shop.push(body, Idempotency_Key=key).content for key in "0123"] == [{"accepted": 500}] * 4
        shop.push(lines(sales(7, 2)))
        eventually(lambda: shop.watch.status.rows % 500)
        assert shop.has_read(2007)


@pytest.mark.slow
def test_an_incident_can_be_followed_and_accepted(shop):
    shop.push(lines(sales(1000, 1)) + lines(sales(1500, 2).assign(shop="moon")))
    assert shop.has_read(2500)
    [state] = shop.root("/api/v1/monitors/").content
    assert (state["health"], state["alarm"], state["incident"]["cause"][0]) == ("ok", True, "shop")
    assert [found["window"]["index"] for found in shop.call("/windows?limit=2&before=4").content] == [3, 2]
    assert "moon" in json.dumps(shop.call("/windows/2").content)
    assert shop.call("/accept", {"incident": 2}).status == 409
    assert shop.call("/accept", {"note": "a new shop", "by": "ops", "incident": 1}).status == 200
    assert shop.call("/accept", {"incident": 1}).status == 409
    assert shop.call("/mute", {"column": "rating"}).status == 200
    assert {key: shop.call().content[key] for key in ("alarm", "muted")} == {"alarm": False, "muted": {"rating": None}}
    [incident] = shop.call("/incidents").content
    assert (incident["id"], incident["since"], incident["until"]) == (1, 1000, 2500)
    assert [(each["kind"], each["note"], each["by"]) for each in incident["actions"]] == [
        ("accept", "a new shop", "ops")
    ]
    assert shop.call("/incidents?before=1").content == []


@pytest.mark.slow
def test_hidden_values_stay_out_of_every_answer(tmp_path):
    with Shop(tmp_path, hide_values=True).running() as shop:
        shop.push(lines(sales(1500, 2).assign(shop="moon")))
        assert shop.has_read(1500)
        for path in "", "/windows", "/windows/1", "/incidents":
            text = json.dumps(shop.call(path).content)
            assert '"shop"' in text
            assert "moon" not in text


@pytest.mark.slow
def test_the_description_has_every_field_of_what_is_sent(shop):
    shop.push(lines(sales(1000, 2).assign(shop="moon")))
    assert shop.has_read(1000)
    description = shop.root("/api/v1/openapi.json").content
    assert len(description["paths"]) == 12
    assert '"_' not in json.dumps(description)
    assert shop.root("/docs").status == 404
    for path in "", "/windows/0", "/incidents":
        template = "/api/v1/monitors/{name}" + path.replace("0", "{index}")
        schema = description["paths"][template]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        fields = description["components"]["schemas"][schema.get("items", schema)["$ref"].rpartition("/")[2]]
        sent = shop.call(path).content
        assert set(fields["required"]) <= set(sent[0] if "items" in schema else sent) <= set(fields["properties"])
