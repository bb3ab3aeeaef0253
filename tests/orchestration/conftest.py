"""A real Prefect server on loopback, started by `regrow serve` itself."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.plant import Plant, first_rows

ROOT = Path(__file__).parents[2]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)
    return found


@contextmanager
def running(command, log, stop=signal.SIGTERM, **options):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options
        )
    try:
        yield process
    finally:
        process.send_signal(stop)
        try:
            process.wait(60)
        finally:
            process.kill()
            print(log.read_text()[-3000:])


class Server:
    def __init__(self, plant):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.plant, self.url = plant, f"http://127.0.0.1:{self.port}/api"
        self.unconfigured = os.environ | {"PREFECT_HOME": str(plant.home / "prefect")}
        self.environment = self.unconfigured | {
            "PREFECT_API_URL": self.url,
            "PREFECT_WORKER_QUERY_SECONDS": "1",
        }

    def find(self, what, **filters):
        try:
            return httpx.post(f"{self.url}/{what}/filter", json=filters, trust_env=False, timeout=30).json()
        except httpx.TransportError:
            return []

    def runs(self, name):
        return self.find("flow_runs", flow_runs={"name": {"any_": [name]}}, sort="START_TIME_ASC")

    def events(self, name):
        return self.find("events", filter={"event": {"name": [name]}})["events"]

    def call(self, module, *arguments):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, cwd=ROOT, capture_output=True, text=True, timeout=300
        )


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    plant = Plant(tmp_path_factory.mktemp("served"))
    plant.train(first_rows())
    server = Server(plant)
    command = [
        sys.executable,
        "-m",
        "regrow",
        "serve",
        "--model",
        plant.model,
        "--port",
        server.port,
        "--every",
        "3600",
    ]
    with running(command, plant.home / "serve.log", env=server.unconfigured, cwd=plant.home):
        wait_for(lambda: len(server.find("deployments")) == 2)
        yield server
    wait_for(lambda: not server.find("deployments"), 30)  # its server ends with it


@pytest.fixture
def plant(tmp_path, request):
    """A trained folder, named after the test so that its runs can be found."""
    plant = Plant(tmp_path)
    plant.model = tmp_path / request.node.name[5:25]
    plant.train(first_rows())
    return plant
