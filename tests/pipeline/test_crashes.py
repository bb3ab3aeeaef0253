"""Whatever stops an update, the folder has the old version or the new, and the next run finishes it."""

import errno
import itertools
import os
import shutil
import subprocess
import sys

import pytest

from tests.plant import Plant, rows, stack

# Says when its imports are done, so that two can be set off together.
UPDATE = (
    "import sys, regrow.flows.prepare, regrow.flows.train, regrow.tasks.steps, regrow.cli.main as cli; "
    "print('ready', flush=True); sys.stdin.readline(); cli.main()"
)


def start_update(plant, *files):
    command = [sys.executable, "-c", UPDATE, "update", *files, "--model", plant.model]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(command, text=True, **pipes)
    assert process.stdout.readline() == "ready\n"
    return process


def go(process):
    process.stdin.write("\n")
    process.stdin.flush()


def copy_of(plant, name):
    copy = Plant(plant.home / name)
    shutil.copytree(plant.model, copy.model)
    return copy


def mixed_batch():
    """Its update makes both a rejection and a version."""
    batch = stack([rows("cavitation"), rows("normal", 300, seed=1, label="shaft")])
    return batch.assign(s0=batch.s0.mask(batch.index == 0))


def assert_recovers(plant, path):
    assert plant.status["version"] in (1, 2)
    assert plant.predict(rows("gear", 5, seed=1))["prediction"].eq("gear").all()
    assert plant.update(path, status=None).status in (0, 3)
    counts = {"received": 900, "accepted": 599, "quarantined": 1, "held": 300}
    assert plant.status["rows"] | counts == plant.status["rows"]
    assert plant.status["version"] == 2
    assert plant.folder.verify() == [] and not list(plant.model.rglob("*.partial"))


def test_a_failure_at_every_write(trained, monkeypatch):
    """REGROW_KILLS tries them all. Otherwise it is every fifth."""
    path, real = trained.save(mixed_batch()), os.fsync
    for failing in itertools.count(step=1 if os.environ.get("REGROW_KILLS") else 5):
        plant, calls = copy_of(trained, f"fail{failing}"), itertools.count()

        def fsync(descriptor, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            real(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            result = plant.update(path, status=None)
        if result.status == 3:
            break
        assert result.status == 1 and "No space left" in result.err
        assert_recovers(plant, path)
    assert failing > 15


def test_an_interrupted_first_training_can_be_run_again(plant, monkeypatch):
    table = stack([rows("normal"), rows("gear")])
    with monkeypatch.context() as patch:
        patch.setattr("regrow.store.commit.write_settings", lambda *_: open(plant.home / "no/such/place"))  # noqa: PTH123, SIM115
        plant.train(table, status=1)
    plant.train(table)
    assert plant.status["rows"]["received"] == 300


def test_a_full_disk(trained):
    disk = trained.home / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        path = trained.save(mixed_batch())
        for spare in (0, 30_000, 90_000):
            plant = copy_of(trained, "disk")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - spare))
            assert "No space left" in plant.update(path, status=1).err
            (disk / "filler").unlink()
            assert_recovers(plant, path)
            shutil.rmtree(plant.model)
    finally:
        subprocess.run(["umount", disk], check=True)


def test_two_updates_at_once_both_apply(trained):
    processes = [start_update(trained, trained.save(rows(fault))) for fault in ("cavitation", "imbalance")]
    for process in processes:
        go(process)
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert (trained.status["version"], len(trained.status["classes"])) == (3, 5)


@pytest.mark.parametrize(
    "name",
    [
        "current",
        "ledger",
        "batches/000001.parquet",
        "versions/1/model.onnx",
        "versions/1/manifest.json",
        "versions/1/forest.npz.zst",
        "versions/1/rows.npz.zst",
        "versions/1/evidence.parquet",
    ],
)
def test_a_damaged_file_is_named(trained, name):
    path = trained.model / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    before = trained.snapshot()
    assert f"{path} is damaged" in trained.update(rows("gear", seed=1), status=2).err
    assert f"{path} is damaged" in trained.run("status", "--verify", status=2).err
    assert trained.snapshot() == before


def test_a_lost_catalog_is_not_taken_for_an_empty_folder(trained):
    (trained.model / "current").unlink()
    assert "current is missing" in trained.train(stack([rows("normal"), rows("gear")]), status=2).err
