"""Good and spoiled batches through the real pipeline; retrains with other seeds; intervals; costs."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.batches import cases
from benchmarks.histories import KEPT_APART, SETTLED_ON, History, history
from benchmarks.measure import arguments, show
from regrow.errors import InputError
from regrow.evaluation import evaluate
from regrow.flows.amendments import promote
from regrow.flows.train import train
from regrow.flows.update import update
from regrow.prediction import Predictor
from regrow.schemas.verdict import Cause
from regrow.store.folder import ModelFolder
from regrow.tables.options import ReadOptions
from regrow.tasks.step import progress

Result = dict[str, Any]
_EXAMINING = ["Answering the new rows", "Examining the new rows", "Cutting the folds"]


class Plant:
    def __init__(self, home: Path, known: History) -> None:
        self.home, self.model, self.history, self.files = home, home / "model", known, 0
        self.clean = self.saved(known.clean)

    def saved(self, table: pd.DataFrame) -> str:
        self.files += 1
        table.to_parquet(path := self.home / f"{self.files}.parquet", index=False)
        return str(path)

    def start(self, first: pd.DataFrame, seed: int = 0) -> None:
        """From version 1 of these rows. One that does not beat chance is published all the same."""
        kept = self.home / f"{seed} {pd.util.hash_pandas_object(first).sum()}"
        if not kept.exists():
            options = self.history.options | {"settings": {"random_state": seed}}
            if train.fn(str(kept), [self.saved(first)], **options).rejected:
                promote.fn(str(kept), "To be scored")
        shutil.rmtree(self.model, ignore_errors=True)
        shutil.copytree(kept, self.model)

    def send(self, table: pd.DataFrame) -> str:
        try:
            verdicts = update.fn(str(self.model), [self.saved(table)]).verdicts
        except InputError:
            return "refused"
        return next((each.cause for each in verdicts if each.cause and not each.retry), "published")

    def score(self, accuracy: str = "accuracy") -> float:
        scores = evaluate(Predictor(ModelFolder(self.model), ReadOptions()), Path(self.clean))
        return scores["rmse" if self.history.is_quantity else accuracy]


def batches(plant: Plant, seed: int) -> Iterator[Result]:
    """A case of several files counts once, as the share of its files that got the right verdict."""
    for case in cases(plant.history, np.random.default_rng(seed)):
        plant.start(plant.history.first if case.first is None else case.first)
        before, fates = plant.score(), [plant.send(each) for each in case.files]
        passed = np.isin(fates, ["published", Cause.MISSED_FAULT] if case.good else ["published"])
        after = plant.score()
        cost = 100 * (after / before - 1 if plant.history.is_quantity else before - after)
        yield {
            "case": case.name,
            "good": case.good,
            "right": 100 * np.mean(passed == case.good),
            "cost": np.nan if case.good else cost,
            "too costly": not case.good and cost > (10 if plant.history.is_quantity else 2),
            "fates": " ".join(fates),
        }


def retrains(plant: Plant, count: int) -> Result:
    plant.start(plant.history.first)
    outcomes = [train.fn(str(plant.model), settings={"random_state": 1 + seed}) for seed in range(count)]
    return {"passed": sum(not each.rejected for each in outcomes), "of": count}


def interval(plant: Plant, seed: int) -> Result:
    plant.start(plant.history.first, seed)
    low, high = ModelFolder(plant.model).manifest().intervals["accuracy"]
    fresh = plant.score("accuracy_on_known_classes")  # a label with too few rows is held, and not scored
    return {"low": low, "fresh": fresh, "high": high, "holds": low <= fresh <= high}


def costs(home: Path, data: Path) -> None:
    """Within one process, so that importing the libraries hides nothing."""
    timings = {}
    for classes in (10, 100, 1000):
        random, labels = np.random.default_rng(0), np.tile(np.arange(classes), 34)
        readings = random.normal(0, 4, (classes, 20))[labels] + random.normal(size=(len(labels), 20))
        table = pd.DataFrame(readings.round(4)).add_prefix("x").assign(target=[f"c{each}" for each in labels])
        first, later = table[: 30 * classes], table[30 * classes :]
        timings[f"{classes} classes"] = _timed(
            Plant(home, History(first, later, later, [], {"target": "target"}))
        )
    for name in ("tennessee_eastman", "letter", "gas_sensor_drift", "power_plant", "nursery"):
        known = history(data, name)
        timings[name] = _timed(Plant(home, known._replace(later=known.later[:400])))
    show("Seconds", pd.DataFrame(timings).T)


def _timed(plant: Plant) -> Result:
    """The quickest of three updates. Examining begins with the answers on arrival."""
    runs = []
    for _ in range(3):
        plant.start(plant.history.first)
        began: dict[str, float] = {}
        with mock.patch.object(
            progress, "info", lambda step, at=began: at.setdefault(step, time.perf_counter())
        ):
            plant.send(plant.history.later)
        answering, examining, cutting = (began[step] for step in _EXAMINING)
        whole = time.perf_counter() - began["Reading"]
        runs.append({"update": whole, "answering": examining - answering, "examining": cutting - examining})
    return min(runs, key=lambda each: each["update"])


def main() -> None:
    parser, parts = arguments(__doc__), ["batches", "retrains", "intervals", "costs"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+", default=[*SETTLED_ON, *KEPT_APART])
    parser.add_argument("--seed", type=int, default=0, help="Of the splits and the spoiling.")
    options = parser.parse_args()
    results: dict[str, list[Result]] = {part: [] for part in options.parts}
    for name in options.sets if options.parts != ["costs"] else ():
        about = {"half": "settled on" if name in SETTLED_ON else "kept apart", "set": name}
        with tempfile.TemporaryDirectory() as home:
            plant = Plant(Path(home), history(options.data, name, options.seed))
            if "batches" in results:
                results["batches"] += [about | each for each in batches(plant, options.seed)]
            if "retrains" in results:
                results["retrains"].append(about | retrains(plant, 20))
            for seed in range(5) if "intervals" in results and not plant.history.is_quantity else ():
                # A small first file leaves enough fresh rows for their accuracy to be nearly exact.
                known = history(options.data, name, seed, first_share=0.2)
                known = known._replace(clean=pd.concat([known.later, known.clean]))
                results["intervals"].append(about | interval(Plant(Path(home), known), seed))
    if results.pop("costs", None) is not None:
        with tempfile.TemporaryDirectory() as home:
            costs(Path(home), options.data)
    tables = {part: pd.DataFrame(rows) for part, rows in results.items()}
    if "batches" in tables:
        table, summary = tables["batches"], {"right": "mean", "set": "size", "too costly": "sum"}
        show("Wrong verdicts", table[(table["right"] < 100) | table["too costly"]].set_index(["set", "case"]))
        for by in (["good", "case"], ["half", "good"]):
            show("Right verdicts, %", table.groupby(by).agg(summary).rename(columns={"set": "cases"}))
    if "retrains" in tables:
        show("Retrains with another seed", tables["retrains"].set_index(["half", "set"]))
    if "intervals" in tables:
        table = tables["intervals"]
        show("90% intervals and fresh accuracy, %", 100 * table.groupby(["half", "set"]).mean())
        print(f"They hold it {table['holds'].mean():.0%} of the time.")


if __name__ == "__main__":
    main()
