"""Bring back the published forest with its replay buffer, and grow it by an increment."""

from dataclasses import replace

import numpy as np

from regrow.kinds.registry import kind_of
from regrow.schemas.dataset import Dataset
from regrow.schemas.facts import Answering
from regrow.store.snapshot import Snapshot
from regrow.store.versions import FOREST, ROWS, VersionRows
from regrow.tasks.model import Model, folds_of, stored_model
from regrow.tasks.step import task


@task(name="Loading the forest and its replay buffer")
def replay(snapshot: Snapshot, dataset: Dataset) -> Model | None:
    """None if the forest would have to unlearn rows, had other settings or folds, or is only a monitor's."""
    published, settings = snapshot.published, snapshot.settings
    if not (published and kind_of(settings).increments and len(published.labels) > 1):
        return None
    if (published.settings, published.folds) != (settings.recipe, dataset.folds):
        return None
    if published.shrunk and published.shrunk.budget != settings.device.budget:
        return None
    stored, folds = VersionRows.read(snapshot.read(ROWS)), dataset.training.rows["fold"]
    if not (
        np.isin(stored.accepted, dataset.rows.index).all()
        and (folds.reindex(stored.trained) == stored.folds).all()
    ):
        return None
    chain, forest = stored_model(published, snapshot.read(FOREST), settings.n_jobs)
    chosen = published.forest
    model = Model(
        settings, chain, forest, published.labels, "increment", stored.trained, chosen, published.chosen_on
    )
    return replace(model, answering=published.answering, shrunk=published.shrunk)


@task(name="Growing the forest")
def increment(dataset: Dataset, model: Model) -> Model:
    fresh = dataset.where(dataset.rows["trains"] & ~dataset.rows.index.isin(model.trained))
    labels = model.kind.labels(dataset.training.rows["target"], model.labels)
    model = replace(
        model,
        answering=model.answering if labels == model.labels else Answering(),  # it may rest on other sensors
        chain=model.chain.extended(fresh.inputs),
        labels=labels,
        trained=np.concatenate([model.trained, fresh.rows.index]),
    )
    if len(fresh.rows):
        X, y, _ = model.to_learn_from(fresh)
        model.forest.novelty_detail = model.novelty_detail
        model.forest.partial_fit(X, y, folds=folds_of(fresh))
    return model.judged_on(model.evidence_rows(dataset), dataset)
