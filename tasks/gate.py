"""Score the exported file, and the published one, on rows that neither has trained on."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from regrow.evaluation import class_scores, error_scores
from regrow.prediction import run_onnx
from regrow.preprocessing.encode import encode
from regrow.preprocessing.labels import renamed
from regrow.rules import blame, class_gates, error_gates
from regrow.rules.class_gates import Answers, judged
from regrow.schemas.gates import Gate
from regrow.schemas.manifest import Manifest
from regrow.store.arrays import version_rows
from regrow.tasks.export import Export
from regrow.tasks.plan import Candidate, Plan
from regrow.tasks.step import step

_PARITY = 1e-4


@dataclass
class Trial:
    """A candidate, judged."""

    candidate: Candidate
    export: Export
    inputs: pd.DataFrame
    holdout: pd.DataFrame  # each row's actual and predicted target
    gates: list[Gate]
    score: dict[str, float]
    answers: Answers | None = None
    confusions: list[tuple[str, str]] = field(default_factory=list)

    @property
    def failures(self) -> list[Gate]:
        return [each for each in self.gates if each.failed]


@step("Running the gates")
def gate(candidate: Candidate, export: Export) -> Trial:
    inputs = candidate.plan.table("holdout")
    outputs = run_onnx(export.model, inputs, candidate.encoding)
    judge = _judge_errors if candidate.plan.settings.is_regression else _judge_classes
    trial = judge(candidate, export, inputs, outputs)
    trial.gates += [_export_gate(candidate, inputs, outputs), *export.gates]
    return trial


def labels_at_fault(trial: Trial) -> set[str]:
    if trial.answers is None:
        return set()
    plan, labels = trial.candidate.plan, trial.answers.labels
    if doubtful := {each.label for each in trial.failures if each.name == "new rows" and each.label}:
        return doubtful
    arriving = set(plan.classes.iloc[plan.fresh].unique())
    return blame.labels_at_fault(trial.confusions, arriving, {labels[each] for each in trial.answers.new})


def _published_outputs(plan: Plan, published: Manifest, ids: np.ndarray, output: str) -> pd.Series:
    inputs = plan.inputs(ids, published.columns, published.window)
    return pd.Series(run_onnx(plan.draft.folder.read("model.onnx"), inputs, published)[output], inputs.index)


def _judge_classes(
    candidate: Candidate, export: Export, inputs: pd.DataFrame, outputs: dict[str, np.ndarray]
) -> Trial:
    plan, published, ids = candidate.plan, candidate.plan.draft.published(), inputs.index.to_numpy()
    holdout = pd.DataFrame(
        {"actual": plan.classes.iloc[ids], "predicted": outputs["label"], "published": ""}, dtype="str"
    )
    old: set[str] = set()
    best = pd.Series(-1, ids)
    if published:
        renames = plan.settings.labels
        holdout["published"] = renamed(
            _published_outputs(plan, published, ids, "label").astype("str"), renames
        )
        old = set(renamed(pd.Series(published.labels), renames))
        if published.settings.labels == renames:  # else the marks are for other classes
            marks = version_rows(plan.draft.folder)
            best = pd.Series(marks.best_right.astype(int), marks.best_rows).reindex(ids, fill_value=-1)
    labels = list(dict.fromkeys([*candidate.labels, *holdout["actual"].unique()]))
    truth, predicted, before = (pd.Index(labels).get_indexer(holdout[name]) for name in holdout)
    answers = Answers(
        labels=labels,
        truth=truth,
        candidate=predicted,
        published=before,
        earlier=plan.earlier[ids],
        best=best.to_numpy(),
        old=[place for place, label in enumerate(labels) if label in old],
        new=[place for place, label in enumerate(candidate.labels) if label not in old],
    )
    gates = _update_gates(plan, answers, ids) if published else class_gates.first_version_gates(answers)
    score = class_scores(truth, predicted)
    return Trial(candidate, export, inputs, holdout, gates, score, answers, blame.confusions(answers, gates))


def _update_gates(plan: Plan, answers: Answers, ids: np.ndarray) -> list[Gate]:
    gates = class_gates.update_gates(answers, plan.settings.gates)
    if plan.corrects:
        gates.append(class_gates.uncorrected_gate(answers, ~np.isin(ids, plan.fresh), plan.settings.gates))
    if not plan.settings.group:  # a held-out machine may fairly be unlike the others
        gates += class_gates.arrival_gates(answers)
    return gates


def _judge_errors(
    candidate: Candidate, export: Export, inputs: pd.DataFrame, outputs: dict[str, np.ndarray]
) -> Trial:
    plan, published = candidate.plan, candidate.plan.draft.published()
    actual = plan.targets(inputs, [])
    holdout = pd.DataFrame({"actual": actual, **outputs}, inputs.index).rename(
        columns={"prediction": "predicted"}
    )
    errors = holdout["predicted"] - holdout["actual"]
    gates = []
    if published:
        before = _published_outputs(plan, published, inputs.index.to_numpy(), "prediction")
        before = (before.reindex(inputs.index) - holdout["actual"]).dropna()
        earlier, limits = before[plan.earlier[before.index]], plan.settings.gates
        parts = {"error": (earlier, limits.error_rise)}
        if plan.settings.time and len(earlier) < len(before):
            # The latest rows count too, since processes drift, but cannot excuse a collapse on the rest.
            parts = {
                "error": (before, limits.error_rise),
                "error on earlier rows": (earlier, limits.earlier_error_rise),
            }
        gates = [
            error_gates.update_gate(name, errors[part.index].to_numpy(), part.to_numpy(), rise)
            for name, (part, rise) in parts.items()
        ]
    if not published or plan.corrects:  # on scrambled targets, the published version would do no better
        mean = plan.rows["value"].to_numpy()[candidate.trained].mean()
        gates.append(error_gates.first_version_gate(errors.to_numpy(), mean - actual))
        gates[-1].name = "error after corrections" if published else "error"
    return Trial(candidate, export, inputs, holdout, gates, error_scores(actual, outputs))


def _export_gate(candidate: Candidate, inputs: pd.DataFrame, outputs: dict[str, np.ndarray]) -> Gate:
    forest, features = candidate.forest, encode(inputs, candidate.encoding)
    if candidate.plan.settings.is_regression:
        spread = candidate.plan.rows["value"].to_numpy()[candidate.trained].std()
        agree = np.isclose(outputs["prediction"], forest.predict(features), rtol=1e-12, atol=_PARITY * spread)
    else:
        shares = forest.predict_proba(features)
        agree = np.array(candidate.labels, object)[forest.classes_[shares.argmax(axis=1)]] == outputs["label"]
        agree &= np.isclose(outputs["probabilities"], shares, atol=_PARITY).all(axis=1)
    return Gate(
        name="export",
        result=judged(not agree.all(), enough=len(agree) > 0),
        after=agree.mean() if len(agree) else None,
        rows=len(agree),
        detail="the ONNX file agrees with its forest",
    )
