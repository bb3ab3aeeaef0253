"""Small generated tables, and a model folder driven through the real command line."""

import contextlib
import io
import itertools
import json
import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from regrow.cli.main import main
from regrow.store.folder import ModelFolder
from regrow.store.snapshot import Snapshot
from regrow.store.versions import EVIDENCE, FOREST, ROWS, VersionRows, read_evidence
from regrow.tasks.model import stored_model

PYTHONS = [sys.executable, *filter(None, os.environ.get("REGROW_RUNTIMES", "").split(os.pathsep))]
SENSORS = [f"s{number}" for number in range(6)]
_CENTRES = {"normal": None, "bearing": 0, "gear": 1, "cavitation": 2, "imbalance": 3, "looseness": 4}


def rows(condition, count=150, seed=0, label=None):
    """Readings of one condition. Each fault moves one sensor far from normal."""
    readings = np.random.default_rng([seed, list(_CENTRES).index(condition)]).normal(
        size=(count, len(SENSORS))
    )
    if _CENTRES[condition] is not None:
        readings[:, _CENTRES[condition]] += 9
    return pd.DataFrame(readings.round(5), columns=SENSORS).assign(
        fault=condition if label is None else label
    )


def first_rows(count=150, seed=0):
    return stack(rows(condition, count, seed) for condition in ("normal", "bearing", "gear"))


def stack(tables):
    return pd.concat(tables, ignore_index=True)


def curve(count=600, seed=0):
    """A smooth quantity, with a little noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(-2, 2, (count, 4)).round(5), columns=SENSORS[:4])
    return table.assign(
        fault=(3 * np.sin(table.s0) + table.s1 * table.s2 + random.normal(0, 0.1, count)).round(5)
    )


def coded(count=600, seed=0):
    """An all-discrete table whose label follows a rule."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": random.choice(["low", "middle", "high"], count),
            "house": random.choice(["own", "rent"], count),
            "rating": random.choice([1, 3, 5, 9], count),
            "region": random.choice(list("NESW"), count),
        }
    )
    points = (
        table.income.map({"low": 0, "middle": 1, "high": 2}) + (table.house == "own") + (table.rating > 3)
    )
    return table.assign(fault=np.select([points >= 3, points == 2], ["approve", "review"], "refuse"))


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


def regrow(*arguments):
    """Run the command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    log = logging.getLogger("regrow")
    with (
        mock.patch.object(sys, "argv", ["regrow", *map(str, arguments)]),
        mock.patch.multiple(log, handlers=[], propagate=log.propagate),
        mock.patch.dict(os.environ),
        mock.patch("regrow.cli.main.gc"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            status = ending.code
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


class Plant:
    """A model folder, and a place for the user's files beside it."""

    def __init__(self, home):
        self.home, self.model = Path(home), Path(home) / "model"
        self._numbers = itertools.count(1)

    def save(self, table, name=None):
        path = self.home / (name or f"file{next(self._numbers)}.csv")
        table.to_csv(path, index=False)
        return path

    def drop(self, table, name):
        """Put a file in the inbox."""
        return self.save(table, self.model / "inbox" / name)

    def run(self, command, *arguments, status=0):
        """Tables among the arguments are saved as files first."""
        arguments = [self.save(each) if isinstance(each, pd.DataFrame) else each for each in arguments]
        result = regrow(command, *arguments, "--model", self.model)
        assert status is None or result.status == status, result.text
        return result

    def train(self, *arguments, status=0):
        return self.run("train", "--target", "fault", "--set", "n_estimators=20", *arguments, status=status)

    def update(self, *arguments, status=0):
        return self.run("update", *arguments, status=status)

    def predict(self, table):
        out = io.StringIO(self.run("predict", table).out)
        return pd.read_csv(out, dtype={"prediction": None if self.regression else str}, keep_default_na=False)

    def evaluate(self, table):
        return json.loads(self.run("evaluate", table, "--json").out)

    def edit(self, old, new):
        path = self.model / "regrow.toml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def snapshot(self):
        return {
            path: path.read_bytes()
            for path in self.model.rglob("*")
            if path.is_file() and path.name != ".lock"
        }

    @property
    def status(self):
        return json.loads(self.run("status", "--json").out)

    @property
    def folder(self):
        return ModelFolder(self.model)

    @property
    def manifest(self):
        return self.folder.manifest()

    @property
    def regression(self):
        return self.manifest.kind == "nonlinear"

    @property
    def ledger(self):
        return Snapshot.of(self.folder).rows

    @property
    def trained(self):
        return self.folds.index.to_numpy()

    @property
    def folds(self):
        """Of the rows that the forest was trained on, by row id."""
        kept = VersionRows.read(self.folder.read(ROWS))
        return pd.Series(kept.folds, kept.trained)

    @property
    def evidence(self):
        return read_evidence(self.folder.read(EVIDENCE))

    @property
    def chain_and_forest(self):
        return stored_model(self.manifest, self.folder.read(FOREST), 1)

    @property
    def forest(self):
        return self.chain_and_forest[1]

    def counts(self, *states):
        counts = self.status["rows"]
        return tuple(counts[state] for state in states)

    def gate(self, name, label=None):
        (found,) = [gate for gate in self.manifest.gates if (gate.name, gate.label) == (name, label)]
        return found
