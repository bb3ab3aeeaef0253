"""What all kinds that predict classes have in common."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from regrow.alarms import sensors
from regrow.alarms.confidence import sharpened
from regrow.alarms.margins import FOR_A_MONITOR, FOR_UNKNOWN, decide
from regrow.alarms.modes import FEWEST_ROWS
from regrow.alarms.monitor import fit_monitor
from regrow.alarms.rates import alarm_rates
from regrow.errors import InputError
from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding
from regrow.examination.screening import classes_told
from regrow.examination.wrong_labels import missed_faults, wrong_labels
from regrow.kinds.base import Examples, Kind, Outputs, Review
from regrow.preprocessing.labels import healthy_label, renamed, respelt
from regrow.rules import blame, class_gates, targets
from regrow.rules.scores import class_score, is_right, recalls
from regrow.sampling import thinned
from regrow.schemas.dataset import Dataset, Evidence
from regrow.schemas.facts import Answering, Inputs, Monitor
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import Recipe, Settings
from regrow.schemas.verdict import Gate, Score, Trade
from regrow.stages.chain import Chain
from regrow.stages.inputs import narrowed
from regrow.wording import listed

if TYPE_CHECKING:
    from regrow.export.graph import Graph

MOST_NODES_A_TREE = 80_000
_SAMPLE_ROWS = 6000
_VOTES_AT_ONCE = 2**23
_PARITY = 1e-4
_SAFE_SUPPORT = 0.7


class Classifier(Kind):
    predicts = "classes"
    settings = Kind.settings | {"class_weight", "voting"}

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

    def thrifty(self) -> dict[str, Any]:
        """A leaf that names one class takes no room of its own, which buys three times as many."""
        return {"voting": "hard"}

    def watching(
        self, answering: Answering, forest: Any, chain: Chain, dataset: Dataset, labels: list[str]
    ) -> Answering:
        if answering.reliance:  # an increment with no new class keeps its parent's
            return answering
        if dataset.signal:  # a window's features fail together, and never freeze
            return answering.model_copy(update={"reliance": dict.fromkeys(chain.inputs.input_names, 1.0)})
        known = dataset.where(dataset.rows["is_evidence"])
        y = self.coded(known.rows["target"], labels)
        some, inputs = (
            sensors.probed_rows(y, dataset.span.rows if dataset.span else 1),
            dataset.inputs[chain.inputs.input_names],
        )
        folds, sample = known.rows["fold"].to_numpy()[some], inputs.iloc[thinned(len(inputs), _SAMPLE_ROWS)]
        gaps = (sample.isna() | (sample == "")).mean()
        if len(gaps) > sensors.MOST_SENSORS:
            gaps = gaps[chain.by_input(forest.feature_importances_).sort_values(ascending=False).index]
        weights = sensors.reliance(
            lambda copies: forest.votes_out_of_fold(
                chain.transform(copies), np.resize(folds, copies.answers)
            ),
            known.sent.at(some),
            y[some],
            gaps,
        )
        if len(labels) == 1:  # a monitor cannot tell which sensor the next fault will need
            weights |= {
                each.name: 1.0
                for each in chain.inputs.numeric_inputs
                if gaps[each.name] <= sensors.USUAL_GAPS
            }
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
        from regrow.alarms.outputs import add_outputs
        from regrow.export.convert import add_classifier

        sent = chain.to_onnx(graph)
        shares, novelty = add_classifier(graph, forest, sent.features, profile)
        add_outputs(graph, shares, novelty, sent, labels, answering, forest.novelty_threshold_)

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
        targets.check_enough_classes(classes, settings)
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
        places, distinct = pd.factorize(targets, use_na_sentinel=False)
        return pd.Index(labels, dtype="str").get_indexer(distinct)[places]

    def leak(self, cells: pd.Series, y: np.ndarray, labels: list[str]) -> str | None:
        told = [labels[each] for each in classes_told(cells, y)]
        return "the target" if len(told) == len(labels) else listed(told, 4) or None

    def judge(
        self, forest: Any, examples: Examples, labels: list[str], settings: Settings, monitored: bool
    ) -> tuple[pd.DataFrame, Answering]:
        from regrow.alarms.calibration import calibrate

        X, y, folds = examples.X, examples.y, examples.rows["fold"].to_numpy()
        healthy, actual = healthy_label(labels, settings.normal), examples.rows["target"]
        budgeted = labels.index(healthy) if healthy is not None and settings.budget else None
        found = calibrate(forest, X, y, folds, budgeted, monitored, settings)
        forest.novelty_threshold_ = found.novelty_threshold
        answering = found.answering.model_copy(update={"healthy": healthy, "budget": settings.budget})
        parts, faulty, unknown = [], np.zeros(len(y), bool), np.zeros(len(y), bool)
        faulty[y == budgeted], unknown[y == budgeted] = found.faulty, found.unknown
        for part in np.array_split(np.arange(len(y)), len(y) * len(labels) // _VOTES_AT_ONCE + 1):
            votes = forest.votes_out_of_fold(X[part], folds[part])
            by_others = np.where(faulty[part], votes.argmax(axis=1), y[part])
            chosen = np.where(y[part] == budgeted, by_others, _chosen(votes, labels, answering))
            parts.append(_answers(votes, chosen, actual.iloc[part], labels))
        return pd.concat(parts).assign(unknown=unknown), answering

    def monitor(
        self, dataset: Dataset, inputs: Inputs, labels: list[str], settings: Settings
    ) -> tuple[Monitor | None, pd.Index]:
        healthy = dataset.where(dataset.rows["target"] == healthy_label(labels, settings.normal))
        some = np.union1d(
            thinned(len(healthy.rows), _SAMPLE_ROWS), np.flatnonzero(healthy.rows["is_evidence"])
        )
        rows = healthy.rows.iloc[some]
        if not inputs.numeric_inputs or rows["trains"].sum() < FEWEST_ROWS:
            if len(healthy.rows) == len(dataset.rows):
                raise InputError(
                    f"A monitor needs a column of numbers, and {FEWEST_ROWS} rows to train on. "
                    "Add them, or rows of a fault."
                )
            return None, rows.index[:0]
        monitor, alarms = fit_monitor(
            narrowed(healthy.inputs.iloc[some], inputs).astype(np.float64),
            rows["fold"].to_numpy(),
            rows["trains"].to_numpy(),
            inputs.numeric_inputs,
            (FOR_UNKNOWN if len(healthy.rows) < len(dataset.rows) else FOR_A_MONITOR)
            * settings.false_alarm_rate,
        )
        return monitor, rows.index[alarms & bool(settings.budget)]

    def on_arrival(self, outputs: Outputs, actual: pd.Series, manifest: Manifest) -> pd.DataFrame:
        shares = sharpened(outputs["probabilities"], 1 / manifest.answering.power)
        answers = _answers(
            shares, self.coded(pd.Series(outputs["label"]), manifest.labels), actual, manifest.labels
        )
        return answers.assign(unknown=_is_unknown(outputs, manifest))[actual.isin(manifest.labels)]

    def errors(self, answers: pd.DataFrame) -> np.ndarray:
        """A safe answer counts as none, or one fold's odd tree would pass for rows that err together."""
        return (_SAFE_SUPPORT - answers["support"].to_numpy(np.float64)).clip(0)

    def loss(self, answers: pd.DataFrame, full: pd.DataFrame) -> float:
        """No class makes up for another, or false alarms could rise. A rare one counts, but for less."""
        own, usual = (is_right(each).groupby(each["actual"]) for each in (answers, full))
        return float(np.average(1 - np.minimum(own.mean(), usual.mean()), weights=own.size() ** 0.5))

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
        gates = class_gates.update_gates(before, after, settings.gates, overlaps)
        return gates + class_gates.monitor_gates(after)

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
        places = pd.Index(manifest.labels, dtype=object).get_indexer(pd.Index(outputs["label"], object))
        return {
            "prediction": pd.array(manifest.labels, "str").take(places),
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
