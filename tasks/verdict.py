"""Put a trial into words, and into a report."""

import json

import numpy as np

from regrow.preprocessing.encode import by_input
from regrow.report.page import render
from regrow.report.story import Story
from regrow.rules.blame import worst_confusions
from regrow.tasks.gate import Trial
from regrow.wording import counted, listed


def not_learned(trial: Trial) -> list[str]:
    """The classes that the candidate gets wrong more often than right."""
    if trial.answers is None:
        return []
    recall = (trial.holdout["actual"] == trial.holdout["predicted"]).groupby(trial.holdout["actual"]).mean()
    return list(recall.index[recall < 0.5])


def acceptance(trial: Trial, version: int, overruled: str | None) -> tuple[str, str]:
    """The verdict and the advice for a candidate that is published."""
    candidate, answers, score = trial.candidate, trial.answers, trial.score
    weak = not_learned(trial)
    new = (
        [label for each in answers.new if (label := answers.labels[each]) not in weak]
        if answers and answers.old
        else []
    )
    how = "an increment" if candidate.method == "increment" else "a full training"
    verdict = f"Published version {version} by {how}" + (f", which learned {listed(new)}" if new else "")
    if score:
        figure = f"accuracy {score['accuracy']:.1%}" if answers else f"RMSE {score['rmse']:.4g}"
        verdict += f": {figure} on {counted(len(trial.holdout), 'held-out row')}"
    verdict += "." + (f" It has not learned {listed(weak)}." if weak else "")
    if overruled:
        verdict += f" Failed gates were set aside: {overruled.rstrip('.')}."
    if weak:
        return verdict, "Add rows of the classes not learned, or a sensor that tells them apart."
    if any(gate.result == "too few rows" for gate in trial.gates):
        return verdict, "Some gates had too few rows to judge. More labelled rows will settle them."
    return verdict, ""


def rejection(trial: Trial, held: np.ndarray) -> tuple[str, str]:
    """The verdict and the advice for a candidate that is not."""
    plan = trial.candidate.plan
    current, labels = plan.draft.catalog.version, sorted(plan.classes.iloc[held].unique())
    what = counted(len(held), "row") if len(held) else "the retrained model"
    what += f" of {listed(labels, 4)}" if any(labels) else ""
    standing = f"Version {current} stays published." if current else "Nothing is published."
    verdict = f"Rejected {what}: {why_it_failed(trial)}. {standing}"
    if any(gate.name == "export" for gate in trial.failures):
        return verdict, "This is a fault in regrow. Please report it; another device.profile may avoid it."
    if trial.export.advice:
        advice = trial.export.advice
    elif current and not len(held):
        advice = "Check the settings that you changed."
    elif trial.confusions and current:
        advice = _confusion_advice(trial)
    elif current:
        advice = "Check the new rows' targets and units, and any setting that you changed."
    else:
        advice = "Check the target column. Add rows, or start a new model folder with more columns."
    kept = " The rows are held, not lost." if len(held) else ""
    return verdict, f"{advice}{kept} To publish anyway: regrow promote --reason TEXT."


def why_it_failed(trial: Trial) -> str:
    if trial.confusions and trial.candidate.plan.draft.catalog.version:
        return "; ".join(f"{one!r} is confused with {other!r}" for one, other in trial.confusions[:4])
    cells = [gate.cells() for gate in trial.failures]
    return "; ".join(
        f"the {each['gate']} gate failed ({each['after']} against {each['before'] or '100%'})"
        for each in cells
    )


def _confusion_advice(trial: Trial) -> str:
    labels = trial.candidate.labels
    older, newer = sorted(
        trial.confusions[0], key=lambda label: labels.index(label) if label in labels else len(labels)
    )
    merge = " = ".join(json.dumps(label, ensure_ascii=False) for label in (newer, older))
    return (
        f"Check the labels. If the two are one condition, put labels = {{{merge}}} in regrow.toml; "
        "if they differ, add a sensor or rows that tell them apart."
    )


def report(trial: Trial, version: int | None, verdict: str, advice: str) -> bytes:
    candidate, draft = trial.candidate, trial.candidate.plan.draft
    story = Story(
        name=draft.folder.path.name,
        target=draft.settings.target,
        version=version,
        verdict=verdict,
        advice=advice,
        gates=trial.gates,
        score=trial.score,
        history=draft.catalog.versions,
        importances=by_input(candidate.forest.feature_importances_, candidate.encoding).to_dict(),
        curves=candidate.curves,
        row_counts=draft.rows["state"].value_counts(sort=False).to_dict(),
        quarantined=draft.rows.loc[draft.rows["state"] == "quarantined", "reason"].value_counts().to_dict(),
        notices=list(dict.fromkeys([*draft.outcome.notices, *candidate.notices])),
        holdout=trial.holdout,
        inputs=trial.inputs[candidate.encoding.input_names],
        labels=trial.answers.labels if trial.answers else [],
        confusions=trial.confusions or (worst_confusions(trial.answers) if trial.answers else []),
        diagnosis=candidate.diagnosis,
    )
    return render(story).encode()
