import ast
import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from regrow.delivery.bundle import runner_script
from regrow.delivery.runner import DeliveryError, Runner
from regrow.delivery.ship import ship
from regrow.files import checksum
from regrow.preprocessing.cells import GAP_WORDS
from tests.plant import PYTHONS

WARM = {"heat": 15, "pressure": 2, "valve": "open"}  # hot to version 1, but not to version 2


@pytest.fixture
def deliver(release, tmp_path):
    return lambda *version, **changes: Path(ship(*release(*version, **changes), str(tmp_path), "pump"))


@pytest.fixture
def start(tmp_path):
    return lambda check_seconds=0: Runner(tmp_path / "pump", tmp_path / "cache", check_seconds)


def test_readings_go_by_name_and_gaps_are_passed_on(deliver, start):
    deliver(1)
    runner = start()
    answer = runner.predict({"valve": "open", "unused": "x", "pressure": "2", "heat": 11.0})
    assert answer == {
        "prediction": "hot",
        "confidence": pytest.approx(1 / (1 + math.exp(-1))),
        "unknown": False,
        "faulty_sensors": "",
    }
    for gap in (None, " NA ", math.nan, *GAP_WORDS):
        assert runner.predict({"heat": gap, "pressure": gap, "valve": gap})["prediction"] == "ok"
    assert runner.predict({"heat": 0, "pressure": 0, "valve": " zu ü "})["prediction"] == "hot"
    assert runner.predict_many([]) == {
        "prediction": [],
        "confidence": [],
        "unknown": [],
        "faulty_sensors": [],
    }


@pytest.mark.parametrize(("threshold", "unknown"), [(5.0, [False, True]), (None, [False, False])])
def test_unknown_means_above_the_threshold(deliver, start, threshold, unknown):
    deliver(1, novelty_threshold=threshold)
    assert start().predict_many([WARM | {"pressure": 5}, WARM | {"pressure": 5.01}])["unknown"] == unknown


def test_a_regressor_gives_its_interval(deliver, start):
    deliver(1, kind="nonlinear")
    assert start().predict(WARM) == {"prediction": 5, "lower": 4, "upper": 6}


def test_bad_readings_name_their_column(deliver, start):
    deliver(1)
    with pytest.raises(ValueError, match="no 'pressure'"):
        start().predict({"heat": 1, "valve": "open"})
    with pytest.raises(ValueError, match="'heat' is not a number"):
        start().predict(WARM | {"heat": "warm"})


def test_follows_the_pointer_both_ways_when_it_is_time_to_look(deliver, start):
    deliver(1)
    eager, patient = start(), start(check_seconds=3600)
    deliver(2)
    assert [each.predict(WARM)["prediction"] for each in (eager, patient)] == ["ok", "hot"]
    assert patient.refresh()
    assert patient.version == 2
    deliver(1)
    assert eager.predict(WARM)["prediction"] == "hot"


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: rewrite(path, lambda content: content[: len(content) // 2]),
    "corrupt": lambda path: rewrite(path, flip_a_bit),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "name", ["model.onnx", "manifest.json", "test_cases.json", "checksums.json", "../current.json"]
)
def test_the_last_good_model_outlasts_a_bad_delivery_and_a_restart(deliver, start, name, damage):
    first = deliver(1)
    runner = start()
    path = deliver(2) / name
    shutil.rmtree(first)
    if (name, damage) == ("checksums.json", "corrupt"):
        rewrite(path, lambda content: content.replace(b'.onnx": "', b'.onnx": "0'))
    else:
        DAMAGE[damage](path)
    for each in (runner, start()):
        assert (each.predict(WARM)["prediction"], each.version) == ("hot", 1)
        assert "unusable" in each.problem
    deliver(2)
    assert (runner.predict(WARM)["prediction"], runner.problem) == ("ok", None)


def test_a_pointer_that_arrives_before_its_version_is_followed_later(deliver, start, tmp_path, caplog):
    deliver(1)
    runner = start()
    late = deliver(2).rename(tmp_path / "on the way")
    assert [runner.refresh(), runner.refresh(), runner.version] == [False, False, 1]
    assert len(caplog.records) == 1
    late.rename(tmp_path / "pump/2")
    assert [runner.refresh(), runner.version] == [True, 2]


def test_a_whole_bundle_in_the_wrong_folder_is_refused(deliver, start):
    first = deliver(1)
    runner = start()
    shutil.copytree(first, deliver(2), dirs_exist_ok=True)
    assert not runner.refresh()
    assert "another model" in runner.problem


@pytest.mark.parametrize(("output", "wrong"), [("label", "cold"), ("novelty", 3.5)])
def test_a_model_that_answers_the_test_inputs_differently_is_refused(deliver, start, output, wrong):
    deliver(1)
    runner, bundle = start(), deliver(2)
    cases, checksums = (
        json.loads((bundle / name).read_text()) for name in ("test_cases.json", "checksums.json")
    )
    cases["outputs"][output][3] = wrong
    content = json.dumps(cases).encode()
    (bundle / "test_cases.json").write_bytes(content)
    (bundle / "checksums.json").write_text(json.dumps(checksums | {"test_cases.json": checksum(content)}))
    assert not runner.refresh()
    assert f"{output} output is wrong" in runner.problem


def test_a_model_for_a_newer_runtime_is_refused(deliver, start):
    deliver(1)
    runner = start()
    deliver(2, minimum_runtime="1.999")
    assert not runner.refresh()
    assert "needs onnxruntime 1.999" in runner.problem


def test_starts_from_its_copy_when_the_whole_folder_is_gone(deliver, start, tmp_path):
    deliver(1)
    start()
    shutil.rmtree(tmp_path / "pump")
    assert start().version == 1
    (copy,) = (tmp_path / "cache").iterdir()
    rewrite(copy, flip_a_bit)
    with pytest.raises(DeliveryError, match="No earlier version"):
        start()


def test_a_damaged_copy_is_replaced_and_a_good_one_left_alone(deliver, start):
    deliver(1)
    copy = start().copy
    DAMAGE["truncated"](copy)
    cut = copy.stat()
    whole = start().copy.stat()
    assert whole.st_size > cut.st_size
    assert start().copy.stat().st_ino == whole.st_ino


def test_runs_where_no_copy_can_be_kept(deliver, start, tmp_path, caplog):
    deliver(1)
    (tmp_path / "cache").touch()
    assert start().predict(WARM)["prediction"] == "hot"
    assert "no copy is kept" in caplog.text


def run_script(python, bundle, text):
    readings = bundle.parent.parent / "readings.csv"
    readings.write_text(text, encoding="utf-8-sig")
    command = [python, bundle / "runner.py", bundle.parent, readings, "--cache", readings.parent / "cache"]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("python", PYTHONS)
def test_the_shipped_script_answers_a_csv(deliver, python):
    done = run_script(python, deliver(1), "id,valve,pressure,heat\na,open,9,10\n\nb,zu ü,,\n")
    assert done.stdout.splitlines() == [
        "id,valve,pressure,heat,prediction,confidence,unknown,faulty_sensors",
        "a,open,9,10,ok,0.5,True,",
        "b,zu ü,,,hot,1.0,False,heat: missing; pressure: missing",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("heat,valve\n1,open\n", "no 'pressure'"), ("heat,pressure,valve\n1,2\n", "Row 1 of")],
)
def test_the_script_explains_a_bad_file_in_one_line(deliver, text, message):
    done = run_script(sys.executable, deliver(1), text)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert message in line


def test_the_runner_stands_alone_on_python_3_9():
    tree = ast.parse(runner_script(), feature_version=(3, 9))
    modules = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names]
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {
        "numpy",
        "onnxruntime",
        "soundfile",
    }


def test_the_runner_turns_telemetry_off(deliver):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    # The import is intercepted, so onnxruntime never starts with telemetry on.
    script = f"""
import os, runpy, sys
sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == "onnxruntime"
                 and sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY", "unset")))
runpy.run_path({str(deliver(1) / "runner.py")!r})
"""
    assert (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True).stderr.strip()
        == b"1"
    )
