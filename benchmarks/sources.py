"""Each source beside its own library's plain scan, and beside the same rows in Parquet.

    python -m benchmarks.sources [--rows N] [--postgres URL] [NAME...]

The budget of a source is 1.5 times its library's scan, plus what the rows cost from Parquet. With --postgres, the table
driftwatch_benchmark is made in that database, and dropped afterwards.
"""

import argparse
import contextlib
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi
from deltalake import write_deltalake
from pyarrow import orc
from pyiceberg.catalog.sql import SqlCatalog

from benchmarks import meter
from benchmarks.harness import categories, floats, print_table

TABLE = "driftwatch_benchmark"
SCANS = {
    "delta": "import deltalake; rows = deltalake.DeltaTable(at).scan()",
    "iceberg": "from pyiceberg.table import StaticTable; "
    "rows = StaticTable.from_metadata(at).scan().to_arrow_batch_reader()",
    "orc": "from pyarrow import orc; f = orc.ORCFile(at); rows = map(f.read_stripe, range(f.nstripes))",
    "avro": "import fastavro; rows = fastavro.reader(open(at, 'rb'))",
    "sqlite": f"import sqlite3; rows = sqlite3.connect(at).execute('select * from {TABLE}')",
    "postgresql": "from adbc_driver_postgresql import dbapi; c = dbapi.connect(at); k = c.cursor(); "
    f"k.execute('select * from {TABLE}'); rows = k.fetch_record_batch()",
}


def parts(rows: int, seed: int = 1) -> Iterator[pa.Table]:
    """Eight columns of numbers and two of text."""
    for start in range(0, rows, 500_000):
        rng, size = np.random.default_rng([seed, start]), min(500_000, rows - start)
        tables = (
            floats(rng, size, 8).cast(pa.schema({f"x{i}": pa.float64() for i in range(8)})),
            categories(rng, size, 2),
        )
        yield pa.table({name: table[name] for table in tables for name in table.column_names})


def write(name: str, folder: Path, rows: int, postgres: str) -> tuple[str, str]:
    """What the library opens, and driftwatch's address."""
    path, schema = folder / f"rows.{name}", next(parts(1)).schema
    if name in ("parquet", "orc"):
        with pq.ParquetWriter(path, schema) if name == "parquet" else orc.ORCWriter(path) as writer:
            for part in parts(rows):
                writer.write(part)
    elif name == "delta":
        for part in parts(rows):
            write_deltalake(path, part, mode="append")
    elif name == "iceberg":
        catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
        catalog.create_namespace("lake")
        table = catalog.create_table("lake.rows", schema)
        for part in parts(rows):
            table.append(part)
        return table.metadata_location, table.location()
    elif name == "avro":
        fields = [
            {"name": column, "type": ["null", "double" if "x" in column else "string"]} for column in schema.names
        ]
        with path.open("wb") as file:
            records = (record for part in parts(rows) for record in part.to_pylist())
            fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, records)
    elif name == "sqlite":
        with contextlib.closing(sqlite3.connect(path)) as connection:
            for part in parts(rows):
                part.to_pandas().to_sql(TABLE, connection, index=False, if_exists="append")
        return str(path), f"sqlite:///{path}?table={TABLE}"
    else:
        with (
            dbapi.connect(postgres, autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            batches = (batch for part in parts(rows) for batch in part.to_batches())
            cursor.adbc_ingest(TABLE, pa.RecordBatchReader.from_batches(schema, batches))
        return postgres, f"{postgres}{'&' if '?' in postgres else '?'}table={TABLE}"
    return str(path), str(path)


def drop(postgres: str) -> None:
    with dbapi.connect(postgres, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(f"drop table {TABLE}")


def cost(*arguments: object) -> meter.Usage:
    used = meter.run([sys.executable, *arguments])
    if used.code not in (0, 1) or "Traceback" in used.errors:
        raise SystemExit(used.errors)
    return used


def measure(names: list[str], rows: int, postgres: str, folder: Path) -> Iterator[list[str]]:
    pq.write_table(next(parts(50_000, seed=0)), reference := folder / "reference.parquet")
    compare = "-m", "driftwatch", "compare", "--workers", "1", reference
    current, _ = write("parquet", folder, rows, postgres)
    cost(*compare, current)  # Compiles, if need be.
    parquet = cost(*compare, current)
    yield ["parquet", "", f"{parquet.cpu:.1f}", "", f"{parquet.mib:.0f}"]
    for name in names:
        with tempfile.TemporaryDirectory(dir=folder) as own, contextlib.ExitStack() as cleanup:
            opened, address = write(name, Path(own), rows, postgres)
            if name == "postgresql":
                cleanup.callback(drop, postgres)
            scan = cost("-c", f"import sys; at = sys.argv[1]; {SCANS[name]}\nfor _ in rows: pass", opened)
            used = cost(*compare, address)
        yield [name, f"{scan.cpu:.1f}", f"{used.cpu:.1f}", f"{1.5 * scan.cpu + parquet.cpu:.1f}", f"{used.mib:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(SCANS)}")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--postgres", metavar="URL", default="")
    given = parser.parse_args()
    names = given.names or [name for name in SCANS if given.postgres or name != "postgresql"]
    with tempfile.TemporaryDirectory() as folder:
        headings = ["Source", "Plain scan, CPU s", "`compare`, CPU s", "Budget", "MiB"]
        print_table(headings, measure(names, given.rows, given.postgres, Path(folder)))


if __name__ == "__main__":
    main()
