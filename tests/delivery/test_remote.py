"""Shipping to a real S3 server on loopback, through outages, and never showing a password."""

import json
import socket
import threading
import time

import boto3
import fsspec
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from regrow.delivery import ship as shipping
from regrow.delivery.ship import ship
from regrow.errors import InputError
from tests.plant import Plant, first_rows, rows


class Store:
    """moto's S3 behind a switch: `fails` is given each request, and says whether to answer 503."""

    def __init__(self):
        self.app, self.fails = DomainDispatcherApplication(create_backend_app), lambda request: False

    def __call__(self, request, respond):
        if self.fails(request):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond("503 Service Unavailable", [])
            return []
        return self.app(request, respond)

    def buckets(self):
        return [each["Name"] for each in self.client.list_buckets()["Buckets"]]

    def version(self, name="pump"):
        pointer = self.client.get_object(Bucket=self.bucket, Key=f"models/{name}/current.json")
        return json.load(pointer["Body"])["version"]


@pytest.fixture
def store(monkeypatch, tmp_path):
    store = Store()
    server = make_server("127.0.0.1", 0, store, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    store.endpoint = f"http://127.0.0.1:{server.port}"
    variables = {
        "AWS_ENDPOINT_URL_S3": store.endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "AWS_MAX_ATTEMPTS": "1",  # so that every retry is regrow's
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setattr(shipping, "RETRY_SECONDS", (0, 0))
    store.client, store.bucket = boto3.client("s3", endpoint_url=store.endpoint), f"b{server.port}"
    store.client.create_bucket(Bucket=store.bucket)
    store.url = f"s3://{store.bucket}/models"
    yield store
    server.shutdown()


@pytest.fixture
def port(store, monkeypatch):
    """A socket in the server's place. It refuses until it is told to listen, and never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        # Unlike variables, these stay with a step that is left behind and outlasts the test.
        options = {"endpoint_url": f"http://127.0.0.1:{port.getsockname()[1]}", "key": "a", "secret": "b"}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        yield port


def test_a_mistyped_bucket_is_not_created(store, release, caplog):
    before = store.buckets()
    with pytest.raises(InputError, match=r"s3://mistyped/models: .*bucket does not exist.*never creates"):
        ship(*release(1), "s3://mistyped/models", "pump")
    assert store.buckets() == before and "Trying again" not in caplog.text


def test_a_short_outage_is_waited_out(store, release, caplog):
    writes = []
    store.fails = lambda request: (
        request["REQUEST_METHOD"] == "PUT" and (writes.append(1) or len(writes) == 3)
    )
    assert ship(*release(1), store.url, "pump") == f"{store.url}/pump/1"
    assert store.version() == 1 and caplog.text.count("Trying again") == 1


def test_an_outage_part_way_leaves_devices_on_the_old_version(store, release):
    ship(*release(1), store.url, "pump")
    store.fails = lambda request: request["REQUEST_METHOD"] == "PUT" and "runner.py" in request["PATH_INFO"]
    with pytest.raises(InputError, match="Ship again once it answers"):
        ship(*release(2), store.url, "pump")
    assert store.version() == 1
    store.fails = lambda request: False
    ship(*release(2), store.url, "pump")
    assert store.version() == 2


def test_a_server_that_never_answers_is_given_up_on(store, port, release, monkeypatch, caplog):
    port.listen()
    monkeypatch.setattr(shipping, "ANSWER_SECONDS", 0.5)
    start = time.monotonic()
    with pytest.raises(InputError, match="no answer in 1 s"):
        ship(*release(1), store.url, "pump")
    assert caplog.text.count("Trying again") == 2 and time.monotonic() - start < 15  # s3fs alone waits longer


def test_a_refused_connection_is_a_message_and_the_next_run_ships(store, port, tmp_path, monkeypatch):
    plant = Plant(tmp_path)
    plant.train(first_rows())
    plant.edit("# ship_to =", f'ship_to = "{store.url}"')
    for result in (plant.run("ship", status=2), plant.update(rows("cavitation"), status=2)):
        assert result.err.count("Trying again") == 2 and "Could not connect" in result.err.splitlines()[-1]
    monkeypatch.setitem(fsspec.config.conf, "s3", {})
    assert "Shipped version 2" in plant.update().out and store.version("model") == 2


@pytest.mark.parametrize(
    "url",
    [
        "s3://ann:Hunter2@bucket/models",  # botocore quotes all before the slash as a bucket's name
        "s3://ann:open%20Hunter2@bucket/models",
        "simplecache::s3://ann:Hunter2@bucket/models",
        "s3://mistyped/models?token=Hunter2",
        "ftp://ann:Hunter2@127.0.0.1:{}/models",
        "nosuchscheme://ann:open/ ?Hunter2@place",
        "nosuchscheme://place?token=a@Hunter2",
    ],
)
def test_no_message_shows_a_password(store, release, caplog, url):
    with socket.socket() as closed, pytest.raises(InputError, match="Cannot ship to") as failure:
        closed.bind(("127.0.0.1", 0))
        ship(*release(1), url.format(closed.getsockname()[1]), "pump")
    ours = [each.getMessage() for each in caplog.records if each.name.startswith("regrow")]
    assert "hunter2" not in f"{failure.value} {failure.value.__context__} {ours}".lower()


def test_success_shows_no_password(release, tmp_path):
    place = ship(*release(1), f"memory://ann:hunter2@{tmp_path.name}", "pump")
    assert place == f"memory://***@{tmp_path.name}/pump/1"
