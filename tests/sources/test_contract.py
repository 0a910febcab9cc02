"""What every source promises, tried on each of them."""

import pickle
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from driftwatch.errors import DataError, OptionError
from driftwatch.options import ReadOptions
from driftwatch.sources import folders, pacing
from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.plain import concat
from tests.sources.consumers import READING, Consumer, read
from tests.sources.places import PLACES

START = datetime(2024, 3, 1)


def rows(start, stop):
    numbers = range(start, stop)
    return pa.table(
        {
            "x": numbers,
            "t": [START + timedelta(hours=number) for number in numbers],
            "price": [number + 0.5 for number in numbers],
            "shop": [["Köln", "大阪"][number % 2] for number in numbers],
        }
    )


def sources_that(ability):
    makers = [maker for abilities, maker in PLACES if ability in abilities]
    return pytest.mark.parametrize("place", makers, indirect=True)


@pytest.fixture
def place(request, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "S3_POLL_SECONDS", 0.05)
    monkeypatch.setattr(pacing, "POLL_SECONDS", 0.05)
    made = request.param(tmp_path, request)
    made.add(rows(0, 50))
    made.add(rows(50, 100))
    return made


def table_of(splits, selection):
    return concat([chunk.batch for split in splits for chunk in split.read(selection)])


@pytest.mark.slow
@sources_that("snapshot")
def test_a_snapshot_has_every_row_on_every_pass_and_in_another_process(place):
    with open_dataset(place.address(), READING) as dataset:
        first = table_of(dataset.splits, Selection(time="t"))
        place.add(rows(100, 110))
        assert table_of(pickle.loads(pickle.dumps(dataset.splits)), Selection(time="t")).equals(first)
        for split in dataset.splits:
            assert split.rows in (None, table_of([split], Selection()).num_rows)
            assert place.secret not in dataset.name + split.path + repr(split)
    assert first.sort_by("x").to_pydict() == rows(0, 100).to_pydict()


@pytest.mark.slow
@sources_that("snapshot")
def test_a_snapshot_gives_the_columns_and_rows_that_are_asked_for(place):
    assert list(read(place.address(), exclude=("t", "Shop"))) == ["x", "price"]
    found = read(place.address(), "t >= 2024-03-03 and t < 2024-03-03T05:00 and shop = 'Köln'", include=("X", "absent"))
    assert {name: sorted(values) for name, values in found.items()} == {"X": [48, 50, 52]}
    local = read(place.address(), "t = 2024-03-03T02:00", ReadOptions(timezone="Asia/Tokyo"), include=("x",))
    assert local == {"x": [50]}
    assert not any(read(place.address(), "t > 2030-01-01").values())
    with pytest.raises(OptionError, match="did you mean 'price'"):
        read(place.address(), "prize > 1")


@pytest.mark.slow
@sources_that("resume")
def test_a_feed_gives_each_row_once_however_often_it_restarts(place):
    consumer = Consumer(place.address)
    for added in 100, 150:
        while len(consumer.rows) < added:
            with consumer.running():
                consumer.until(lambda before=len(consumer.rows): len(consumer.rows) > before)  # noqa: B008
        assert sorted(consumer.drain().rows) == list(range(added))
        place.add(rows(added, added + 50))
    assert not consumer.rejected
    assert place.secret not in str(consumer.offsets)


@sources_that("resume")
def test_a_feed_is_filtered(place):
    consumer = Consumer(place.address, filter="shop = 'Köln' and price > 40").drain()
    place.add(rows(100, 110))
    assert sorted(consumer.drain().rows) == list(range(40, 110, 2))


@pytest.mark.slow
@sources_that("wait")
def test_a_follower_says_that_it_is_idle_and_gets_new_rows(place):
    with Consumer(place.address, follow=True).running() as consumer:
        consumer.until(lambda: len(consumer.rows) >= 100 and consumer.last.batch is None)
        place.add(rows(100, 110))
        consumer.until(lambda: len(consumer.rows) >= 110)
        consumer.idle(2)
    assert (sorted(consumer.rows), consumer.last.outage) == (list(range(110)), None)


@pytest.mark.parametrize("address", ["kafka://me:hunter2@127.0.0.1:1/orders", "gopher://me:hunter2@127.0.0.1:1/x"])
def test_an_address_without_a_snapshot_is_refused_without_its_password(address):
    with pytest.raises(DataError, match="://") as caught:
        read(address)
    assert "hunter2" not in str(caught.value)
