import pytest

from tests.sources import servers
from tests.support import free_port


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    port = free_port()
    with servers.minio_server(tmp_path_factory.mktemp("minio"), port) as client:
        yield port, client


@pytest.fixture(scope="module")
def broker():
    with servers.kafka_broker() as process:
        yield process
