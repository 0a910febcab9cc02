"""SQLite, DuckDB and a real PostgreSQL server, beyond the contract."""

import contextlib
import sqlite3
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from click.testing import CliRunner

import driftwatch as dw
from driftwatch.cli.main import commands
from driftwatch.errors import DataError, OptionError
from driftwatch.options import FitOptions
from driftwatch.sources import pacing
from driftwatch.sources.base import Selection
from driftwatch.sources.registry import open_source
from driftwatch.sources.sql import sqlite
from driftwatch.sources.sql.relation import Relation
from tests.sources import servers
from tests.sources.consumers import READING, Consumer, read, save, tables_at


class Sqlite:
    def __init__(self, folder):
        self._path, self.url = folder / "shop.db", f"sqlite:///{folder}/shop.db"

    def execute(self, *statements):
        with contextlib.closing(sqlite3.connect(self._path)) as connection:
            connection.executescript(";".join(statements))


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_CELLS_AT_ONCE", 6)
    made = Sqlite(tmp_path) if request.param == "sqlite" else request.getfixturevalue(request.param)
    made.execute("drop table if exists a", "create table a (x integer, t timestamp)")
    return made


def insert(database, *rows):
    """Rows of a number and a minute."""
    spelled = (f"'{datetime(2024, 3, 1) + timedelta(minutes=at)}'" if at is not None else "null" for _, at in rows)
    database.execute(
        "insert into a (x, t) values " + ", ".join(f"({x}, {t})" for (x, _), t in zip(rows, spelled, strict=True))
    )


def test_rows_that_commit_out_of_order_share_a_time_or_are_equal(database):
    consumer = Consumer(f"{database.url}?table=a", time="T")
    insert(database, *((x, x) for x in range(60)), (60, 59), (61, None))
    consumer.drain()
    insert(database, (62, 59), (63, 50), (60, 59), (64, 60), (65, None))
    database.execute("alter table a add column y integer default 1")
    assert sorted(consumer.drain().drain().rows) == sorted([*range(66), 60])


@pytest.mark.slow
def test_an_unchanged_table_is_not_counted_again(postgres, monkeypatch):
    postgres.execute(
        "drop table if exists a", "create table a (x integer, t timestamp) with (autovacuum_enabled = off)"
    )
    insert(postgres, *((x, x) for x in range(60)))
    consumer, counts = Consumer(f"{postgres.url}?table=a", time="t").drain(), []
    monkeypatch.setattr(Relation, "count_before", lambda *_: counts.append(1) or 0)
    for _ in range(5):  # Whatever else the server does in between may bring one more count.
        consumer.drain()
    assert len(counts) <= 1
    counts.clear()
    insert(postgres, (60, 0))
    consumer.drain()
    assert counts


def test_a_restart_among_rows_of_one_time(database):
    consumer = Consumer(f"{database.url}?table=a&lag=0", time="t")
    insert(database, *((x, x // 10) for x in range(20)))
    while len(consumer.rows) < 20:
        with consumer.running():
            consumer.until(lambda before=len(consumer.rows): len(consumer.rows) > before)  # noqa: B008
    assert sorted(consumer.drain().rows) == list(range(20))


def test_a_row_from_the_future_hides_no_other_and_old_hashes_are_forgotten(database):
    consumer = Consumer(f"{database.url}?table=a&lag=2m", time="t")
    insert(database, (-1, 10**8), (-2, 10**9))
    for x in range(10):
        insert(database, (x, x))
        consumer.drain()
    assert sorted(consumer.rows) == list(range(-2, 10))
    assert len(consumer.offsets) <= 6


@pytest.mark.parametrize(("key", "declaration"), [("&key=x", ""), ("", "primary key")])
def test_a_key_keeps_an_updated_row_from_counting_again(database, key, declaration):
    database.execute("drop table a", f"create table a (x integer {declaration}, t timestamp)")
    consumer = Consumer(f"{database.url}?table=a&cursor=x{key}")
    insert(database, (1, 0), (3, 0))
    consumer.drain()
    database.execute("update a set t = null", "insert into a values (2, null)")
    assert consumer.drain().rows == [1, 3, 2]


def test_a_sequence_that_starts_again_is_read_again_but_no_other_change_is(database):
    database.execute("drop table a", "create table a (x integer primary key, t timestamp)")
    consumer = Consumer(f"{database.url}?table=a&cursor=x&lag=5")
    insert(database, *((x, 0) for x in range(60)))
    consumer.drain()
    database.execute("delete from a where x < 20 or x > 40")
    assert len(consumer.drain().rows) == 60
    database.execute("delete from a")
    insert(database, *((x, 1) for x in range(70)))
    assert consumer.drain().drain().rows[60:] == list(range(70))


def test_times_with_a_blank_follow_those_with_a_t(tmp_path):
    (database := Sqlite(tmp_path)).execute("create table a (x integer, t timestamp)")
    database.execute("insert into a values (1, '2024-03-01T01:00:00'), (2, '2024-03-01T02:00:00')")
    consumer = Consumer(f"{database.url}?table=a&cursor=t").drain()
    insert(database, (3, 180))
    assert consumer.drain().rows == [1, 2, 3]


def test_a_query_as_people_type_it(database):
    insert(database, (1, 0), (2, 5000))
    for ending in ";", " -- the end":
        assert read(f"{database.url}?query=select x + 1 as y from a where x >= 2 and 'a%' like '%'{ending}") == {
            "y": [3]
        }
    assert read(f"{database.url}?query=select * from a", "t > 2024-03-03")["t"] == [datetime(2024, 3, 4, 11, 20)]


@pytest.mark.parametrize(
    "parameter",
    [
        "query=delete from a returning *",
        "query=with d as (delete from a returning *) select * from d",
        "query=select 1) q; commit; delete from a; select * from (select 1",
        'table=a"; delete from a; --',
        "table=absent",
    ],
)
def test_nothing_can_write(database, parameter):
    insert(database, (1, 0))
    with pytest.raises(DataError) as caught:
        read(f"{database.url}?{parameter}")
    assert (type(caught.value), read(f"{database.url}?table=a")["x"]) == (DataError, [1])


def test_mistakes_in_an_address_are_named(database):
    insert(database, (1, 0))
    mistakes = {"": "either", "?table=a&cursor=y": "no column 'y'", "?table=a&cursor=t&lag=5": "a duration"}
    for ending, message in mistakes.items():
        with pytest.raises(OptionError, match=message):
            Consumer(database.url + ending).drain()
    with pytest.raises(DataError, match="does not sort by time"):
        Consumer(f"{database.url}?query=select x, '1/3/2024' as t from a", time="t").drain()
    once = Consumer(f"{database.url}?table=a").drain()
    with pytest.raises(OptionError, match="--time-column"):
        once.drain()


def test_tables_and_views_are_listed_with_addresses_that_read_them(database):
    insert(database, (1, 0))
    odd = '"b&c=%20 ""d"".e"'
    database.execute(f"create view {odd} as select 2 as x")
    found = tables_at(f"{database.url}?cursor=x")
    assert [read(found[name])["x"] for name in ("a", odd)] == [[1], [2]]
    assert (list(found), tables_at(found["a"])) == (sorted(found), {"": found["a"]})
    database.execute(f"drop view {odd}")


@pytest.mark.slow
def test_postgres_lists_schemas_but_no_partitions(postgres):
    postgres.execute(
        "create schema sales",
        "create table sales.orders (x integer) partition by list (x)",
        "create table sales.orders_1 partition of sales.orders for values in (1)",
        "create materialized view sales.totals as select 2 as x",
        "create table totals as select 3 as x",
    )
    assert list(tables_at(f"{postgres.url}?schema=sales")) == ["orders", "totals"]
    found = tables_at(postgres.url)
    assert [name for name in found if name.startswith(("sales.", "pg_", "information_"))] == [
        "sales.orders",
        "sales.totals",
    ]
    assert [read(found[name])["x"] for name in ("sales.totals", "totals")] == [[2], [3]]
    with pytest.raises(DataError, match="no such schema"):
        tables_at(f"{postgres.url}?schema=absent")


def pieces_of(address, filter=None, **options):
    options = FitOptions.parse({"time_column": "t", "window": "1d"} | options)
    with (source := open_source(address, options, filter)).resources:
        return [piece.id for piece in source.look(options, None, None, False).pieces]


def test_a_change_in_a_column_that_is_not_needed_changes_no_piece(database):
    database.execute("alter table a add column note text", "alter table a add column shop text")
    insert(database, (1, 0), (2, 5000))
    address = f"{database.url}?table=a"
    choices = [{"ignore": ["NOTE"]}, {"columns": ["x"]}, {}, {"columns": ["x"], "by": "note"}]
    choices.append({"ignore": ["note"], "filter": "note is null"})
    before = [pieces_of(address, **choice) for choice in choices]
    database.execute("update a set note = 'late' where x = 2")
    after = [pieces_of(address, **choice) for choice in choices]
    assert [len(set(old) - set(new)) for old, new in zip(before, after, strict=True)] == [0, 0, 1, 1, 1]


def test_a_table_without_a_time_column_is_one_piece(database):
    insert(database, (1, 0), (2, 5000))
    with (source := open_source(f"{database.url}?table=a", READING, None)).resources:
        [splits] = source.open(source.look(FitOptions(), None, None, False).pieces, source.resources)
    assert [split.rows for split in splits] == [2]


def test_a_column_that_is_not_needed_is_not_fetched(database):
    insert(database, *((x * 37 % 101, x) for x in range(1, 200)))
    overflow = "abs(cast(x - x - 9223372036854775807 as bigint) - 1)"
    address = f"{database.url}?query=select x, t, {overflow} as costly from a"
    with pytest.raises(DataError, match=r"(?i)overflow|out of range"):
        dw.compare(address, address)
    for options in {"ignore": ["costly"]}, {"columns": ["x"]}:
        result = dw.compare(address, address, **options)
        assert (result.status, [note for note in result.notes if "costly" in note]) == ("ok", [])
    with pytest.raises(DataError, match="Did you mean 'costly'"):
        dw.compare(address, address, columns=["x", "costy"])
    with (source := open_source(address, READING, "x = 37")).resources:
        batches = [each.batch for each in source.follow(Selection((), time="t"), {}, False) if each.batch]
    assert [row for batch in batches for row in batch.to_pylist()] == [
        {"t": datetime(2024, 3, 1) + timedelta(minutes=minute)} for minute in (1, 102)
    ]


def test_offsets_keep_their_meaning_once_a_column_is_ignored(database):
    insert(database, (1, 0), (2, 1))
    offsets = Consumer(address := f"{database.url}?table=a&cursor=x").drain().offsets
    insert(database, (3, 2))
    with (source := open_source(address, READING, None)).resources:
        deliveries = list(source.follow(Selection(exclude=("t",)), offsets, False))
    assert [each.batch.to_pydict() for each in deliveries if each.batch] == [{"x": [3]}]


def test_sqlite_columns_that_start_empty_or_mix_types(tmp_path):
    (database := Sqlite(tmp_path)).execute(
        "create table a (r real, m, b boolean)", "insert into a values (null, 1, 1), (0.5, 'x', 0)"
    )
    assert read(f"{database.url}?table=a") == {"r": [None, 0.5], "m": ["1", "x"], "b": [True, False]}
    with pytest.raises(DataError, match="unable to open"):
        read(f"sqlite:///{tmp_path}/absent.db?table=a")
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.slow
def test_postgres_types_mean_what_they_mean_in_parquet(postgres, tmp_path):
    postgres.execute("create domain price as numeric(9, 2)", "create type mood as enum ('good')")
    identifier = uuid.uuid4()
    values = {
        "12.10::price": [Decimal("12.10")],
        "9007199254740993::numeric": [Decimal(2**53 + 1)],
        f"'{identifier}'::uuid": pa.array([identifier.bytes], pa.uuid()),
        """'{"a": 1}'::jsonb""": pa.array(['{"a": 1}'], pa.json_()),
        "array[1.5, 2]": [[1.5, 2]],
        "array['a', 'b']::varchar[]": [["a", "b"]],
        "'1 day 90 seconds'::interval": [timedelta(1, 90)],
        "'2.50'::money": [2.5],
        "'10.0.0.1/8'::inet": ["10.0.0.1/8"],
        "'good'::mood": ["good"],
        "'2024-03-01'::date": [date(2024, 3, 1)],
        "'2024-03-01 02:00+02'::timestamptz": [datetime(2024, 3, 1)],
        "'infinity'::timestamptz": [None],
    }
    query = "select " + ", ".join(f"{value} as c{index}" for index, value in enumerate(values))
    parquet = save(tmp_path / "a.parquet", {f"c{index}": column for index, column in enumerate(values.values())})
    assert read(f"{postgres.url}?query={query}") == read(parquet)


@pytest.mark.slow
def test_a_function_that_writes_is_refused(postgres):
    postgres.execute("create sequence counter")
    with pytest.raises(DataError, match="read-only transaction"):
        read(f"{postgres.url}?query=select nextval('counter')")


@pytest.mark.slow
def test_a_slow_transaction_and_a_lost_connection(monkeypatch):
    monkeypatch.setattr(pacing, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(pacing, "LAST_RETRY_SECONDS", 0.1)
    with servers.postgres_server() as server:
        server.execute("create table a (x serial, padding text)")
        with Consumer(f"{server.url}?table=a&cursor=x&lag=10", follow=True).running() as consumer:
            with server.connect(autocommit=False) as slow, slow.cursor() as cursor:
                cursor.execute("insert into a default values")
                server.execute("insert into a default values")
                consumer.until(lambda: consumer.rows)
                slow.commit()
            consumer.until(lambda: len(consumer.rows) == 2)
            server.execute("insert into a (padding) select repeat('.', 1000) from generate_series(1, 40000)")
            consumer.until(lambda: len(consumer.rows) > 2)
            assert len(consumer.rows) < 20_000  # It streams, so the server is stopped in the middle of a scan.
            server.execute(
                "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'driftwatch'"
            )
            consumer.until(lambda: consumer.last.outage)
            server.stop()
            consumer.until(lambda: "refused" in (consumer.last.outage or ""))
            server.start()
            consumer.until(lambda: len(consumer.rows) >= 40_002)
    assert consumer.rows == [2, 1, *range(3, 40_003)]


@pytest.mark.slow
def test_no_command_prints_or_stores_the_password(postgres, tmp_path, monkeypatch):
    days = "timestamp '2024-03-01' + n * interval '10 minutes'"
    postgres.execute(f"create table b as select n * 37 % 101 as x, {days} as t from generate_series(0, 1439) n")
    data = f"postgresql://reader:{postgres.PASSWORD}@127.0.0.1:{postgres.port}/postgres?table=b"
    monkeypatch.chdir(tmp_path)
    daily = ["--time-column", "t", "--window", "1d"]
    for arguments in (
        ["compare", data, data, "--report", "compare.html", "--textfile", "compare.prom"],
        ["monitor", data, data, *daily, "--state", "state", "--report", "monitor.html"],
    ):
        done = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        assert "hunter2" not in done.output
    assert "/postgres?table=b" in (tmp_path / "compare.html").read_text()
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*.*"))


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "SQL_ASCII"])
def test_a_database_in_another_encoding(postgres, encoding):
    postgres.execute(f"create database \"{encoding}\" encoding '{encoding}' locale 'C' template template0")
    url = f"{postgres.url.removesuffix('postgres')}{encoding}"
    query = "select 'Z' || chr(252) || 'rich' as \"città\""
    if encoding == "SQL_ASCII":  # It has no encoding to convert from.
        query = "select convert_from('\\xfc', 'LATIN1') as city"
        with pytest.raises(DataError, match='invalid byte sequence for encoding "UTF8"'):
            read(f"{url}?query={query}")
    else:
        assert read(f"{url}?query={query}") == {"città": ["Zürich"]}
