"""From an index of recordings to a fault's name on the device."""

import io
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile

from regrow.bearings import RATE, recording
from regrow.delivery.recordings import in_windows
from regrow.delivery.runner import Runner
from tests.plant import Plant

SIGNAL = ["--signal", "file", "--set", "signal.speed=rpm"]


def index(home, *conditions, count=5, seed=0, seconds=2, **how):
    """Saves the recordings, each at its own speed."""
    rows = []
    for condition in conditions:
        for number in range(count):
            own = [seed, number, len(condition), ord(condition[0])]
            name, rpm = f"{condition}{seed}_{number}.wav", np.random.default_rng(own).integers(1400, 1900)
            soundfile.write(
                home / name, recording(condition, rpm, seconds, own, **{"severity": 2} | how) / 4, RATE
            )
            rows.append({"file": name, "rpm": rpm, "mount": "ab"[number % 2], "fault": condition})
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def _bearings(tmp_path_factory):
    plant = Plant(tmp_path_factory.mktemp("bearings"))
    plant.train(index(plant.home, "normal", "outer_race", count=10), *SIGNAL, "--normal", "normal")
    return plant.model


@pytest.fixture
def bearings(plant, _bearings):
    """Its recordings have stayed behind."""
    shutil.copytree(_bearings, plant.model)
    return plant


def test_a_recording_stays_in_one_fold_and_outlives_its_file(bearings):
    ledger = bearings.ledger.assign(fold=bearings.folds)
    assert (len(ledger), bearings.manifest.signal.window, bearings.manifest.features) == (
        100,
        4096,
        ["mount"],
    )
    assert (ledger.groupby("line")["fold"].nunique() == 1).all() and ledger["fold"].nunique() == 5
    bearings.run("train", "--set", "n_estimators=30")
    assert (
        "'signal.window' cannot change" in bearings.run("train", "--set", "signal.window=512", status=2).err
    )
    page = bearings.folder.read("report.html").decode()
    assert "Envelope of channel 1" in page and "raised most clearly" in page


def test_a_new_fault_is_an_increment_and_flawed_recordings_go_to_quarantine(bearings):
    later = index(bearings.home, "inner_race", count=9)
    samples = soundfile.read(bearings.home / later.file[0])[0]
    for name, flawed in zip(
        later.file, (samples.clip(-0.02, 0.02), 0 * samples, samples[:999]), strict=False
    ):
        soundfile.write(bearings.home / name, flawed, RATE)
    said = bearings.update(later).out
    assert all(f"file {flaw} (" in said for flaw in ("clipped", "silent", "too short for one window"))
    assert bearings.manifest.method == "increment" and bearings.counts("quarantined") == (11,)
    answers = bearings.predict(later)
    assert answers["faulty_sensors"].tolist()[:4] == [
        "file: clipped",
        "file: silent",
        "file: too short for one window",
        "",
    ]
    assert answers["unknown"][:3].all() and set(answers["prediction"][3:]) == {"inner_race"}
    assert bearings.evaluate(later)["skipped"] == 3
    fresh = index(bearings.home, "normal", "outer_race", "inner_race", count=2, seed=1)
    scores = bearings.evaluate(fresh)
    assert (scores["rows"], scores["accuracy"]) == (6, 1) and scores["window_accuracy"] > 0.9
    shutil.copy(bearings.home / later.file[5], bearings.home / "copy.wav")
    assert "5 rows had been received before" in bearings.update(later[5:6].assign(file="copy.wav")).out
    assert "Unlike healthy running: channel 1 " in bearings.run("explain", fresh, "--row", 6).out
    bearings.update(index(bearings.home, "outer_race", seed=2).assign(fault="normal"), status=3)


def test_the_device_sends_samples_and_answers_as_predict_does(bearings):
    bearings.run("ship", "--to", site := bearings.home / "site")
    table = index(bearings.home, "normal", "outer_race", "ball", count=2, seed=1).drop(columns="fault")
    table.loc[1, "rpm"] = np.nan
    expected, device = bearings.predict(table), Runner(site / "model", bearings.home / "device")
    rows = [
        row | {"file": soundfile.read(bearings.home / row["file"])[0]} for row in table.to_dict("records")
    ]
    found = pd.DataFrame(map(device.predict, rows))
    pd.testing.assert_frame_equal(found, expected[found.columns], check_dtype=False, atol=1e-4)
    assert (
        found["alarm"].tolist() == [False] + [True] * 5
        and found["faulty_sensors"][1] == "file: without a speed"
    )
    script = [
        sys.executable,
        site / "model/1/runner.py",
        site / "model",
        bearings.save(table),
        "--cache",
        site,
    ]
    assert pd.read_csv(io.BytesIO(subprocess.check_output(script)))["prediction"].equals(
        expected["prediction"]
    )
    with pytest.raises(ValueError, match=r"the model takes \(samples, 1\)"):
        device.predict(rows[0] | {"file": np.zeros((5000, 2))})
    feed = {
        "samples": in_windows(np.float32(rows[2]["file"])[:, None], 4096),
        "speed": np.float32([rows[2]["rpm"]] * 5),
    }
    session = onnxruntime.InferenceSession(bearings.folder.read("model.onnx"))
    assert set(session.run(["label"], feed | {"X_text": np.full((5, 1), "a", object)})[0]) == {"outer_race"}


def test_the_inbox_takes_an_index_beside_its_recordings(bearings):
    table, inbox = index(bearings.home, "inner_race"), bearings.model / "inbox"
    bearings.drop(pd.DataFrame({"x": np.arange(99) % 7}), "samples.csv")
    bearings.drop(table.rename(columns=str.upper).add_suffix("S"), "misnamed.csv")
    assert bearings.update(status=2).err.count("Error:") == 1
    (inbox / "misnamed.csv").unlink()
    bearings.drop(table, "index.csv")
    assert "does not exist" in bearings.update(status=2).err
    for name in table.file:
        shutil.move(bearings.home / name, inbox)
    bearings.update()
    assert "inner_race" in bearings.manifest.labels and "Nothing new" in bearings.update().out


def test_from_healthy_recordings_to_a_named_fault(plant):
    healthy = index(plant.home, "normal", count=20, seconds=4).drop(columns=["fault", "mount"])
    plant.train(healthy, *SIGNAL, "--normal", "normal", "--set", "device.max_latency_ms=100")
    stream = index(plant.home, "normal", "outer_race", seed=1)
    assert plant.predict(stream)["alarm"].tolist() == [False] * 5 + [True] * 5
    (out := plant.home / "elsewhere/found.csv").parent.mkdir()
    plant.run("discover", stream.drop(columns="fault"), "--out", out)
    found = pd.read_csv(out, keep_default_na=False)
    assert found["proposal"].tolist() == [""] * 5 + ["unknown_1"] * 5
    plant.update(plant.save(found.replace("unknown_1", "outer_race"), out))
    assert plant.evaluate(stream)["accuracy"] == 1


def test_families_that_only_hinder_on_other_machines_are_dropped(plant):
    def machine(number):
        """Its defects are faint, and each rings its housing in its own way."""
        rings = np.random.default_rng(number).uniform(1500, 5000, 3)
        parts = (
            index(plant.home, fault, count=3, seed=number, ringing_hz=hertz, severity=0.35)
            for fault, hertz in zip(["outer_race", "inner_race", "ball"], rings, strict=True)
        )
        return pd.concat(parts).assign(machine=number)

    said = plant.train(pd.concat(map(machine, range(5))), *SIGNAL, "--group", "machine").out
    assert "by only these features" in said and "'envelope order'" in said
    assert not any("spectrum" in name for name in plant.manifest.signal.features)
    assert plant.evaluate(machine(6))["accuracy"] > 0.85


def test_a_quantity_from_recordings(plant):
    def worn(seed, sizes):
        parts = (
            index(plant.home, "outer_race", count=1, seed=seed + at, severity=size)
            for at, size in enumerate(sizes)
        )
        return pd.concat(parts).assign(fault=sizes)

    plant.train(worn(0, np.linspace(1, 4, 16)), *SIGNAL, "--kind", "nonlinear")
    assert plant.evaluate(worn(100, [1.5, 2.5, 3.5]))["rmse"] < 0.4


def test_settings_that_do_not_go_with_recordings(trained):
    assert "--signal COLUMN" in trained.run("train", "--set", "signal.rate=100", status=2).err
    assert "'signal.column' cannot change" in trained.run("train", "--signal", "s0", status=2).err


def test_the_chosen_channel_is_the_devices_too_and_cannot_change(plant):
    table, site = index(plant.home, "normal", "outer_race", count=3), plant.home / "site"
    for name in table.file:
        samples = soundfile.read(plant.home / name)[0]
        soundfile.write(plant.home / name, np.column_stack([0 * samples, samples]), RATE)
    plant.train(table, *SIGNAL, "--set", "signal.channels=2", "--set", f"ship_to={site}")
    rows = table.assign(file=[plant.home / name for name in table.file]).to_dict("records")
    assert Runner(site / "model", plant.home / "device").predict_many(rows)["prediction"] == list(table.fault)
    assert "'signal.channels' cannot" in plant.run("train", "--set", "signal.channels=1", status=2).err


def test_a_wrong_speed_can_be_mended(bearings):
    table = index(bearings.home, "inner_race")
    bearings.update(table.assign(rpm=table.rpm / 60))
    bearings.run("withdraw", 2)
    assert "learned 'inner_race'" in bearings.update(table).out
