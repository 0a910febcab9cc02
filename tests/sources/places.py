"""Every kind of source, as a place to which a test can add rows. A new source is one more function here."""

import itertools
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import csv, feather

import examples.numpy_source  # noqa: F401 - registers itself
from driftwatch.monitor.store import Store
from driftwatch.sources.base import Selection
from driftwatch.sources.http.inbox import Inbox, Pushed
from tests.sources import servers
from tests.sources.consumers import READING, parquet_bytes

PLACES = []


@dataclass
class Place:
    add: Callable[[pa.Table], Any]
    address: Callable[[], Any]
    secret: str = "hunter2"


def place(*abilities, slow=False):
    """Register a function that makes a `Place`. It may give a "snapshot", "resume" a feed, and "wait" for more."""

    def register(make):
        PLACES.append((abilities, pytest.param(make, id=make.__name__, marks=[pytest.mark.slow] * slow)))
        return make

    return register


EVERYTHING = "snapshot", "resume", "wait"


def folder_of(folder, suffix, write):
    numbers = itertools.count()

    def add(rows):
        draft = folder / "_draft" / f"rows{suffix}"
        draft.parent.mkdir(exist_ok=True)
        write(rows, draft)
        draft.rename(folder / f"part-{next(numbers)}{suffix}")

    return Place(add, lambda: str(folder))


def in_memory(convert):
    tables = []
    return Place(tables.append, lambda: convert(tables))


@place(*EVERYTHING)
def parquet_folder(folder, request):
    return folder_of(folder, ".parquet", pq.write_table)


@place(*EVERYTHING)
def arrow_folder(folder, request):
    return folder_of(folder, ".arrow", feather.write_feather)


@place(*EVERYTHING)
def growing_csv_file(folder, request):
    def add(rows):
        with (folder / "rows.csv").open("ab") as file:
            csv.write_csv(rows, file, csv.WriteOptions(include_header=not file.tell()))

    return Place(add, lambda: folder / "rows.csv")


@place("snapshot", "resume")
def arrow_table(folder, request):
    return in_memory(pa.concat_tables)


@place("snapshot", "resume")
def iterator_of_frames(folder, request):
    return in_memory(lambda tables: (table.to_pandas() for table in tables))


@place("snapshot", "resume")
def dask_frame(folder, request):
    return in_memory(lambda tables: dd.from_pandas(pa.concat_tables(tables).to_pandas(), chunksize=50))


@place("snapshot", "resume")
def arrow_dataset(folder, request):
    return Place(parquet_folder(folder, request).add, lambda: ds.dataset(folder))


@place(*EVERYTHING)
def example(folder, request):
    def write(rows, path):
        np.savez(path, x=rows["x"], t=rows["t"], price=rows["price"], shop=rows["shop"].to_pylist())

    return Place(folder_of(folder, ".npz", write).add, lambda: f"npz://{folder}")


def in_store(client, bucket, url, secret="hunter2"):
    numbers, prefix = itertools.count(), uuid.uuid4().hex

    def add(rows):
        with client.open_output_stream(f"{bucket}/{prefix}/{next(numbers)}.parquet") as stream:
            stream.write(parquet_bytes(rows))

    return Place(add, lambda: url(prefix), secret)


@place(*EVERYTHING, slow=True)
def s3(folder, request):
    port, client = request.getfixturevalue("minio")
    return in_store(client, "lake", lambda prefix: servers.s3_url(port, prefix), servers.SECRET)


@place("resume", "wait", slow=True)
def kafka(folder, request):
    topic = servers.Topic(request.getfixturevalue("broker").address)

    def add(rows):
        topic.send(rows.to_pandas().to_json(orient="records", lines=True, date_format="iso").splitlines())

    return Place(add, lambda: topic.url)


@place("resume", "wait")
def pushed(folder, request):
    store = Store()
    inbox = Inbox(lambda: store)

    def add(rows):
        with (source := Pushed(inbox, READING)).resources:
            if not inbox.reader:  # It takes rows only while it is being followed.
                source.follow(Selection(), {}, wait=True)
            inbox.push(rows.to_pandas().to_csv(index=False).encode(), "csv")

    return Place(add, lambda: inbox)
