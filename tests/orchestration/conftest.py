"""A real Prefect server on loopback, started by `regrow serve` itself."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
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


def family_of(process):
    return psutil.Process(process.pid).children(recursive=True)


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, plant):
        self.port = free_port()
        self.plant, self.url = plant, f"http://127.0.0.1:{self.port}/api"
        self.unconfigured = os.environ | {"PREFECT_HOME": str(plant.home / "prefect")}
        self.log, self.secret = plant.home / "serve.log", plant.home / f"prefect/regrow-{self.port}.secret"
        self.command = [sys.executable, "-m", "regrow", "serve", "--model", plant.model, "--every", "3600"]
        self.command += ["--port", self.port]

    @property
    def environment(self):
        return self.unconfigured | {
            "PREFECT_API_URL": self.url,
            "PREFECT_API_AUTH_STRING": self.secret.read_text(),
            "PREFECT_WORKER_QUERY_SECONDS": "1",
        }

    def request(self, method, path, content=None):
        login = tuple(self.secret.read_text().split(":"))
        options = {"json": content, "auth": login, "trust_env": False, "timeout": 30}

        def answered():
            response = httpx.request(method, f"{self.url}/{path}", **options)
            return response.status_code != 503 and response  # 503: its database is busy

        return wait_for(answered, 60).raise_for_status()

    def post(self, path, **content):
        return self.request("POST", path, content).json()

    def find(self, what, **filters):
        return self.post(f"{what}/filter", **filters)

    def runs(self, name):
        return self.find("flow_runs", flow_runs={"name": {"any_": [name]}}, sort="START_TIME_ASC")

    def events(self, name):
        return self.find("events", filter={"event": {"name": [name]}})["events"]

    def call(self, module, *arguments, **variables):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment | variables, cwd=ROOT, capture_output=True, text=True, timeout=300
        )


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    plant = Plant(tmp_path_factory.mktemp("served"))
    plant.train(first_rows())
    server = Server(plant)
    with running(server.command, server.log, env=server.unconfigured, cwd=plant.home) as server.process:
        wait_for(lambda: "To look now" in server.log.read_text() or server.process.poll() is not None)
        yield server
        family = family_of(server.process)
    # On a busy machine, Prefect's own housekeeping may find its database locked. It tries again later.
    records = re.split(r"\n(?=\d\d:\d\d:\d\d)", server.log.read_text())
    assert not [each for each in records if "Traceback" in each and "database is locked" not in each]
    assert server.process.returncode == 0
    wait_for(lambda: have_ended(family), 30)


@pytest.fixture
def plant(tmp_path, request):
    """A trained folder, named after the test so that its runs can be found."""
    plant = Plant(tmp_path)
    plant.model = tmp_path / request.node.name[5:25]
    plant.train(first_rows())
    return plant
