"""After any sequence of commands, every row is in the state that a plain model of the rules gives it."""

import os
import random
from dataclasses import replace

import numpy as np
import pytest

from tests.pipeline.ledger_model import Ledger, Row
from tests.plant import SENSORS, rows, stack

SEQUENCES, STEPS = int(os.environ.get("REGROW_SEQUENCES", "2")), 14
KEYS = [[], ["--set", "id=key"], ["--time", "key"]]
KNOWN = ["normal", "bearing", "gear"]


class User:
    """Makes files, runs commands on the real folder, and tells the model the same."""

    def __init__(self, plant, seed):
        self.plant, self.model, self.dice = plant, Ledger(), random.Random(seed)
        self.key, self.grouped = KEYS[seed % 3], seed % 2 == 1
        self.cases, self.sent, self.mendable = stack([rows("normal", 0)]), {}, []
        self.uncorrected = self.observe("bearing", 9, label="gear")
        first = [row for condition in KNOWN for row in self.observe(condition, 70)] + self.uncorrected
        roles = [
            *self.key,
            *["--ignore", "key"] * (not self.key),
            "--group" if self.grouped else "--ignore",
            "line",
        ]
        plant.train(self.save(first, "first.csv"), *roles, "--set", "max_features=3")
        self.model.update(first)

    def observe(self, condition, count, label=None, equal=False, key=None, **marks):
        cases = range(len(self.cases), len(self.cases) + count)
        table = (
            rows(condition, 1, seed=0).iloc[[0] * count] if equal else rows(condition, count, cases.start + 1)
        )
        table = table.assign(key=key or cases, line=[f"L{0 if equal else case % 7}" for case in key or cases])
        self.cases = stack([self.cases, table.assign(s5=np.nan) if marks.get("gap") else table])
        return [Row(case, label or condition, **marks) for case in cases]

    def save(self, file, name=None):
        name = name or f"batch{len(self.sent)}.csv"
        self.sent[name] = file
        table = self.cases.loc[[row.case for row in file], [*SENSORS, "key", "line"]]
        return self.plant.save(table.assign(fault=[row.label for row in file]), name)

    # Files, each with its name if that matters.

    def fresh(self):
        return self.observe(self.dice.choice(KNOWN), self.dice.choice([1, 25])), None

    def new_fault(self):
        return self.observe(self.dice.choice(["cavitation", "imbalance"]), self.dice.choice([6, 40])), None

    def with_gaps(self):
        return self.observe("gear", 12) + self.observe("gear", 2, gap=True), None

    def idling(self):
        return self.observe("normal", 20) + self.observe("normal", 5, equal=True), None

    def second_machine(self):
        return self.observe("gear", 15, key=range(15) if "--time" in self.key else None), None

    def mislabelled(self):
        self.mendable.append(self.observe("gear", 30, label="normal", wrong=True))
        return self.mendable[-1], None

    def mended(self):
        file = self.mendable.pop() if self.mendable else self.observe("gear", 5)
        return [replace(row, label="gear", wrong=False) for row in file], None

    def corrections(self):
        file = [replace(row, label="bearing") for row in self.uncorrected[:2]]
        del self.uncorrected[:2]
        return file or self.observe("bearing", 5), None

    def again(self):
        name = self.dice.choice(list(self.sent))
        return self.sent[name], self.dice.choice([name, None])

    def grown(self):
        name = self.dice.choice([name for name, file in self.sent.items() if not file[0].wrong])
        return self.sent[name] + self.observe("bearing", 12), name

    # Commands.

    def update(self):
        kinds = [
            self.fresh,
            self.new_fault,
            self.with_gaps,
            self.idling,
            self.second_machine,
            self.mislabelled,
        ]
        kinds += [self.mended, self.corrections, self.corrections, self.again, self.grown]
        paths = list(
            dict.fromkeys(self.save(*make()) for make in self.dice.sample(kinds, self.dice.randint(1, 3)))
        )
        assert self.plant.update(*paths, status=None).status in (0, 3)
        self.model.update(*(self.sent[path.name] for path in paths))

    def reuse_ids(self):
        if "id=key" in self.key:
            file = self.observe("gear", 15, key=range(15))
            self.refused("update", self.save(file, "reused.csv"))
            del self.sent["reused.csv"]

    def change_settings(self):
        fills, trees = self.dice.random() < 0.5, f"n_estimators={21 + len(self.model.versions)}"
        self.plant.run(
            "train", "--set", f"missing={'fill' if fills else 'quarantine'}", "--set", trees, status=None
        )
        self.model.train(fills)

    def promote(self):
        if held := [row.batch for row in self.model.where("held") if row.waits and not row.wrong]:
            self.plant.run("promote", held[0], "--reason", "They were checked")
            self.model.promote(held[0])

    def withdraw(self):
        if self.model.batches > 1:
            batch = self.dice.randint(2, self.model.batches)
            self.plant.run("withdraw", batch)
            self.model.withdraw(batch)

    def readmit(self):
        if out := [row.batch for row in self.model.where("withdrawn", "rolled_back") if not row.wrong]:
            batch = self.dice.choice(out)
            assert self.plant.update("--readmit", batch, status=None).status in (0, 3)
            self.model.readmit(batch)

    def roll_back(self):
        to = self.dice.randint(1, len(self.model.versions))
        if not self.model.can_roll_back(to):
            return self.refused("rollback", "--to", to)
        self.plant.run("rollback", "--to", to)
        self.model.roll_back(to)

    def refused(self, *command):
        before = self.plant.snapshot()
        self.plant.run(*command, status=2)
        assert self.plant.snapshot() == before


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_any_sequence_of_commands(plant, seed):
    user, done = User(plant, seed), []
    commands = [*[user.update] * 6, user.change_settings, user.reuse_ids]
    commands += [user.promote, user.withdraw, user.readmit, user.roll_back]
    for command in user.dice.choices(commands, k=STEPS):
        done.append(command.__name__)
        command()
        ledger, status = plant.ledger, plant.status
        expected = [(row.batch, row.label, row.state) for row in user.model.rows]
        assert list(zip(ledger["batch"], ledger["label"], ledger["state"], strict=True)) == expected, done
        assert status["rows"] == {"received": len(ledger), **ledger["state"].value_counts()}
        assert status["version"] == user.model.current, done
        assert sorted(plant.trained) == list(np.flatnonzero(ledger["state"] == "accepted"))
