"""`regrow serve`: who may call its server, what it runs, and what it leaves behind."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from regrow.flows import pruning
from regrow.flows.access import connected
from regrow.flows.serving import deployment_name
from tests.orchestration.conftest import Server, family_of, have_ended, running, wait_for
from tests.plant import Plant, rows

pytestmark = pytest.mark.xdist_group("server")

STOPS = int(os.environ.get("REGROW_STOPS", "0"))  # more moments, through start-up and the first runs


def as_client(server):
    return connected({"PREFECT_API_URL": server.url, "PREFECT_API_AUTH_STRING": server.secret.read_text()})


def new_deployment(server, name, model, **fields):
    flow = server.post("flows/", name="update")["id"]
    return server.post("deployments/", name=name, flow_id=flow, parameters={"model": str(model)}, **fields)


def test_only_the_owner_has_the_secret_and_only_the_secret_opens_the_api(server):
    for login in (None, ("regrow", "wrong")):
        assert httpx.post(f"{server.url}/flows/filter", auth=login, trust_env=False).status_code == 401
    assert server.secret.stat().st_mode & 0o777 == 0o600
    secret = server.secret.read_text().partition(":")[2]
    assert len(secret) >= 32 and secret not in server.log.read_text()
    assert not any(secret.encode() in content for content in server.plant.snapshot().values())
    assert not any(secret in " ".join(each.cmdline()) for each in family_of(server.process))


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [("https://elsewhere.example", False), ("http://localhost:1", False), ("http://localhost:{}", True)],
)
def test_only_its_own_pages_may_call_it(server, origin, allowed):
    asking = {"Origin": origin.format(server.port), "Access-Control-Request-Method": "POST"}
    answer = httpx.options(f"{server.url}/flows/filter", headers=asking, trust_env=False)
    assert ("access-control-allow-origin" in answer.headers) == allowed


def test_the_line_that_it_prints_runs_a_deployment(server):
    (line,) = [each for each in server.log.read_text().splitlines() if "prefect deployment run" in each]
    assert line.endswith(" update/model")
    server.plant.drop(rows("cavitation"), "by hand.csv")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(line, shell=True, env=server.unconfigured | path, check=True)
    wait_for(lambda: server.plant.status["version"] == 2)


def test_the_schedule_runs_for_a_second_folder_of_the_same_name(server, plant):
    new_deployment(server, "P-ID", server.plant.model)
    twin = Plant(plant.home)
    twin.model = shutil.move(plant.model, plant.home / "P&ID")
    twin.drop(rows("cavitation"), "overnight.csv")
    command = [sys.executable, "-m", "regrow", "serve", "--model", twin.model, "--every", "5"]
    with running(command, plant.home / "serve.log", env=server.environment) as process:
        wait_for(
            lambda: {"Completed", "Skipped"} <= {run["state_name"] for run in server.runs("update P&ID")}
        )
        family = wait_for(lambda: family_of(process))  # a run is under way
    wait_for(lambda: have_ended(family), 30)
    assert "cavitation" in twin.status["classes"]
    assert "Published version 2" in (plant.home / "serve.log").read_text()
    served = [each for each in server.find("deployments") if each["parameters"]["model"] == str(twin.model)]
    assert {each["entrypoint"].rpartition(".")[2]: len(each["schedules"]) for each in served} == {
        "train": 0,
        "update": 1,
        "discover": 1,
    }
    owners = {each["name"]: each["parameters"]["model"] for each in server.find("deployments")}
    assert owners["P-ID"] == str(server.plant.model)
    with as_client(server):
        assert owners[deployment_name(twin.model)] == str(twin.model)


def test_a_name_stays_with_its_folder_until_that_has_gone(server, tmp_path):
    first, second = tmp_path / "north/fan", tmp_path / "south/fan"
    first.mkdir(parents=True)
    new_deployment(server, "fan", first, paused=True)
    with as_client(server):
        assert deployment_name(first) == "fan" and deployment_name(second).startswith("fan-")
        first.rmdir()
        assert deployment_name(second) == "fan"


def test_old_and_overdue_runs_are_deleted(server, tmp_path, monkeypatch):
    ours, theirs = (new_deployment(server, name, tmp_path)["id"] for name in ("pruned", "spared"))
    then = (datetime.now(UTC) - timedelta(days=1)).isoformat()

    def names(deployment):
        found = server.find("flow_runs", deployments={"id": {"any_": [deployment]}})
        return sorted(run["name"] for run in found)

    for deployment in (ours, theirs):
        for number in (1, 2, 3):
            for kind, name in (("COMPLETED", "Skipped"), ("FAILED", "Rejected"), ("SCHEDULED", "Late")):
                state = {"type": kind, "name": name, "state_details": {"scheduled_time": then}}
                path = f"deployments/{deployment}/create_flow_run"
                server.post(path, name=f"{name} {number}", state=state)
    before = names(theirs)
    monkeypatch.setattr(pruning, "IDLE_RUNS_KEPT", 1)
    monkeypatch.setattr(pruning, "OTHER_RUNS_KEPT", 2)
    with as_client(server), pruning.pruning([ours]):
        wait_for(lambda: len(names(ours)) <= 6, 30)
    # The late ones stay because a person asked for them.
    assert names(ours) == ["Late 1", "Late 2", "Late 3", "Rejected 2", "Rejected 3", "Skipped 3"]
    assert names(theirs) == before


def test_a_backlog_of_scheduled_runs_becomes_one(server, tmp_path):
    deployment = new_deployment(server, "behind", tmp_path, schedules=[{"schedule": {"interval": 1}}])["id"]

    def overdue():
        late = {"expected_start_time": {"before_": moment.isoformat()}}
        return server.find("flow_runs", deployments={"id": {"any_": [deployment]}}, flow_runs=late)

    start = datetime.now(UTC) - timedelta(seconds=10)
    moment = start + timedelta(seconds=9)
    window = {"start_time": start.isoformat(), "end_time": moment.isoformat(), "min_runs": 5, "max_runs": 5}
    server.post(f"deployments/{deployment}/schedule", **window)
    assert len(overdue()) == 5
    with as_client(server):
        pruning.prune([deployment])
    assert len(overdue()) == 1
    server.request("DELETE", f"deployments/{deployment}")


@pytest.mark.parametrize(
    ("stop", "delay"),
    [(signal.SIGTERM, 0), (signal.SIGKILL, 2), *((signal.SIGTERM, 40 * n / STOPS) for n in range(STOPS))],
)
def test_a_stop_at_any_moment_leaves_no_process(plant, stop, delay):
    server = Server(plant)
    command = map(str, [*server.command, "--every", "1"])
    with subprocess.Popen(command, env=server.unconfigured, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: family_of(process))
            time.sleep(delay)
            family = family_of(process)
            process.send_signal(stop)
            remarks = process.communicate(timeout=60)[1]  # this also waits for all that inherited the pipe
        finally:
            process.kill()
    wait_for(lambda: have_ended(family), 30)
    assert "Traceback" not in remarks


@pytest.mark.skipif(not STOPS, reason="waits out an outage; set REGROW_STOPS")
def test_losing_the_server_ends_it_with_a_message(plant):
    server = Server(plant)
    with running(server.command, server.log, env=server.unconfigured) as process:
        wait_for(lambda: "To look now" in server.log.read_text())
        time.sleep(5)
        family = family_of(process)
        family[0].kill()
        assert process.wait(150) == 2
    said = server.log.read_text()
    assert "does not answer" in said.splitlines()[-1] and "Traceback" not in said and have_ended(family)


def test_a_server_that_is_down_or_refuses_is_one_line(server, plant):
    def error(command, **variables):
        result = server.call("regrow", command, "--model", plant.model, **variables)
        (line,) = result.stderr.splitlines()
        assert result.returncode == 2
        return line

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        for command in ("update", "serve"):
            assert f"at {down} does not answer" in error(command, PREFECT_API_URL=down)
    assert "refuses the password" in error("update", PREFECT_API_AUTH_STRING="regrow:wrong")


def test_the_owners_commands_find_the_secret(server, plant):
    environment = server.unconfigured | {"PREFECT_API_URL": server.url}
    subprocess.run(
        [sys.executable, "-m", "regrow", "update", "--model", plant.model], env=environment, check=True
    )
    assert len(server.runs(f"update {plant.model.name}")) == 1
