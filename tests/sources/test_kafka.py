"""Against librdkafka's mock cluster, in a process of its own. A topic there has four partitions."""

import contextlib
import io
import signal

import confluent_kafka
import pyarrow as pa
import pytest

from driftwatch.errors import DataError, OptionError
from driftwatch.sources.kafka import feed, topic
from driftwatch.sources.kafka.settings import Settings
from tests.sources.consumers import Consumer
from tests.sources.servers import Topic
from tests.support import eventually, free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def events(broker):
    return Topic(broker.address)


def arrow(rows):
    sink, table = io.BytesIO(), pa.table({"x": rows})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_json_arrow_and_bad_messages(events):
    events.send([1, b'{"x": ', arrow([2, 3]), arrow([9])[:-20], None, 4, 5])
    consumer = Consumer(events.url, filter="x < 5").drain()
    assert consumer.rows == [1, 2, 3, 4]
    assert [(rejection.reason, rejection.count) for rejection in consumer.rejected] == [("malformed", 1)] * 2
    assert "partition 0 offset 3" in consumer.rejected[1].detail


def test_partitions_are_merged_by_time_with_small_buffers_and_across_restarts(events, monkeypatch):
    monkeypatch.setattr(topic, "BUFFER_BYTES", 400_000)
    monkeypatch.setattr(feed, "_DELIVERY_BYTES", 1_000_000)
    for partition in range(3):
        events.send(range(partition, 9000, 3), partition, padding=200 * partition)
    assert Consumer(events.url).drain().rows == list(range(9000))
    consumer = Consumer(events.url)
    for rows in 1, 3000:
        with consumer.running():
            consumer.until(lambda rows=rows: len(consumer.rows) >= rows)
    assert consumer.drain().rows == list(range(9000))


def test_without_follow_it_stops_where_the_topic_ended_at_the_start(events):
    events.send([1, 2])
    with Consumer(events.url).running() as consumer:
        consumer.step()
        events.send([3])
        while consumer.step():
            pass
    assert consumer.rows == [1, 2]
    assert consumer.drain().rows == [1, 2, 3]


def test_the_group_follows_what_was_acknowledged(broker, events):
    events.send([1, 2, 3], partition=2)
    Consumer(events.url).drain()
    observer = confluent_kafka.Consumer({"bootstrap.servers": broker.address, "group.id": "driftwatch-test"})
    with contextlib.closing(observer):
        eventually(lambda: observer.committed([confluent_kafka.TopicPartition(events.name, 2)], 30)[0].offset == 3)
    events.send([4], partition=2)
    assert Consumer(events.url, settings={"group.id": "driftwatch-test"}).drain().rows == [4]
    assert Consumer(events.url).drain().rows == [1, 2, 3, 4]


def test_starting_at_the_end_is_remembered_and_a_new_partition_starts_at_its_beginning(events):
    events.send([1])
    consumer = Consumer(events.url, settings={"auto.offset.reset": "latest"}).drain()
    events.send([2])
    events.send([3], partition=3)
    del consumer.offsets[f"kafka:{events.name}:3"]
    assert consumer.drain().rows == [2, 3]


@pytest.mark.parametrize("while_running", [False, True])
def test_expired_messages_are_reported(events, while_running):
    events.send([0])
    consumer = Consumer(events.url).drain()
    consumer.follow = True
    if not while_running:
        events.send(range(1, 800), padding=10_000)  # The mock cluster keeps 5 MB of a partition.
    with consumer.running():
        consumer.step()
        if while_running:
            events.send(range(1, 800), padding=10_000)
        consumer.until(lambda: 799 in consumer.rows)
    (loss,) = consumer.rejected
    assert loss.reason == "expired"
    assert "expired unread" in loss.detail
    assert consumer.rows == [0, *range(1 + loss.count, 800)]


def test_a_follower_waits_out_an_outage(broker, events, monkeypatch):
    monkeypatch.setattr(topic, "REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(feed, "REFRESH_SECONDS", 0.1)
    with Consumer(events.url, follow=True).running() as consumer:
        events.send([1])
        consumer.until(lambda: consumer.rows)
        broker.send_signal(signal.SIGSTOP)
        try:
            consumer.until(lambda: consumer.last.outage)
        finally:
            broker.send_signal(signal.SIGCONT)
        events.send([2], partition=1)
        consumer.until(lambda: len(consumer.rows) > 1)
    assert (consumer.rows, consumer.last.outage) == ([1, 2], None)


def test_no_broker_is_an_error_without_follow(monkeypatch):
    monkeypatch.setattr(topic, "REQUEST_SECONDS", 0.5)
    with pytest.raises(DataError, match=r"/events cannot be read.*refused"):
        Consumer(f"kafka://127.0.0.1:{free_port()}/events").drain()


def test_settings_pass_through_and_are_never_shown(monkeypatch):
    monkeypatch.setenv("DRIFTWATCH_KAFKA_SASL_PASSWORD", "hunter2")
    monkeypatch.setenv("DRIFTWATCH_KAFKA_SASL_USERNAME", "someone")
    settings = Settings.parse("kafka://127.0.0.1:1/events", "orders", {"sasl.username": "me"})
    expected = {"sasl.password": "hunter2", "sasl.username": "me", "group.id": "driftwatch-orders"}
    assert expected.items() <= settings.consumer_config().items()
    assert "hunter2" not in repr(settings)
    for url, given in ("kafka://127.0.0.1:1/events", {"security.protocol": "s3cret"}), ("kafka://me:s3cret@x/y", {}):
        with pytest.raises(OptionError) as caught:
            Consumer(url, settings=given).drain()
        assert "s3cret" not in str(caught.value)
