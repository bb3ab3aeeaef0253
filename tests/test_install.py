"""The package as users get it: built, installed outside the checkout, and run in processes of its own."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import uv

from tests.orchestration.conftest import family_of, wait_for
from tests.plant import Plant, first_rows

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "src/regrow": "regrow",
    "flows": "regrow/flows",
    "tasks": "regrow/tasks",
    "schemas": "regrow/schemas",
}


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def shipped_files():
    for folder, package in FOLDERS.items():
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                yield f"{package}/{path.relative_to(ROOT / folder).as_posix()}"


def test_the_wheel_has_every_file_under_one_name(tmp_path):
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    call(uv.find_uv_bin(), "build", "--wheel", "--python", sys.executable, cwd=tmp_path)
    wheel = next((tmp_path / "dist").glob("*.whl"))
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == set(shipped_files())


def test_the_demo_runs_beside_an_earlier_one_with_no_home(tmp_path):
    """`.ci/run` gives this an installed copy, with the lowest versions of its dependencies."""
    (tmp_path / "artifacts/demo").mkdir(parents=True)
    (earlier := tmp_path / "artifacts/demo/first.csv").write_text("kept")
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_HOME"}
    command = [Path(sys.executable).with_name("regrow"), "demo"]
    environment["HOME"] = str(earlier)  # a file, since permissions do not stop root
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as demo:
        url = f"http://127.0.0.1:{wait_for(lambda: port_of_child(demo))}/api/flows/filter"
        stranger = httpx.post(
            url, headers={"Origin": "https://elsewhere.example"}, trust_env=False, timeout=60
        )
        story, remarks = demo.communicate()
    assert demo.returncode == 0 and "Traceback" not in remarks, remarks
    assert stranger.status_code == 401 and "access-control-allow-origin" not in stranger.headers
    assert story.count("by an increment") == 2 and "Rejected 600 rows of 'shaft_crack'" in story
    answers = [line.split() for line in story.splitlines()[-8:-2]]
    assert [each[0] == each[1] for each in answers[:5]] == [True] * 5 and answers[5][5:8] == [
        "True",
        "True",
        "bearing_temp_c:",
    ]
    assert "within the budget of 1%" in story and answers[0][3:] == ["False", "False"]
    assert earlier.read_text() == "kept"


def port_of_child(process):
    assert process.poll() is None, process.stderr.read()
    with suppress(psutil.Error):
        sockets = [each for child in family_of(process) for each in child.net_connections()]
        return next((each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN), None)


def modules_after(code):
    loaded = call(sys.executable, "-c", f"import sys, json\n{code}\nprint(json.dumps(list(sys.modules)))")
    return set(json.loads(loaded.splitlines()[-1]))


def test_each_use_imports_only_what_it_needs(tmp_path):
    plant = Plant(tmp_path)
    plant.train(path := plant.save(first_rows()))

    def command(*arguments):
        return modules_after(
            f"from regrow.cli.main import app; app({list(map(str, arguments))}, standalone_mode=False)"
        )

    heavy = {"prefect", "numba", "sklearn", "pandera"}
    assert not command("--help") & {*heavy, "numpy", "pydantic"}
    assert not command("status", "--model", plant.model) & {*heavy, "pandas", "numpy"}
    assert not command("update", "--model", plant.model) & {"numba", "sklearn", "pandera"}
    assert not command("predict", path, "--model", plant.model) & heavy
    estimators = (
        "from regrow import IncrementalExtraTreesClassifier, ID3ForestClassifier, NonlinearForestRegressor"
    )
    assert not modules_after(estimators) & {"prefect", "pandera", "onnx"}


def test_telemetry_is_off_unless_the_user_turns_it_on():
    clean = {
        name: value
        for name, value in os.environ.items()
        if not any(word in name for word in ("TELEMETRY", "ANALYTICS", "TRACK"))
    }
    code = (
        "import os, regrow.flows.update, prefect.settings as s; now = s.get_current_settings(); "
        "print(now.server.analytics_enabled, now.cloud.enable_orchestration_telemetry, "
        "os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert call(sys.executable, "-c", code, env=clean).split() == ["False", "False", "1"]
