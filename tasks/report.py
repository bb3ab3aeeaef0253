"""Gather what a report shows, for a candidate or for a file that is held."""

from dataclasses import replace

import pandas as pd

from regrow.alarms.signs import Sign, signs
from regrow.report.page import render
from regrow.report.story import Story
from regrow.schemas.dataset import NO_FOLD, Dataset, Evidence
from regrow.schemas.verdict import Score, Verdict
from regrow.store.snapshot import Snapshot
from regrow.tasks.gate import Trial
from regrow.tasks.model import Model, new_forest, training_of

_THROWAWAY_TREES, _MOST_FAULTS = 25, 40


def score_on_arrival(trial: Trial) -> Score | None:
    """The published version's on the new rows or, under --time, a throwaway forest's on the latest."""
    dataset, model = trial.candidate.dataset, trial.candidate.model
    if len(trial.arrivals):
        return model.kind.score(trial.arrivals)
    if not model.settings.time or model.method == "increment":
        return None
    rows, settings = dataset.rows, model.settings
    is_late = rows["time"] > rows["time"].quantile(1 - settings.holdout_share)
    early = dataset.where(~is_late & rows["trains"])
    late = dataset.where(is_late & rows["label"].isin(early.rows["label"].unique())).sample(20_000)
    labels = model.kind.labels(early.rows["target"], model.labels)
    if late.rows.empty or len(early.rows) < settings.min_class_rows or len(labels) == 1:
        return None
    trees = min(settings.n_estimators, _THROWAWAY_TREES)
    how = training_of(settings, early, labels)._replace(relations=tuple(model.chosen.get("relations", ())))
    chain = model.chain.enriched(early.inputs, how._replace(folds=None))  # the late labels must have no say
    forest = new_forest(settings, chain, n_jobs=settings.n_jobs, n_estimators=trees, **model.chosen)
    throwaway = replace(model, forest=forest, labels=labels, chain=chain)
    forest.fit(*throwaway.examples(early)[:2])
    unseen = throwaway.examples(replace(late, rows=late.rows.assign(fold=NO_FOLD)))
    return model.kind.score(throwaway.judged_on(unseen).evidence)


def candidate_page(snapshot: Snapshot, trial: Trial, verdict: Verdict, on_arrival: Score | None) -> bytes:
    dataset, model = trial.candidate.dataset, trial.candidate.model
    answers = model.evidence.answers
    published = trial.before.answers["predicted"].reindex(answers.index) if trial.before else None
    story = _story(snapshot, verdict, model.kind.score(model.evidence), answers.assign(published=published))
    story = replace(
        story,
        on_arrival=on_arrival,
        importances=model.chain.by_input(model.shipped.feature_importances_).to_dict(),
        curves=model.curves,
        notices=list(dict.fromkeys([*story.notices, *model.notices])),
        inputs=dataset.inputs.loc[answers.index, model.chain.inputs.input_names],
        labels=model.labels,
        signal=dataset.signal,
        windows=dataset.inputs.loc[answers.index if dataset.signal else []],
        healthy=model.answering.healthy,
        signs=_signs(dataset, model),
        unproven=model.kind.weak_classes(model.evidence)[1],
        diagnosis=model.diagnosis,
    )
    return render(story).encode()


def _signs(dataset: Dataset, model: Model) -> dict[str, list[Sign]]:
    """Of too many faults, the newest."""
    if not (monitor := model.answering.monitor):
        return {}
    readings = dataset.inputs[[each.name for each in model.chain.inputs.numeric_inputs]]
    members = dataset.rows.groupby("label").indices
    faults = [label for label in model.labels if label != model.answering.healthy][-_MOST_FAULTS:]
    return {label: signs(monitor, readings.iloc[members[label]]) for label in faults}


def file_page(
    snapshot: Snapshot, verdict: Verdict, arrivals: Evidence, score: Score, suspects: pd.DataFrame
) -> bytes:
    story = _story(snapshot, verdict, score, arrivals.answers.assign(published=None))
    return render(replace(story, labels=arrivals.labels, suspects=suspects)).encode()


def _story(snapshot: Snapshot, verdict: Verdict, score: Score, answers: pd.DataFrame) -> Story:
    rows = snapshot.rows
    return Story(
        name=snapshot.folder.path.name,
        target=snapshot.settings.target,
        verdict=verdict,
        score=score,
        history=snapshot.catalog.versions,
        row_counts=rows["state"].value_counts(sort=False).to_dict(),
        quarantined=rows.loc[rows["state"] == "quarantined", "reason"].value_counts().to_dict(),
        notices=snapshot.outcome.notices,
        answers=answers,
    )
