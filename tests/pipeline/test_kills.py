"""A command that is killed at any moment has happened whole or not at all, and can be run again."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.plant import Plant, first_rows, rows, stack

pytestmark = [pytest.mark.skipif(os.name == "nt", reason="needs fork"), pytest.mark.xdist_group("kills")]

KILLS = int(os.environ.get("REGROW_KILLS", "3"))
# It forks for each command, so that the kills land in the command and not in its imports.
KILLER = """
import json, os, signal, sys, time
from tests.plant import regrow
for line in sys.stdin:
    arguments, delay = json.loads(line)
    began, killed = time.monotonic(), False
    if delay is None:
        regrow(*arguments)
    elif child := os.fork():
        while not (ended := os.waitpid(child, os.WNOHANG)[0]) and time.monotonic() - began < delay:
            time.sleep(0.0005)
        if killed := not ended:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    else:
        regrow(*arguments)
        os._exit(0)
    print(json.dumps([time.monotonic() - began, killed]), flush=True)
"""


@pytest.fixture(scope="module")
def run_for():
    """Run a command for at most some seconds. Gives how long it ran, and whether it was killed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-c", KILLER], text=True, **pipes) as killer:

        def run(plant, command, seconds):
            print(
                json.dumps([[*map(str, command), "--model", str(plant.model)], seconds]),
                file=killer.stdin,
                flush=True,
            )
            return json.loads(killer.stdout.readline())

        yield run


def first_training(plant):
    return ["train", plant.save(first_rows()), "--target", "fault", "--set", "n_estimators=20"]


def update(plant):
    """It makes both a rejection and a version, and deletes an old version."""
    plant.train(first_rows(), "--set", "keep_versions=2")
    plant.update(rows("imbalance"))
    batch = stack([rows("cavitation"), rows("normal", 300, seed=1, label="shaft")])
    return ["update", plant.save(batch.assign(s0=batch.s0.mask(batch.index == 0)))]


def promote(plant):
    plant.train(first_rows())
    plant.run("train", "--ignore", "s0", status=3)
    return ["promote", "--reason", "That sensor is gone"]


def rollback(plant):
    plant.train(first_rows())
    plant.run("train", rows("cavitation"), "--set", "n_estimators=25")
    return ["rollback", "--to", "1"]


def migration(plant):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/1-in-use/extra-trees.zip", plant.home)
    return ["update", plant.home / "later.csv"]


def state(plant):
    if not (plant.model / "current").exists() or not plant.folder.catalog.batches:
        return None
    assert plant.folder.verify() == []
    ledger, catalog = plant.ledger, plant.folder.catalog
    return catalog.version, plant.folder.read("model.onnx"), len(catalog.history), ledger.to_csv()


def copy_of(plant):
    copy = Plant(plant.home / "copy")
    shutil.rmtree(copy.home, ignore_errors=True)
    copy.home.mkdir()
    if plant.model.exists():
        shutil.copytree(plant.model, copy.model)
    return copy


@pytest.mark.parametrize("scene", [first_training, update, promote, rollback, migration])
def test_being_killed_at_random_moments(plant, scene, run_for):
    command, moments = scene(plant), random.Random(0)
    run_for(copy_of(plant), command, None)
    duration, _ = run_for(whole := copy_of(plant), command, 600)
    before, after, settings = state(plant), state(whole), (whole.model / "regrow.toml").read_text()
    kills = 0
    while kills < KILLS / 5:
        copy = copy_of(plant)
        kills += run_for(copy, command, duration * moments.random() ** 0.3)[1]  # the writes come late
        assert state(copy) in (before, after)
        if state(copy) == before:
            copy.run(*command, status=None)
        assert state(copy) == after != before
        copy.update()
        assert (copy.model / "regrow.toml").read_text() == settings
