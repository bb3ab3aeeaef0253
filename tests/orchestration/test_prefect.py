import json
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.orchestration.conftest import ROOT, running, wait_for
from tests.plant import rows, stack

pytestmark = pytest.mark.xdist_group("server")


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
    assert sorted(map(len, schedules)) == [0, 1, 1]


def test_a_command_is_a_tracked_run_with_states_artifacts_and_events(server, plant):
    def update(table):
        return server.call("regrow", "update", plant.save(table), "--model", plant.model)

    label = "<script>*shaft*"
    result = update(rows("normal", 300, seed=1, label=label))
    assert result.returncode == 3 and label in result.stdout and "Traceback" not in result.stderr
    result = update(rows("gear").drop(columns="s0"))
    assert result.returncode == 2 and result.stderr.splitlines()[-1].startswith("Error: ")
    assert "Traceback" not in result.stderr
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


def test_a_urls_password_is_kept_only_in_the_settings(server, plant):
    def train(*arguments):
        ship_to = "device.ship_to=nosuchscheme://ann:hunter2@place/models?token=sesame"
        return server.call("regrow", "train", "--model", plant.model, "--set", ship_to, *arguments)

    source = f"sqlite:///{plant.home}/plant.db"
    rows("normal", 10, seed=5).to_sql("readings", source, index=False)
    rejected = train("--ignore", "s0")
    unshipped = train(
        f"{source}?password=sesame", "--query", "SELECT * FROM readings", "--set", "n_estimators=21"
    )
    assert rejected.returncode == 3 and "was not shipped" in unshipped.stderr
    assert "Traceback" not in unshipped.stderr
    runs = server.runs(f"train {plant.model.name}")
    assert [run["parameters"]["settings"]["device.ship_to"] for run in runs] == [
        "nosuchscheme://***@place/models"
    ] * 2
    wait_for(lambda: server.find("task_runs", task_runs={"name": {"any_": ["Shipping"]}}))
    assert plant.status["batches"][-1]["file"] == "query"
    files = plant.snapshot()
    assert b"hunter2" in files.pop(plant.model / "regrow.toml")
    printed = [rejected.stdout, rejected.stderr, unshipped.stdout, unshipped.stderr, plant.run("status").text]
    database = [path.read_bytes() for path in server.secret.parent.glob("prefect.db*")]
    assert any(plant.model.name.encode() in each for each in database)
    for content in [*files.values(), *database, *map(str.encode, printed)]:
        assert b"hunter2" not in content and b"sesame" not in content


def test_the_manuals_recipe_takes_an_event_to_a_webhook(server, plant):
    received = []

    class Listener(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    section = (ROOT / "docs/unattended.md").read_text().partition("## Alerts")[2]
    recipe = re.search(r"```py\n(.*?)```", section, re.DOTALL)[1]
    with HTTPServer(("127.0.0.1", 0), Listener) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        recipe, changes = re.subn(r"https://[^\"]+", f"http://127.0.0.1:{listener.server_port}", recipe)
        assert changes == 1
        subprocess.run([sys.executable, "-c", recipe], env=server.environment, check=True)
        try:
            mislabelled = plant.save(rows("normal", 300, seed=1, label='"shaft"'))
            assert server.call("regrow", "update", mislabelled, "--model", plant.model).returncode == 3
            (alert,) = wait_for(lambda: [each for each in received if each["model"] == str(plant.model)], 90)
        finally:
            for each in server.find("automations"):
                server.request("DELETE", f"automations/{each['id']}")
            listener.shutdown()
    assert alert["event"] == "regrow.version.rejected" and '"shaft"' in alert["verdict"]


def test_whatever_needs_a_person_or_changes_what_devices_run_raises_an_event(server, plant):
    (plant.home / "site").touch()
    (plant.model / "inbox/notes.csv").write_text("not,a\ntable,of readings\n")
    (plant.model / "unlabelled").mkdir()
    today = stack([rows("normal", seed=1), rows("imbalance")]).drop(columns="fault")
    plant.save(today, plant.model / "unlabelled/today.csv")
    commands = [
        ["update", plant.save(rows("gear", 40, seed=1, label="bearing")), "--dry-run"],
        ["update"],
        ["train", "--set", "approval=true", "--set", f"ship_to={plant.home / 'site'}"],
        ["promote", "--reason", "Agreed"],
        ["rollback"],
        ["discover"],
    ]
    program = (
        "import json, sys; from tests.plant import regrow; [regrow(*each) for each in json.load(sys.stdin)]"
    )
    given = json.dumps([[*each, "--model", plant.model] for each in commands], default=str)
    subprocess.run([sys.executable, "-c", program], input=given, text=True, env=server.environment, cwd=ROOT)

    def raised():
        events = server.find("events", filter={"event": {"prefix": ["regrow."]}})["events"]
        return {each["event"] for each in events if each["payload"]["model"] == str(plant.model)}

    names = [
        "file.unusable",
        "version.waiting",
        "version.published",
        "shipping.failed",
        "version.rolled-back",
        "group.discovered",
    ]
    wait_for(lambda: raised() == {f"regrow.{name}" for name in names}, 30)
