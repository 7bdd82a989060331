import uuid

import pytest
import s3fs

from tests.servers import Cluster, FlakyProxy, WebServer, s3_options, s3_server


@pytest.fixture(scope="session")
def s3_port():
    with s3_server() as port:
        yield port


@pytest.fixture
def s3(s3_port):
    """A new bucket behind a proxy that counts requests and can fail them."""
    with FlakyProxy(s3_port) as proxy:
        proxy.options = s3_options(proxy.port)
        proxy.fs = s3fs.S3FileSystem(**s3_options(s3_port), use_listings_cache=False)
        proxy.url = f"s3://bucket-{uuid.uuid4().hex}"
        proxy.fs.call_s3("create_bucket", Bucket=proxy.url.removeprefix("s3://"))
        yield proxy


@pytest.fixture
def web(tmp_path):
    """An HTTP server of the files in `tmp_path`."""
    with WebServer(tmp_path) as server:
        yield server


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Makes `tmp_path` the working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def _running_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def cluster(_running_cluster):
    """Two worker processes, with a client that is the default during the test."""
    with _running_cluster.connect():
        yield _running_cluster
