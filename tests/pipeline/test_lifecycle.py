"""Any sequence of commands keeps the row accounts balanced and the holdout out of the forest."""

import os
import shutil
import tempfile

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from regrow.store.arrays import version_rows
from regrow.store.ledger import SIDES, accepted_sides
from tests.plant import Plant, first_rows, rows

CONDITIONS = st.sampled_from(["normal", "gear", "cavitation", "imbalance"])


class Lifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.plant = Plant(tempfile.mkdtemp())
        self.sent, self.received, self.corrections = [first_rows(60)], 180, 0
        self.plant.train(self.sent[0], "--set", "n_estimators=8", "--set", "max_features=2")

    def teardown(self):
        shutil.rmtree(self.plant.home)

    def send(self, table):
        assert self.plant.update(table, status=None).status in (0, 3)
        self.sent.append(table)
        self.received += len(table)

    def attempt(self, command, *arguments):
        """A command may refuse, but then it changes nothing."""
        before = self.plant.snapshot()
        status = self.plant.run(command, *arguments, status=None).status
        assert status in (0, 3) or (status == 2 and self.plant.snapshot() == before)

    @rule(condition=CONDITIONS, count=st.sampled_from([6, 40]))
    def update(self, condition, count):
        self.send(rows(condition, count, seed=len(self.sent)))

    @rule()
    def mislabel(self):
        self.send(rows("normal", 150, seed=len(self.sent), label="shaft"))

    @rule(data=st.data())
    def correct(self, data):
        table, place = data.draw(st.sampled_from(self.sent)), self.corrections
        self.corrections += 1
        if len(row := table[place : place + 1]):
            self.send(row.assign(fault="bearing" if row["fault"].iloc[0] != "bearing" else "gear"))

    @rule(data=st.data())
    def resend(self, data):
        assert self.plant.update(data.draw(st.sampled_from(self.sent)), status=None).status in (0, 3)

    @rule()
    def train(self):
        self.attempt("train")

    @rule()
    def promote(self):
        self.attempt("promote", "--reason", "a test")

    @rule(to=st.none() | st.integers(1, 5))
    def rollback(self, to):
        self.attempt("rollback", *(["--to", to] if to else []))

    @rule(batch=st.integers(1, 5))
    def withdraw(self, batch):
        self.attempt("withdraw", batch)

    @rule(batch=st.integers(2, 5))
    def readmit(self, batch):
        self.attempt("update", "--readmit", batch)

    @invariant()
    def the_accounts_balance(self):
        counts, ledger = self.plant.status["rows"], self.plant.ledger
        assert counts.pop("received") == self.received == len(ledger)
        assert counts == ledger["state"].value_counts().to_dict()
        assert ledger.loc[ledger["state"] == "accepted", "key"].is_unique

    @invariant()
    def forests_train_on_accepted_training_rows_alone(self):
        folder = self.plant.folder
        np.testing.assert_array_equal(
            np.trim_zeros(version_rows(folder).sides, "b"),
            np.trim_zeros(accepted_sides(self.plant.ledger), "b"),
        )
        for version in folder.catalog.versions:
            kept = version_rows(folder, version.number)
            assert sorted(kept.trained) == list(np.flatnonzero(kept.sides == SIDES.index("training")))
            assert set(kept.replay) <= set(kept.trained)


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(
    max_examples=int(os.environ.get("REGROW_SEQUENCES", "6")),
    stateful_step_count=14,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
