"""What the published version is known to do: its evidence, and its answers for rows as they arrive."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.kinds.registry import kind_of
from regrow.prediction import Session
from regrow.preprocessing.labels import healthy_label, renamed, replaced
from regrow.rules.chance import stretches
from regrow.schemas.dataset import Dataset, Evidence
from regrow.store.snapshot import Snapshot
from regrow.store.versions import EVIDENCE, ROWS, VersionRows, for_rows, read_evidence
from regrow.tasks.assemble import assemble
from regrow.tasks.shrink import trained_as
from regrow.tasks.step import task
from regrow.tasks.stored_rows import readings, with_past
from regrow.tasks.train import select, train


class Baseline(NamedTuple):
    folds: pd.Series  # by row id
    evidence: Evidence  # under today's names for the classes


def load_baseline(snapshot: Snapshot) -> Baseline | None:
    """None without a published version."""
    if not (published := snapshot.published):
        return None
    if published.folds != snapshot.settings.folds:
        return _refit(snapshot, None)
    stored = VersionRows.read(snapshot.read(ROWS))
    # A budget costs recall, and that is the person's choice. So both versions are held to the same one.
    if (published.settings.normal, published.answering.budget) != (
        snapshot.settings.normal,
        snapshot.settings.budget,
    ):
        return _refit(snapshot, pd.Series(stored.folds, stored.trained))
    evidence = Evidence(read_evidence(snapshot.read(EVIDENCE)), published.labels)
    return Baseline(pd.Series(stored.folds, stored.trained), _renamed(snapshot, evidence))


def like_for_like(
    snapshot: Snapshot, baseline: Baseline | None, dataset: Dataset, arrivals: Evidence
) -> Evidence | None:
    """The baseline's evidence from the dataset's folds, and its answers for a new --holdout file."""
    if baseline is None:
        return None
    folds = dataset.training.rows["fold"]
    shared = baseline.folds.index.intersection(folds.index)
    evidence = (
        baseline if baseline.folds[shared].eq(folds[shared]).all() else _refit(snapshot, folds)
    ).evidence
    supplied = arrivals.of(dataset.rows.index[~dataset.rows["trains"]])
    return evidence.joined(replace(supplied, answers=supplied.answers.assign(best=-1)))


def open_published(snapshot: Snapshot) -> Session | None:
    return (
        Session(snapshot.read(for_rows(snapshot.published)), snapshot.published)
        if snapshot.published
        else None
    )


@task(name="Answering the new rows")
def answer_on_arrival(snapshot: Snapshot, ids: np.ndarray, session: Session | None = None) -> Evidence:
    """The published file's answers for those of the rows that it has a class for, and has never seen."""
    published, kind, rows = snapshot.published, kind_of(snapshot.settings), snapshot.rows
    if not published:
        return Evidence(pd.DataFrame())
    seen = rows.loc[rows["state"] == "accepted", ["key", "readings"]].merge(
        rows.iloc[ids].reset_index(names="row")
    )
    # The setting `labels` may since have made a new label one of its classes.
    known = pd.Series(published.labels, dtype="str")
    aliases = dict(zip(renamed(known, snapshot.settings.labels), known, strict=True))
    as_published = renamed(rows["label"], published.settings.labels)
    as_published = as_published.where(as_published.isin(known), replaced(snapshot.classes, aliases))
    ids = np.setdiff1d(ids[as_published.iloc[ids].isin(published.labels or [""])], seen["row"])
    inputs = readings(snapshot, ids, published.columns, published.window)
    if inputs.empty:
        return Evidence(pd.DataFrame())
    actual = kind.targets(rows, as_published).iloc[inputs.index]
    session = session or Session(snapshot.read(for_rows(published)), published)
    answers = kind.on_arrival(
        session.run(with_past(snapshot, inputs, published.columns, published.history)), actual, published
    )
    runs = stretches(kind.errors(answers), as_published.iloc[answers.index])
    return _renamed(
        snapshot,
        Evidence(answers.assign(stretch=runs), published.labels, healthy=published.answering.healthy),
    )


@task(name="Refitting the published rows, to compare like with like")
def _refit(snapshot: Snapshot, kept: pd.Series | None) -> Baseline:
    published = snapshot.published
    assert published
    then, normal = snapshot.as_published(), snapshot.settings.normal
    normal = normal if healthy_label(published.labels, normal) else None
    then = replace(then, settings=then.settings.model_copy(update={"normal": normal}))
    dataset = assemble(then, published.columns, kept, VersionRows.read(snapshot.read(ROWS)).accepted)
    model, examples = select(dataset, then.settings, published)
    model = (
        trained_as(dataset, model, published.shrunk) if published.shrunk else train(dataset, model, examples)
    )
    evidence = replace(model.evidence, answers=model.kind.stored(None, model.evidence, []))
    return Baseline(dataset.training.rows["fold"], _renamed(snapshot, evidence))


def _renamed(snapshot: Snapshot, evidence: Evidence) -> Evidence:
    """After a change to the setting `labels`. The best marks were for other classes, so they go."""
    assert snapshot.published
    renames, answers = snapshot.settings.labels, evidence.answers
    if renames == snapshot.published.settings.labels or not evidence.labels:
        return evidence
    answers = answers.assign(
        actual=snapshot.classes, predicted=renamed(answers["predicted"], renames), best=-1
    )
    present = set(snapshot.classes.iloc[snapshot.in_state("accepted")].unique())
    labels = renamed(pd.Series(evidence.labels, dtype="str"), renames).unique()
    return replace(evidence, answers=answers, labels=[each for each in labels if each in present])
