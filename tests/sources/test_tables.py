"""Delta and Iceberg tables, beyond the contract."""

import http.server
import json
import shutil
import struct
import threading
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pyiceberg.catalog
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import LongType

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources import pacing
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.tables import table as tables
from tests.sources.consumers import READING, Consumer, chunks_of, read
from tests.sources.places import iceberg_catalog

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


def rows(start, stop):
    return pa.table({"x": range(start, stop), "t": [datetime(2024, 3, 1) + timedelta(x) for x in range(start, stop)]})


class Delta:
    def __init__(self, folder):
        self.folder = folder

    def append(self, table):
        write_deltalake(self.folder, table, mode="append")

    def overwrite(self, table):
        write_deltalake(self.folder, table, mode="overwrite")

    def delete(self, condition):
        DeltaTable(self.folder).delete(condition)

    def merge(self, table):
        merger = DeltaTable(self.folder).merge(table, "a.x = b.x", source_alias="a", target_alias="b")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def expire(self):
        DeltaTable(self.folder).vacuum(0, dry_run=False, enforce_retention_duration=False)
        (table := DeltaTable(self.folder)).create_checkpoint()
        for version in range(table.version()):
            (self.folder / f"_delta_log/{version:020}.json").unlink(missing_ok=True)

    def version(self):
        return DeltaTable(self.folder).version()


class Iceberg:
    def __init__(self, folder, schema=None):
        self.table = iceberg_catalog(folder).create_table("shop.orders", schema or rows(0, 1).schema)
        self.folder = folder / "shop" / "orders"
        self.append, self.overwrite, self.delete = self.table.append, self.table.overwrite, self.table.delete

    def merge(self, table):
        self.table.upsert(table, ["x"])

    def expire(self):
        old = [snapshot.snapshot_id for snapshot in self.table.snapshots() if snapshot.snapshot_id != self.version()]
        self.table.maintenance.expire_snapshots().by_ids(old).commit()

    def version(self):
        return self.table.current_snapshot().snapshot_id


@pytest.fixture(params=[Delta, Iceberg])
def table(request, tmp_path):
    made = request.param(tmp_path)
    made.append(rows(0, 10))
    return made


def paths(address, filter):
    with open_dataset(address, READING, filter) as dataset:
        return {split.path for split in dataset.splits}


def test_versions_and_pruning(table):
    first = table.version()
    table.append(rows(10, 20))
    table.delete("x = 3")
    assert read(f"{table.folder}@v{first}")["x"] == list(range(10))
    assert sorted(read(table.folder)["x"]) == [0, 1, 2, *range(4, 20)]
    assert [len(paths(table.folder, test)) for test in (None, "t >= 2024-03-11", "x < 5", "x = 3 or x = 13")] == [
        2,
        1,
        1,
        2,
    ]
    with pytest.raises(DataError, match=r"has no (version|snapshot) 99"):
        read(f"{table.folder}@v99")


def test_commits_that_rewrite_give_their_new_and_changed_rows(table):
    consumer = Consumer(table.folder).drain()
    table.delete("x = 3")
    table.merge(pa.concat_tables([rows(5, 6).set_column(1, "t", rows(4, 5)["t"]), rows(-2, 0)]))
    assert sorted(consumer.drain().rows[10:]) == [-2, -1, 5]
    table.overwrite(pa.concat_tables([rows(6, 12), rows(7, 8)]))
    going = True
    while going:  # A restart after every delivery
        with consumer.running():
            going = consumer.step()
    assert (sorted(consumer.rows[13:]), consumer.rejected) == ([7, 10, 11], [])


def test_an_append_after_a_rollback_is_read(tmp_path):
    (table := Iceberg(tmp_path)).append(rows(0, 10))
    good = table.version()
    table.append(rows(10, 20))
    consumer = Consumer(table.folder).drain()
    table.table.manage_snapshots().rollback_to_snapshot(good).commit()
    table.append(rows(20, 30))
    assert consumer.drain().rows == list(range(30))


def test_expired_history_loses_nothing_while_the_files_that_were_read_remain(table):
    consumer = Consumer(table.folder).drain()
    for start in 10, 20, 30:
        table.append(rows(start, start + 10))
    table.expire()
    assert (sorted(consumer.drain().drain().rows), consumer.rejected) == (list(range(40)), [])


def test_expired_history_of_a_rewritten_table(table):
    consumer = Consumer(table.folder).drain()
    table.append(rows(10, 20))
    table.delete("x = 3")
    table.append(rows(20, 30))
    table.expire()
    assert sorted(consumer.drain().rows) == list(range(30))


def test_new_rows_that_were_compacted_and_vacuumed_unread_are_counted(tmp_path):
    (table := Delta(tmp_path)).append(rows(0, 10))
    consumer = Consumer(tmp_path).drain()
    table.append(rows(10, 17))
    DeltaTable(tmp_path).optimize.compact()
    DeltaTable(tmp_path).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert consumer.drain().rows == list(range(10))
    assert [(rejection.reason, rejection.count) for rejection in consumer.rejected] == [("expired", 7)]
    with pytest.raises(DataError, match="is gone"):
        read(f"{tmp_path}@v0")


def test_a_restart_within_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SMALL_FILE", 0)
    write_deltalake(tmp_path, pa.table({"x": range(150_000)}))
    with Consumer(tmp_path).running() as consumer:
        consumer.step()
    assert len(consumer.rows) < 150_000
    assert consumer.drain().rows == list(range(150_000))


def commit(folder, *actions):
    (folder / f"_delta_log/{DeltaTable(folder).version() + 1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def logged(folder, kind):
    lines = (folder / f"_delta_log/{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    return "".join(
        digits[word // 85**power % 85] for (word,) in struct.iter_unpack(">I", data) for power in (4, 3, 2, 1, 0)
    )


def test_deletion_vectors_in_a_partition_with_an_awkward_name(tmp_path):
    folder = tmp_path / "my table"
    data = pa.table({"x": range(10), "p": ["a b%20/ü"] * 10, "day": [date(2024, 3, 1)] * 10})
    write_deltalake(folder, data, partition_by=["p", "day"], configuration={"delta.enableDeletionVectors": "true"})
    consumer, add = Consumer(folder).drain(), logged(folder, "add")
    bitmap = struct.pack("<IQIIIHHI2H", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 0, 7)
    vector = {"storageType": "i", "pathOrInlineDv": z85(bitmap), "sizeInBytes": len(bitmap), "cardinality": 2}
    commit(folder, {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}})
    write_deltalake(folder, data.slice(0, 1), mode="append")
    found = read(folder)
    assert sorted(found["x"]) == [0, 1, 2, 3, 4, 5, 6, 8, 9]
    assert (set(found["p"]), set(found["day"])) == ({"a b%20/ü"}, {datetime(2024, 3, 1)})
    with open_dataset(folder, READING) as dataset:
        assert sorted(split.rows for split in dataset.splits) == [1, 8]
    assert sum(chunk.batch.num_rows for chunk in chunks_of(folder, include=("absent",))) == 9
    assert consumer.drain().rows == [*range(10), 0]
    assert paths(folder, "p = 'a'") == paths(folder, "day > 2024-03-01") == {"<memory>"}


NESTED = pa.table({"a": [1], "b": [2], "s": [{"k": 3}], "l": [[{"m": 4, "n": 5}]], "gone": [6]})
RENAMED = {"b": [1], "a": [2], "s.j": [3], "l": ['[{"o": 4}]'], "gone": [None]}


@pytest.mark.parametrize("mode", ["name", "id"])
def test_renamed_swapped_and_dropped_columns_in_delta(tmp_path, mode):
    write_deltalake(tmp_path, NESTED, configuration={"delta.columnMapping.mode": mode})
    metadata = logged(tmp_path, "metaData")
    a, b, struct, listed, gone = (schema := json.loads(metadata["schemaString"]))["fields"]
    a["name"], b["name"], struct["type"]["fields"][0]["name"] = "b", "a", "j"
    (items := listed["type"]["elementType"]["fields"]).pop()
    items[0]["name"] = "o"
    gone["metadata"] = {"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "col-99"}
    metadata["configuration"]["delta.columnMapping.maxColumnId"] = "99"
    commit(tmp_path, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    assert read(tmp_path, "b = 1") == RENAMED


@pytest.mark.parametrize("has_ids", [True, False])
def test_renamed_swapped_and_dropped_columns_in_iceberg(tmp_path, has_ids):
    table = Iceberg(tmp_path, NESTED.schema).table
    if has_ids:
        table.append(NESTED)
    else:
        pq.write_table(NESTED, tmp_path / "added.parquet")
        table.add_files([str(tmp_path / "added.parquet")])
    first = table.metadata_location
    names = [("a", "c"), ("b", "a"), ("c", "b")] if has_ids else [("a", "c")]
    for old, new in [*names, ("s.k", "j"), ("l.element.m", "o")]:
        table.update_schema().rename_column(old, new).commit()
    table.update_schema().delete_column("l.element.n").delete_column("gone").commit()
    table.update_schema().add_column("gone" if has_ids else "new", LongType()).commit()
    without_ids = {"c": [1], "b": [2], "s.j": [3], "l": RENAMED["l"], "new": [None]}
    assert read(tmp_path / "shop/orders") == (RENAMED if has_ids else without_ids)
    assert read(first)["gone"] == [6]


def test_an_unknown_delta_feature_is_refused(tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1]}))
    features = {"readerFeatures": ["futureFeature"], "writerFeatures": ["futureFeature"]}
    commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(DataError, match="futureFeature"):
        read(tmp_path)


@pytest.mark.parametrize("content", [DataFileContent.POSITION_DELETES, DataFileContent.EQUALITY_DELETES])
def test_iceberg_delete_files_are_applied_or_refused(tmp_path, content):
    (made := Iceberg(tmp_path)).append(rows(0, 5))
    (task,) = made.table.scan().plan_files()
    pq.write_table(pa.table({"file_path": [task.file.file_path] * 2, "pos": [3, 1]}), path := tmp_path / "d.parquet")
    deletes = DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=2,
        file_size_in_bytes=path.stat().st_size,
    )
    deletes.spec_id = 0
    with made.table.transaction() as transaction, transaction.update_snapshot().fast_append() as update:
        update.append_data_file(deletes)  # pyiceberg has no other way to write one.
    if content == DataFileContent.POSITION_DELETES:
        assert read(made.folder)["x"] == made.table.scan().to_arrow()["x"].to_pylist() == [0, 2, 4]
    else:
        with pytest.raises(DataError, match="equality deletes"):
            read(made.folder)


def test_a_table_that_was_moved_or_is_empty(tmp_path):
    made = Iceberg(tmp_path)
    assert (read(made.folder), Consumer(made.folder).drain().rows) == ({}, [])
    made.append(rows(0, 3))
    assert read(shutil.move(made.folder, tmp_path / "elsewhere"))["x"] == [0, 1, 2]


@pytest.mark.slow
def test_a_delta_table_in_azure(tmp_path, azure):
    client, url = azure
    write_deltalake(tmp_path, rows(0, 3))
    for path in tmp_path.rglob("*.*"):
        with client.open_output_stream(f"lake/delta/{path.relative_to(tmp_path)}") as stream:
            stream.write(path.read_bytes())
    assert read(url("delta@v0"))["x"] == [0, 1, 2]


@pytest.mark.parametrize("hours", [9, 10**5])
def test_rows_dated_ahead_of_the_clock_are_not_read_again_after_a_delete(tmp_path, hours):
    soon = datetime.now(UTC).replace(tzinfo=None) + timedelta(hours=hours)
    write_deltalake(tmp_path, pa.table({"x": [1, 2], "t": [soon] * 2}))
    consumer = Consumer(tmp_path, time="t").drain()
    DeltaTable(tmp_path).delete("x = 1")
    assert consumer.drain().rows == [1, 2]


def test_iceberg_partitions_are_pruned(tmp_path):
    data = pa.table({"x": [1, 2], "day": [date(2024, 3, 1), date(2024, 3, 2)], "shop": ["a", None]})
    made = Iceberg(tmp_path, data.schema)
    made.table.update_spec().add_identity("day").add_identity("shop").commit()
    made.append(data)
    assert [len(paths(made.folder, test)) for test in (None, "day > 2024-03-01", "shop is null")] == [2, 1, 1]
    assert read(made.folder, "day > 2024-03-01") == {"x": [2], "day": [datetime(2024, 3, 2)], "shop": [None]}


def test_int96_times_are_instants_if_the_table_says_so(tmp_path):
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    data = pa.table({"t": [noon], "s": [{"t": noon}], "local": [noon.replace(tzinfo=None)]})
    write_deltalake(tmp_path, data)
    [file], add = tmp_path.glob("*.parquet"), logged(tmp_path, "add")
    pq.write_table(data, file, use_deprecated_int96_timestamps=True, store_schema=False)
    commit(tmp_path, {"add": add | {"size": file.stat().st_size}})
    found = read(tmp_path, reading=ReadOptions(timezone="America/New_York"))
    assert found == {"t": [noon], "s.t": [noon], "local": [noon + timedelta(hours=5)]}


@pytest.mark.parametrize(
    "last", ["9999-12-31T23:59:59.999Z", "9999-12-31T23:59:59.999-08:00", "+10000-01-01T00:00:00Z"]
)
def test_delta_statistics_at_the_end_of_time(tmp_path, last):
    data = pa.table({"x": [1, 2], "until": pa.array([datetime(2024, 1, 1), datetime.max], pa.timestamp("us", "UTC"))})
    write_deltalake(tmp_path, data)
    consumer, add = Consumer(tmp_path, filter="until > 2030-01-01").drain(), logged(tmp_path, "add")
    stats = json.loads(add["stats"])
    stats["maxValues"]["until"] = last
    shutil.copy(tmp_path / add["path"], tmp_path / "copy.parquet")
    commit(tmp_path, {"add": add | {"path": "copy.parquet", "stats": json.dumps(stats)}})
    assert read(tmp_path, "until > 2030-01-01")["x"] == consumer.drain().rows == [2, 2]


@pytest.mark.parametrize("kept", [100, 1])
@pytest.mark.parametrize("appends", [1, 3, 5])
def test_an_iceberg_table_that_was_dropped_and_made_anew(tmp_path, appends, kept):
    catalog = iceberg_catalog(tmp_path)
    properties = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": kept}
    for first, count in (100, 3), (0, appends):
        made = catalog.create_table("shop.orders", rows(0, 1).schema, properties=properties)
        for x in range(first, first + count):
            made.append(rows(x, x + 1))
        catalog.drop_table("shop.orders")
    assert read(tmp_path / "shop/orders")["x"] == list(range(appends))


@pytest.mark.parametrize("location", ["./lake/shop/orders", "shop/orders", "file:{}/shop/orders", "."])
@pytest.mark.parametrize("absolute", [True, False])
def test_an_iceberg_location_that_is_spelled_unlike_its_files(tmp_path, monkeypatch, location, absolute):
    monkeypatch.chdir(tmp_path)
    warehouse = f"{tmp_path}/lake" if absolute else "lake"
    made = iceberg_catalog(tmp_path, warehouse).create_table("shop.orders", rows(0, 1).schema)
    made.append(rows(0, 3))
    metadata = tmp_path / made.metadata_location
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"location": location.format(warehouse)}))
    assert read(shutil.move("lake/shop/orders", "elsewhere"))["x"] == [0, 1, 2]


@pytest.fixture
def rest_catalog(tmp_path, monkeypatch):
    """A table, the statuses with which the catalog will next refuse it, and the paths that were asked for."""
    made, refusals, asked = Iceberg(tmp_path), [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, body = 200, {"metadata": json.loads(made.table.metadata.model_dump_json())}
            if "/config" in self.path:
                body = {"defaults": {}, "overrides": {}}
            elif refusals:
                status, body = refusals.pop(), {}
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        configuration = {"catalog": {"lake": {"uri": f"http://127.0.0.1:{server.server_port}"}}}
        monkeypatch.setattr(pyiceberg.catalog._ENV_CONFIG, "config", configuration)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield made, refusals, asked
        server.shutdown()


def test_a_catalog_that_throttles_is_asked_again(rest_catalog):
    made, refusals, _ = rest_catalog
    made.append(rows(0, 3))
    refusals += [429] * 3
    assert read("iceberg://lake/shop.orders")["x"] == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("statuses", [[429] * 5, [404]])
def test_a_follower_outlasts_a_catalogs_refusals_and_opens_it_once(rest_catalog, monkeypatch, statuses):
    monkeypatch.setattr(pacing, "POLL_SECONDS", 0.01)
    made, refusals, asked = rest_catalog
    made.append(rows(0, 3))
    with Consumer("iceberg://lake/shop.orders", follow=True).running() as consumer:
        consumer.until(lambda: len(consumer.rows) == 3)
        refusals += statuses
        consumer.until(lambda: consumer.last.outage)
        made.append(rows(3, 5))
        consumer.until(lambda: len(consumer.rows) == 5)
    assert sum("/config" in path for path in asked) == 1
