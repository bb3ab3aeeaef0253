"""What all kinds that predict classes have in common."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from regrow.alarms import sensors
from regrow.alarms.confidence import fit_power, sharpened
from regrow.alarms.margins import decide, decide_across_folds, fit_margins
from regrow.alarms.outputs import add_outputs
from regrow.alarms.rates import alarm_rates
from regrow.errors import InputError
from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding
from regrow.examination.screening import classes_told
from regrow.examination.wrong_labels import missed_faults, wrong_labels
from regrow.kinds.base import Examples, Kind, Outputs, Review
from regrow.preprocessing.labels import healthy_label, renamed, respelt
from regrow.rules import blame, class_gates, targets
from regrow.rules.scores import class_score, recalls
from regrow.sampling import thinned
from regrow.schemas.dataset import Dataset, Evidence
from regrow.schemas.facts import Answering
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import Recipe, Settings
from regrow.schemas.verdict import Gate, Score, Trade
from regrow.stages.chain import Chain
from regrow.wording import listed

if TYPE_CHECKING:
    from regrow.export.graph import Graph

MOST_NODES_A_TREE = 80_000
_CALIBRATION_ROWS, _POWER_ROWS = 6000, 3000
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

    def watching(
        self, answering: Answering, forest: Any, chain: Chain, dataset: Dataset, labels: list[str]
    ) -> Answering:
        if answering.reliance:  # an increment with no new class keeps its parent's
            return answering
        known = dataset.where(dataset.rows["is_evidence"])
        y = self.coded(known.rows["target"], labels)
        some, inputs = sensors.probed_rows(y), dataset.inputs[chain.inputs.input_names]
        folds, sample = (
            known.rows["fold"].to_numpy()[some],
            inputs.iloc[thinned(len(inputs), _CALIBRATION_ROWS)],
        )
        gaps = (sample.isna() | (sample == "")).mean()
        if len(gaps) > sensors.MOST_SENSORS:
            gaps = gaps[chain.by_input(forest.feature_importances_).sort_values(ascending=False).index]
        blank = {each.name: np.nan for each in chain.inputs.numeric_inputs} | {
            each.name: "" for each in chain.inputs.text_inputs
        }
        weights = sensors.reliance(
            lambda X: forest.votes_out_of_fold(X, np.resize(folds, len(X))),
            chain.transform(known.inputs.iloc[some]),
            y[some],
            chain.transform(pd.DataFrame([blank])),
            chain.sources,
            gaps,
        )
        continuous = inputs[[each.name for each in chain.inputs.numeric_inputs if not each.values]]
        order = np.argsort(dataset.rows["group"].to_numpy(), kind="stable")  # as a device meets them
        frozen_after, steady_in = sensors.freezing(continuous.iloc[order], dataset.rows["label"].iloc[order])
        reliance = {name: weights[name] for name in chain.inputs.input_names}
        return answering.model_copy(
            update={"reliance": reliance, "frozen_after": frozen_after, "steady_in": steady_in}
        )

    def to_onnx(
        self, graph: "Graph", forest: Any, chain: Chain, profile: str, labels: list[str], answering: Answering
    ) -> None:
        from regrow.export.convert import add_classifier

        features = chain.to_onnx(graph)
        shares, novelty = add_classifier(graph, forest, features.numbers, profile)
        add_outputs(
            graph, shares, novelty, chain.gaps_to_onnx(features), labels, answering, forest.novelty_threshold_
        )

    def agrees(
        self, forest: Any, examples: Examples, labels: list[str], answering: Answering, outputs: Outputs
    ) -> np.ndarray:
        shares = forest.predict_proba(examples.X).astype(np.float32)
        same = np.array(labels, object)[_chosen(shares, labels, answering)] == outputs["label"]
        return same & np.isclose(
            outputs["probabilities"], sharpened(shares, answering.power), atol=_PARITY
        ).all(axis=1)

    def text_columns(self, recipe: Recipe) -> list[str]:
        return [recipe.target]

    def entries(self, cells: pd.Series) -> dict[str, Any]:
        return {"label": cells, "value": np.nan}

    def check_targets(self, cells: pd.Series, known: set[str], settings: Settings, file: str) -> None:
        targets.check_classes(renamed(respelt(cells, list(known)), settings.labels), known, settings, file)

    def check_learnable(self, classes: pd.Series, settings: Settings) -> None:
        targets.check_two_classes(classes, settings)
        if settings.normal and not healthy_label(labels := sorted(classes.unique()), settings.normal):
            raise InputError(
                f"`normal` names {settings.normal!r}, but the classes with enough rows would be "
                f"{listed(labels)}. Correct it, add such rows, or unset it with `train --set normal=`."
            )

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

    def judge(
        self, forest: Any, examples: Examples, labels: list[str], settings: Settings
    ) -> tuple[pd.DataFrame, Answering]:
        from regrow.forests.novelty import threshold

        X, y, folds = examples.X, examples.y, examples.rows["fold"].to_numpy()
        healthy, actual = healthy_label(labels, settings.normal), examples.rows["target"]
        budgeted = np.flatnonzero(actual == healthy) if settings.budget else np.empty(0, int)
        some = np.union1d(usual := thinned(len(y), _CALIBRATION_ROWS), budgeted)
        shares = forest.votes_out_of_fold(X[some], folds[some])
        novelty = forest.novelty_out_of_fold(X[some], y[some], folds[some], shares)
        forest.novelty_threshold_ = threshold(novelty[np.isin(some, usual)], settings.false_alarm_rate)
        answering = Answering(healthy=healthy, budget=settings.budget)
        if settings.budget:  # half for the faults; for unknown a third, as it has no allowance for chance
            own, place = np.isin(some, budgeted), labels.index(healthy or "")
            forest.novelty_threshold_ = max(
                forest.novelty_threshold_, threshold(novelty[own], settings.budget / 3)
            )
            answering.margins = fit_margins(shares[own], folds[budgeted], place, settings.budget / 2).tolist()
        parts = []
        for part in np.array_split(np.arange(len(y)), len(y) * len(labels) // _VOTES_AT_ONCE + 1):
            votes = forest.votes_out_of_fold(X[part], folds[part])
            parts.append(_answers(votes, _chosen(votes, labels, answering), actual.iloc[part], labels))
        answers = pd.concat(parts)
        if settings.budget:
            chosen = decide_across_folds(shares[own], folds[budgeted], place, settings.budget / 2)
            answers.loc[actual.index[budgeted], "predicted"] = np.array(labels, object)[chosen]
        few, trees = usual[thinned(len(usual), _POWER_ROWS)], forest.n_estimators
        halved = forest.first_trees(max(trees // 2, settings.folds)).votes_out_of_fold(X[few], folds[few])
        voting = min(trees / settings.folds / settings.n_estimators, 1) if (folds >= 0).any() else 1
        answering.power = fit_power(shares[np.isin(some, few)], halved, y[few], voting)
        return answers, answering

    def on_arrival(self, outputs: Outputs, actual: pd.Series, manifest: Manifest) -> pd.DataFrame:
        shares = sharpened(outputs["probabilities"], 1 / manifest.answering.power)
        answers = _answers(
            shares, self.coded(pd.Series(outputs["label"]), manifest.labels), actual, manifest.labels
        )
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
        return finding or missed_faults(around, evidence, settings), doubted

    def predictions(self, outputs: Outputs, manifest: Manifest, actual: np.ndarray | None) -> dict[str, Any]:
        places = pd.Index(manifest.labels, dtype=object).get_indexer(outputs["label"])
        return {
            "prediction": pd.array(outputs["label"], "str"),
            "confidence": outputs["probabilities"][np.arange(len(places)), places]
            .astype(np.float64)
            .round(4),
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
        } | alarm_rates(answers.assign(actual=truth), manifest.answering.healthy)


def _answers(shares: np.ndarray, chosen: np.ndarray, actual: pd.Series, labels: list[str]) -> pd.DataFrame:
    names = pd.Index(labels, dtype="str")
    places = names.get_indexer(actual)
    return pd.DataFrame(
        {
            "actual": actual,
            "predicted": names[chosen],
            "confidence": shares.max(axis=1),
            "support": shares[np.arange(len(places)), places] * (places >= 0),
        },
        actual.index,
    )


def _chosen(shares: np.ndarray, labels: list[str], answering: Answering) -> np.ndarray:
    if not answering.margins:
        return shares.argmax(axis=1)
    return decide(shares, labels.index(answering.healthy or ""), np.array(answering.margins, np.float32))


def _is_unknown(outputs: Outputs, manifest: Manifest) -> np.ndarray:
    return outputs["novelty"] > np.float64(manifest.novelty_threshold)
