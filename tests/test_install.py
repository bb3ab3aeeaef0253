"""The package as users get it: built, installed outside the checkout, and run in processes of its own."""

import json
import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
import uv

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


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    home = tmp_path_factory.mktemp("build")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, home / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, home)
    call(uv.find_uv_bin(), "build", "--wheel", "--python", sys.executable, cwd=home)
    return next((home / "dist").glob("*.whl"))


@pytest.mark.xdist_group("install")
def test_the_wheel_has_every_file_under_one_name(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == set(shipped_files())


@pytest.mark.xdist_group("install")
def test_the_demo_runs_twice_from_the_wheel(wheel, tmp_path):
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    call(uv.find_uv_bin(), "pip", "install", "--no-deps", "--python", python, wheel)
    # Its dependencies are this environment's; a path given this way does not bring the editable install.
    packages = Path(call(python, "-c", "import site; print(site.getsitepackages()[0])").strip())
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    assert str(tmp_path) in call(
        python, "-c", "import regrow.flows; print(regrow.flows.__file__)", cwd=tmp_path
    )
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    for _ in range(2):
        story = call(tmp_path / "env/bin/regrow", "demo", cwd=tmp_path, env=environment)
        assert story.count("by an increment") == 2 and "Rejected 600 rows of 'shaft_crack'" in story
        answers = [line.split() for line in story.splitlines()[-8:-2]]
        assert [each[0] == each[1] for each in answers[:5]] == [True] * 5 and answers[5][-1] == "True"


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
