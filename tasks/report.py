"""Gather what a report shows, for a candidate or for a file that is held."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from regrow.alarms.signs import Sign, signs
from regrow.report.page import render
from regrow.report.story import Changes, File, Past, Story
from regrow.rules.scores import FEWEST_ROWS
from regrow.schemas.catalog import now
from regrow.schemas.dataset import NO_FOLD, Dataset, Evidence
from regrow.schemas.settings import differences
from regrow.schemas.verdict import Score, Verdict
from regrow.store.snapshot import Snapshot
from regrow.store.versions import ROWS, VersionRows
from regrow.tasks.gate import Trial
from regrow.tasks.model import Model, training_of

_THROWAWAY_TREES, _MOST_FAULTS = 25, 40
_PACE_ROWS = 5000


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
    if len(late.rows) < FEWEST_ROWS or len(early.rows) < settings.min_class_rows or len(labels) == 1:
        return None
    if labels and late.rows["label"].nunique() == 1:  # one class after another: it would score the last alone
        return None
    trees = min(model.trees, _THROWAWAY_TREES)
    how = training_of(settings, early, labels)._replace(relations=tuple(model.chosen.get("relations", ())))
    chain = model.chain.enriched(early.inputs, how._replace(folds=None))  # the late labels must have no say
    forest = replace(model, chain=chain).unfitted(trees)
    throwaway = replace(model, forest=forest, labels=labels, chain=chain)
    forest.fit(*throwaway.examples(early)[:2])
    unseen = throwaway.examples(replace(late, rows=late.rows.assign(fold=NO_FOLD)))
    return model.kind.score(throwaway.judged_on(unseen).evidence)


def candidate_page(snapshot: Snapshot, trial: Trial, verdict: Verdict, on_arrival: Score | None) -> bytes:
    dataset, model = trial.candidate.dataset, trial.candidate.model
    answers = model.evidence.answers
    published = trial.before.answers["predicted"].reindex(answers.index) if trial.before else None
    old = VersionRows.read(snapshot.read(ROWS)).accepted if snapshot.version else np.empty(0, int)
    new = (snapshot.rows["state"] == "accepted").to_numpy(copy=True)
    new[dataset.rows.index] = True
    removed, new[old] = old[~new[old]], False
    score, (not_learned, unproven) = model.kind.score(model.evidence), model.kind.weak_classes(model.evidence)
    story = _story(snapshot, verdict, score, answers.assign(published=published), np.flatnonzero(new))
    before = snapshot.published.settings if snapshot.published else model.settings
    settings = tuple(
        (name, getattr(before, name), getattr(model.settings, name))
        for name in differences(before, model.settings)
    )
    story = replace(
        story,
        changes=story.changes._replace(removed=_files(snapshot, removed), settings=settings),
        on_arrival=on_arrival,
        importances=model.chain.by_input(model.shipped.feature_importances_).to_dict(),
        curves=model.curves,
        notices=list(dict.fromkeys([*story.notices, *model.notices])),
        inputs=dataset.inputs.loc[answers.index, model.chain.inputs.input_names],
        labels=model.labels,
        windows=dataset.inputs.loc[answers.index if dataset.signal else []],
        healthy=model.answering.healthy,
        budget=model.answering.budget,
        signs=_signs(dataset, model),
        not_learned=not_learned,
        unproven=unproven,
        one_group=model.evidence.one_group,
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
    rows = snapshot.rows
    held = rows["batch"].isin(snapshot.batches_of(suspects.index.to_numpy())) & (rows["state"] == "held")
    story = _story(snapshot, verdict, score, arrivals.answers.assign(published=None), np.flatnonzero(held))
    return render(replace(story, labels=arrivals.labels, suspects=suspects)).encode()


def _story(
    snapshot: Snapshot, verdict: Verdict, score: Score, answers: pd.DataFrame, added: np.ndarray
) -> Story:
    rows, settings, history = (
        snapshot.rows,
        snapshot.settings,
        _history(snapshot, Path(verdict.report).parent),
    )
    quarantined = rows["state"] == "quarantined"
    ours = quarantined[rows["batch"].isin(snapshot.batches_of(added))] if len(added) else quarantined
    causes = rows.loc[quarantined, "reason"].astype("str").str.split("; ").explode()
    parent = snapshot.published
    return Story(
        folder=snapshot.folder.path,
        target=settings.target,
        written=now(),
        dry_run=bool(snapshot.scratch),
        verdict=verdict,
        score=score,
        history=history,
        changes=Changes(
            history[parent.version - 1] if parent else None,
            tuple(parent.labels if parent else ()),
            _files(snapshot, added),
        ),
        row_counts=rows["state"].value_counts(sort=False).to_dict(),
        quarantined=causes.value_counts().to_dict(),
        lost=(int(ours.sum()), len(ours)),
        notices=snapshot.outcome.notices,
        answers=answers,
        signal=snapshot.survey.signal,
        unknown_rate=settings.false_alarm_rate,
        alarm_after=settings.alarm_after,
        pace=_pace(snapshot),
        coverage=settings.coverage,
    )


def _history(snapshot: Snapshot, here: Path) -> list[Past]:
    events = {each.version: each for each in snapshot.catalog.history if each.kind == "published"}
    home = Path(os.path.relpath(snapshot.folder.version_path(1).parent, here))
    return [
        Past(
            each.number,
            each.score,
            each.classes,
            events[each.number].time,
            tuple(map(snapshot.file_name, events[each.number].batches)),
            quote(os.fsencode(f"{home.as_posix()}/{each.number}/report.html")) if each.checksums else "",
        )
        for each in snapshot.catalog.versions
    ]


def _files(snapshot: Snapshot, ids: np.ndarray) -> tuple[File, ...]:
    batches, times = (snapshot.rows[name].to_numpy()[ids] for name in ("batch", "time"))
    numbers, starts = np.unique(batches, return_index=True)  # `ids` ascend, and so do their batches
    found = []
    for number, own in zip(numbers, np.split(times, starts[1:]), strict=False):
        batch, dates = snapshot.catalog.batches[number - 1], own[np.isfinite(own) & _is_dated(snapshot)]
        days = [str(np.datetime64(int(end(dates)), "s"))[:10] for end in (np.min, np.max) if len(dates)]
        found.append(File(batch.source.name, len(own), batch.received, tuple(dict.fromkeys(days))))
    return tuple(found)


def _pace(snapshot: Snapshot) -> float | None:
    """The usual step in seconds between one machine's latest rows."""
    if not _is_dated(snapshot):
        return None
    groups, times = (snapshot.rows[name].to_numpy() for name in ("group", "time"))
    steps = np.diff(np.unique(times[groups == groups[-1]][-_PACE_ROWS:]))
    return float(np.nanmedian(steps)) if np.isfinite(steps).any() else None


def _is_dated(snapshot: Snapshot) -> bool:
    return bool(snapshot.settings.time) and not snapshot.survey.numbered_time
