"""What all kinds that predict classes have in common."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding
from regrow.examination.screening import classes_told
from regrow.examination.wrong_labels import missed_faults, wrong_labels
from regrow.kinds.base import Examples, Kind, Outputs, Review
from regrow.preprocessing.labels import renamed, respelt
from regrow.rules import blame, class_gates, targets
from regrow.rules.scores import class_score, recalls
from regrow.sampling import thinned
from regrow.schemas.dataset import Evidence
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import Recipe, Settings
from regrow.schemas.verdict import Gate, Score, Trade
from regrow.wording import listed

MOST_NODES_A_TREE = 80_000
_CALIBRATION_ROWS = 6000
_VOTES_AT_ONCE = 2**23
_PARITY = 1e-4
_SAFE_SUPPORT = 0.7


class Classifier(Kind):
    predicts = "classes"

    def parameters(self, recipe: Recipe) -> dict[str, Any]:
        weights = None if recipe.class_weight == "none" else recipe.class_weight
        return super().parameters(recipe) | {"class_weight": weights}

    def bounds(self, forest: Any, examples: Examples) -> Review:
        """A million noisy rows would grow a file of gigabytes. Larger leaves give up little but the noise."""
        size = 1
        while 2 * len(examples.y) > MOST_NODES_A_TREE * size:
            one_tree = type(forest)(**forest.get_params() | {"n_estimators": 1, "min_samples_leaf": size})
            if (nodes := len(one_tree.fit(examples.X, examples.y).trees_.nodes)) <= MOST_NODES_A_TREE:
                break
            size = int(np.ceil(size * nodes / MOST_NODES_A_TREE))
        notice = f"Leaves have at least {size} rows, to keep the file small. Set min_samples_leaf to choose."
        return Review({"min_samples_leaf": size}, [notice]) if size > 1 else Review({}, [])

    def agrees(self, forest: Any, examples: Examples, labels: list[str], outputs: Outputs) -> np.ndarray:
        shares = forest.predict_proba(examples.X)
        same = np.array(labels, object)[forest.classes_[shares.argmax(axis=1)]] == outputs["label"]
        return same & np.isclose(outputs["probabilities"], shares, atol=_PARITY).all(axis=1)

    def text_columns(self, recipe: Recipe) -> list[str]:
        return [recipe.target]

    def entries(self, cells: pd.Series) -> dict[str, Any]:
        return {"label": cells, "value": np.nan}

    def check_targets(self, cells: pd.Series, known: set[str], settings: Settings, file: str) -> None:
        targets.check_classes(renamed(respelt(cells, list(known)), settings.labels), known, settings, file)

    def check_learnable(self, classes: pd.Series, settings: Settings) -> None:
        targets.check_two_classes(classes, settings)

    def targets(self, rows: pd.DataFrame, classes: pd.Series) -> pd.Series:
        return classes

    def labels(self, targets: pd.Series, known: list[str]) -> list[str]:
        present = set(targets.unique())
        return [label for label in dict.fromkeys([*known, *sorted(present)]) if label in present]

    def coded(self, targets: pd.Series, labels: list[str]) -> np.ndarray:
        return pd.Index(labels, dtype="str").get_indexer(targets)

    def leak(self, cells: pd.Series, y: np.ndarray, labels: list[str]) -> str | None:
        told = [labels[each] for each in classes_told(cells, y)]
        return "the target" if len(told) == len(labels) else listed(told, 4) or None

    def judge(self, forest: Any, examples: Examples, labels: list[str], settings: Settings) -> pd.DataFrame:
        from regrow.forests.novelty import threshold

        X, y, folds = examples.X, examples.y, examples.rows["fold"].to_numpy()
        some = thinned(len(y), _CALIBRATION_ROWS)
        shares = forest.votes_out_of_fold(X[some], folds[some])
        novelty = forest.novelty_out_of_fold(X[some], y[some], folds[some], shares)
        forest.novelty_threshold_ = threshold(novelty, settings.false_alarm_rate)
        parts = np.array_split(np.arange(len(y)), len(y) * len(labels) // _VOTES_AT_ONCE + 1)
        actual = examples.rows["target"]
        return pd.concat(
            _answers(forest.votes_out_of_fold(X[part], folds[part]), actual.iloc[part], labels)
            for part in parts
        )

    def on_arrival(self, outputs: Outputs, actual: pd.Series, manifest: Manifest) -> pd.DataFrame:
        answers = _answers(outputs["probabilities"], actual, manifest.labels)
        return answers.assign(unknown=_is_unknown(outputs, manifest))[actual.isin(manifest.labels)]

    def errors(self, answers: pd.DataFrame) -> np.ndarray:
        """A safe answer counts as none, or one fold's odd tree would pass for rows that err together."""
        return (_SAFE_SUPPORT - answers["support"].to_numpy(np.float64)).clip(0)

    def score(self, evidence: Evidence) -> Score:
        return class_score(evidence)

    def first_gates(self, evidence: Evidence) -> list[Gate]:
        return class_gates.first_version_gates(evidence)

    def gates(
        self,
        before: Evidence,
        after: Evidence,
        arrivals: Evidence,
        settings: Settings,
        overlaps: Collection[tuple[str, str]],
    ) -> list[Gate]:
        return class_gates.update_gates(before, after, settings.gates, overlaps)

    def trades(self, before: Evidence | None, after: Evidence, failures: list[Gate]) -> list[Trade]:
        return blame.trades(before, after, failures)

    def stored(self, before: Evidence | None, after: Evidence, overruled: list[Gate]) -> pd.DataFrame:
        reset = [gate.label for gate in overruled if gate.label]
        return after.answers.assign(best=class_gates.best_marks(before, after, reset))

    def weak_classes(self, evidence: Evidence) -> tuple[list[str], list[str]]:
        found = recalls(evidence)
        return list(found.index[found["recall"] < class_gates.LEARNED]), list(found.index[~found["proven"]])

    def bands(self, targets: pd.Series, evidence: Evidence) -> np.ndarray:
        return self.coded(targets, evidence.labels)

    def dispute(
        self, around: Surroundings, evidence: pd.DataFrame, earlier: pd.DataFrame, settings: Settings
    ) -> tuple[Finding | None, pd.Series]:
        finding, doubted = wrong_labels(around, evidence, earlier)
        return finding or missed_faults(around, evidence, settings.false_alarm_rate), doubted

    def predictions(self, outputs: Outputs, manifest: Manifest, actual: np.ndarray | None) -> dict[str, Any]:
        return {
            "prediction": pd.array(outputs["label"], "str"),
            "confidence": outputs["probabilities"].max(axis=1).astype(np.float64).round(4),
            "unknown": _is_unknown(outputs, manifest),
        }

    def differ(self, before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
        return (before["prediction"] != after["prediction"]) | (before["unknown"] != after["unknown"])

    def actual(self, raw: pd.DataFrame, manifest: Manifest) -> pd.Series:
        cells = raw[manifest.settings.target]
        return cells.mask(cells == "")

    def evaluation(self, answers: pd.DataFrame, manifest: Manifest) -> dict[str, Any]:
        truth = respelt(renamed(answers["actual"], manifest.settings.labels), manifest.labels)
        right, known = truth == answers["prediction"], truth.isin(manifest.labels)
        recall, confusion = right.groupby(truth).mean(), pd.crosstab(truth, answers["prediction"])
        return {
            "accuracy": float(right.mean()),
            "balanced_accuracy": float(recall.mean()),
            "accuracy_on_known_classes": float(right[known].mean()) if known.any() else None,
            "flagged_unknown": float(answers["unknown"].mean()),
            "unlearned_classes": sorted(truth[~known].unique()),
            "recall": recall.to_dict(),
            "confusion": {label: row[row > 0].to_dict() for label, row in confusion.iterrows()},
        }


def _answers(shares: np.ndarray, actual: pd.Series, labels: list[str]) -> pd.DataFrame:
    names = pd.Index(labels, dtype="str")
    places = names.get_indexer(actual)
    return pd.DataFrame(
        {
            "actual": actual,
            "predicted": names[shares.argmax(axis=1)],
            "confidence": shares.max(axis=1),
            "support": shares[np.arange(len(places)), places] * (places >= 0),
        },
        actual.index,
    )


def _is_unknown(outputs: Outputs, manifest: Manifest) -> np.ndarray:
    return outputs["novelty"] > np.float64(manifest.novelty_threshold)
