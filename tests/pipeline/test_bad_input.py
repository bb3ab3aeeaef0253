"""A mistake gets one line that names the cause and the fix, exit status 2, and no change to the folder."""

import numpy as np
import pytest

from tests.plant import curve, first_rows, regrow, rows, stack


def error_line(result):
    (line,) = [line for line in result.err.splitlines() if line.startswith("Error: ")]
    assert result.err.endswith(line + "\n") and "Traceback" not in result.text
    return line


@pytest.mark.parametrize(
    ("table", "arguments", "cause"),
    [
        (first_rows().rename(columns={"fault": "faults"}), [], "no column 'fault'. Did you mean 'faults'?"),
        (first_rows()[:0], [], "no rows"),
        (first_rows().assign(s3=lambda table: table.s3.round(1).astype(str) + " bar"), [], "with a unit"),
        (rows("normal"), [], "only one class, 'normal'"),
        (stack([rows("normal"), rows("gear", 4)]), [], "only one class"),
        (curve(), [], "--kind nonlinear"),
        (first_rows(), ["--kind", "nonlinear"], "holds text"),
        (first_rows().assign(fault=""), [], "empty in every row"),
        (first_rows()[["fault"]], [], "No column is left"),
        (first_rows(), ["--ignore", "s00"], "Did you mean 's0'?"),
        (first_rows(), ["--kind", "boosted"], "kind = 'boosted'"),
        (first_rows(), ["--set", "replay_ration=0.5"], "Did you mean 'replay_ratio'?"),
        (first_rows(), ["--set", "replay_ratio=3"], "less than or equal to 1"),
        (first_rows(), ["--set", "alpha=3"], "does not apply"),
        (first_rows(), ["--set", "lags=3"], "--time"),
        (first_rows(), ["--set", "device.runtime=1.9"], "No ONNX profile"),
        (curve(), ["--kind", "nonlinear", "--set", "leaf_model=gaussian-process"], "ONNX"),
        (
            first_rows().assign(s2=lambda table: table.s2.mask(table.index > 320)),
            [],
            "'gear' have cells that are missing in 's2'",
        ),
    ],
)
def test_a_bad_first_training_leaves_no_folder(plant, table, arguments, cause):
    assert cause in error_line(plant.train(table, *arguments, status=2))
    assert not plant.model.exists()


def test_training_needs_a_target(plant):
    assert "--target" in error_line(plant.run("train", first_rows(), status=2))


@pytest.mark.parametrize(
    ("command", "table", "cause"),
    [
        ("update", rows("cavitation").drop(columns="fault"), "no column 'fault'"),
        ("update", rows("cavitation").drop(columns="s3"), "no column 's3'"),
        ("update", rows("cavitation")[:0], "no rows"),
        ("update", rows("cavitation").assign(fault=np.linspace(0, 1, 150)), "looks continuous"),
        ("update", rows("cavitation").assign(s1="off"), "not a number in 's1'"),
        ("predict", rows("gear").drop(columns="s3"), "no column 's3'"),
        ("evaluate", rows("gear").drop(columns="fault"), "no column 'fault'"),
    ],
)
def test_a_bad_file_leaves_the_folder_as_it_was(trained, command, table, cause):
    before = trained.snapshot()
    assert cause in error_line(trained.run(command, table, status=2))
    assert trained.snapshot() == before


def test_an_empty_or_absent_file_spoils_the_whole_command(trained):
    before = trained.snapshot()
    (trained.home / "empty.csv").touch()
    for name in ("empty.csv", "absent.csv"):
        assert name in error_line(trained.update(rows("cavitation"), trained.home / name, status=2))
    assert trained.snapshot() == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("replay_ratio =", "replay_ration =", "Did you mean 'replay_ratio'?"),
        ("retention =", "retension =", "Did you mean 'gates.retention'?"),
        ("n_estimators = 20", "n_estimators = twenty", "not valid TOML"),
    ],
)
def test_a_misspelt_setting_is_an_error(trained, old, new, cause):
    trained.edit(old, new)
    assert cause in error_line(trained.update(status=2))


def test_a_folder_keeps_its_target(trained):
    assert "new --model folder" in error_line(trained.run("train", "--target", "s0", status=2))


@pytest.mark.parametrize("command", ["update", "status", "rollback", "train", "ship", "serve"])
def test_a_folder_without_a_model_is_named(tmp_path, command):
    result = regrow(command, "--model", tmp_path / "typo")
    assert result.status == 2 and "There is no model in" in error_line(result)
    assert not (tmp_path / "typo").exists()


def test_the_input_is_never_overwritten(trained):
    path = trained.save(rows("gear"))
    content = path.read_bytes()
    assert "is the input file" in error_line(trained.run("predict", path, "--out", path, status=2))
    assert path.read_bytes() == content
