import os
import signal
import uuid

import fsspec
import hypothesis
import pytest
import s3fs

from tests.places import Place
from tests.servers import ArrowDisk, Cluster, FlakyProxy, WebServer, s3_options, s3_server

# No test may reach beyond loopback, or use the keys of whoever runs it.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell mutes it for a background job
hypothesis.settings.register_profile("untimed", deadline=None)
hypothesis.settings.load_profile("untimed")
fsspec.register_implementation("arrowdisk", ArrowDisk, clobber=True)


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
def place(request, tmp_path):
    """An empty folder on the file system that an indirect parameter names. See `places.on`."""
    cache, _, kind = request.param.rpartition("::")
    disk = fsspec.filesystem("file", auto_mkdir=True)
    folder, options = tmp_path / "place", {}
    folder.mkdir()
    if kind == "s3":
        server = request.getfixturevalue("s3")
        found, options = Place(server.url, server.fs, server.url), server.options
    elif kind == "memory":
        url = f"memory://{uuid.uuid4().hex}"
        found = Place(url, fsspec.filesystem("memory"), url)
    elif kind == "http":
        found = Place(f"{request.getfixturevalue('web').url}/place", disk, str(folder))
    else:
        found = Place(f"{'' if kind == 'disk' else kind + '://'}{folder}", disk, str(folder))
    if cache:
        found.url = f"{cache}::{found.url}"
        options = {kind: options, cache: {"cache_storage": str(tmp_path / "cache")}}
    found.options = {"storage_options": options}
    return found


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
