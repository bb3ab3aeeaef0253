import json
import signal
import sys

import pytest

from tests.orchestration.conftest import running, wait_for
from tests.plant import rows

pytestmark = pytest.mark.xdist_group("server")


def test_the_schedule_publishes_a_file_dropped_in_the_inbox(server, plant):
    command = [sys.executable, "-m", "regrow", "serve", "--model", plant.model, "--every", "10"]
    with running(command, plant.home / "serve.log", env=server.environment):
        plant.drop(rows("cavitation"), "overnight.csv")
        wait_for(lambda: plant.status["version"] == 2)
        states = lambda: [run["state_name"] for run in server.runs(f"update {plant.model.name}")]  # noqa: E731
        wait_for(lambda: {"Completed", "Skipped"} <= set(states()))
    assert "cavitation" in plant.status["classes"]


def test_a_served_deployment_can_be_run_by_hand(server):
    result = server.call("prefect", "deployment", "run", "train/model", "--watch", "--watch-interval", "1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert server.plant.status["version"] == 2


def test_the_checkouts_deployments_run_on_a_worker(server, plant):
    worker = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "regrow", "--type", "process"]
    with running(worker, plant.home / "worker.log", signal.SIGKILL, env=server.environment, cwd=plant.home):
        wait_for(lambda: server.find("work_pools"))
        deployed = server.call("prefect", "--no-prompt", "deploy", "--all")
        assert deployed.returncode == 0, deployed.stdout + deployed.stderr
        parameters = json.dumps({"model": str(plant.model), "files": [str(plant.save(rows("cavitation")))]})
        watch = ["--watch", "--watch-interval", "1"]
        result = server.call("prefect", "deployment", "run", "update/regrow", "--params", parameters, *watch)
        assert result.returncode == 0, result.stdout + result.stderr
    assert plant.manifest.method == "increment"
    schedules = [each["schedules"] for each in server.find("deployments") if each["name"] == "regrow"]
    assert sorted(map(len, schedules)) == [0, 1]


def test_a_command_is_a_tracked_run_with_states_artifacts_and_events(server, plant):
    def update(table):
        return server.call("regrow", "update", plant.save(table), "--model", plant.model)

    label = "<script>*shaft*"
    result = update(rows("normal", 300, seed=1, label=label))
    assert result.returncode == 3 and label in result.stdout and "Traceback" not in result.stderr
    result = update(rows("gear").drop(columns="s0"))
    assert result.returncode == 2 and result.stderr.splitlines()[-1].startswith("Error: ")
    assert update(rows("cavitation")).returncode == 0
    runs = server.runs(f"update {plant.model.name}")
    assert [run["state_name"] for run in runs] == ["Rejected", "Failed", "Completed"]
    of_run = [{"flow_runs": {"id": {"any_": [run["id"]]}}} for run in runs]
    tasks = lambda: {task["name"] for task in server.find("task_runs", **of_run[2])}  # noqa: E731
    wait_for(lambda: {"Validating", "Growing the forest", "Running the gates", "Publishing"} <= tasks())
    artifacts = {each["type"]: each["data"] for each in server.find("artifacts", **of_run[0])}
    assert "retention" in artifacts["table"] and "Rejected 300 rows" in artifacts["markdown"]
    assert all(
        "shaft" in data and "<script" not in data and "*shaft" not in data for data in artifacts.values()
    )
    for name in ("regrow.version.rejected", "regrow.version.published"):
        wait_for(
            lambda name=name: any(
                each["payload"]["model"] == str(plant.model) for each in server.events(name)
            )
        )


def test_a_deployed_run_refuses_a_relative_path():
    from regrow.errors import InputError
    from regrow.flows.tracking import require_absolute

    with pytest.raises(InputError, match="absolute"):
        require_absolute(["/models/pump", None, "rows.csv"])
