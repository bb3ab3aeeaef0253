"""A full training: fit the stages, choose the features and how many a split tries, and grow the forest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from regrow.kinds.base import Examples
from regrow.kinds.registry import kind_of
from regrow.preprocessing.labels import renamed
from regrow.sampling import thinned
from regrow.schemas.dataset import Dataset
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import AlarmSettings, Settings, differences
from regrow.signals.features import families, features_of
from regrow.stages.base import Training
from regrow.stages.chain import Chain
from regrow.tasks.choose import choose_relations, unhelpful_features
from regrow.tasks.model import Model, folds_of, new_forest, training_of
from regrow.tasks.step import task
from regrow.wording import listed

_SCREENED_ROWS = 5000
GROWTH_THAT_REOPENS_A_CHOICE = 1.5


@task(name="Choosing features")
def select(dataset: Dataset, settings: Settings, published: Manifest | None) -> tuple[Model, Examples]:
    """A model ready to be fitted, and what to fit it on."""
    training, kind = dataset.training, kind_of(settings)
    known = renamed(pd.Series(published.labels if published else [], dtype="str"), settings.labels)
    labels, ids = kind.labels(training.rows["target"], list(known)), training.rows.index.to_numpy()
    how = training_of(settings, training, labels)
    model = Model(settings, Chain.fit(training.inputs, how), None, labels, "full training", ids, {}, len(ids))
    changed = differences(published.settings, settings) if published else []
    chosen_on = (published.chosen_on or len(ids)) if published else 0
    # A close call that went the other way would be blamed on the new rows, so a choice stands for a while.
    stands = (
        published
        and len(published.labels) != 1
        and set(changed) <= {"random_state", *AlarmSettings.model_fields}
        and len(ids) < GROWTH_THAT_REOPENS_A_CHOICE * chosen_on
    )
    settled = stands and set(labels) <= set(known)  # a new class may need other features
    if dataset.signal:
        model = _with_families(model, training, how, published if settled else None)
    if settings.eliminate and len(labels) != 1:
        model = _eliminated(model, training, how)
    had = tuple(published.forest.get("relations", ())) if published and stands else ()
    parts = had if settled else choose_relations(model, training, how, had)
    model = replace(model, chain=model.chain.enriched(training.inputs, how._replace(relations=parts)))
    examples = model.to_learn_from(training)
    if published and stands and parts == had and model.chain.inputs.input_names == published.input_names:
        # But trees are grown whole again, as new rows may need more leaves.
        chosen = {name: each for name, each in published.forest.items() if name != "max_leaf_nodes"}
        model = replace(model, chosen=chosen, chosen_on=chosen_on)
    else:
        model = _with_choices(model, examples)
        model = replace(model, chosen=model.chosen | ({"relations": list(parts)} if parts else {}))
    if changed:
        model = _noting(model, f"The setting {listed(changed)} has changed, which calls for a full retrain.")
    leaks = () if published else _leaks(model, training, how.targets)
    return _noting(model, *leaks), examples


def _noting(model: Model, *notices: str) -> Model:
    return replace(model, notices=(*model.notices, *notices))


def _with_choices(model: Model, examples: Examples) -> Model:
    """The seed is fixed here, so that the user's changes only the trees."""
    from regrow.forests.selection import choose_feature_count  # a slow import, which an increment is spared

    settings = model.settings
    forest = new_forest(settings, model.chain, n_jobs=settings.n_jobs, random_state=0)
    if settings.max_features is None and len(model.labels) != 1:
        best, curve = choose_feature_count(forest, examples.X, examples.y)
        model = replace(
            model, chosen={"max_features": best}, curves=model.curves | {"Features tried at a split": curve}
        )
    if not settings.min_samples_leaf:
        bounds = model.kind.bounds(forest.set_params(**model.chosen), examples)
        model = _noting(replace(model, chosen=model.chosen | bounds.chosen), *bounds.notices)
    return model


def _with_families(model: Model, training: Dataset, how: Training, as_in: Manifest | None) -> Model:
    assert training.signal
    dropped = (
        [name for name in as_in.columns.optional if name in training.signal.features]
        if as_in
        else unhelpful_features(model, training)
    )
    if not dropped:
        return model
    model = replace(model, chain=Chain.fit(training.inputs.drop(columns=dropped), how))
    kept = families(features_of(training.signal), model.chain.features)
    return (
        model
        if as_in
        else _noting(model, f"Other recordings are answered best by only these features: {listed(kept)}.")
    )


def _eliminated(model: Model, training: Dataset, how: Training) -> Model:
    """Drop the inputs that have no feature left, so that a device is no longer asked for them.

    The rows that give evidence have no say, or the choice would flatter it.
    """
    from regrow.forests.selection import OOBFeatureSelector

    judging = training.rows["fold"].isin(training.rows.loc[training.rows["is_evidence"], "fold"].unique())
    X, y, _ = model.examples(replace(training if judging.all() else training.where(~judging), past=None))
    forest = new_forest(model.settings, model.chain, n_jobs=model.settings.n_jobs, random_state=0)
    selector = OOBFeatureSelector(forest).fit(X, y)
    kept = set(np.array(model.chain.sources, object)[selector.get_support()])
    dropped = [name for name in training.inputs if name in model.chain.sources and name not in kept]
    chain = Chain.fit(training.inputs[[name for name in training.inputs if name in kept]], how)
    model = replace(model, chain=chain, curves={"Features kept by elimination": selector.curve_})
    return _noting(model, f"Elimination dropped {listed(dropped)}.") if dropped else model


def _leaks(model: Model, training: Dataset, y: np.ndarray) -> Iterator[str]:
    """What would make a first version's score better than its answers will be."""
    settings, some = model.settings, thinned(len(y), _SCREENED_ROWS)
    sent = training.inputs.drop(columns=training.signal.features if training.signal else [], errors="ignore")
    told: dict[str, list[str]] = {}
    for name, cells in (
        sent.iloc[some].items() if len(y) >= 20 and not training.window and len(model.labels) != 1 else ()
    ):
        if what := model.kind.leak(cells, y[some], model.labels):
            told.setdefault(what, []).append(name)
    for what, names in told.items():
        yield (
            f"The column {listed(names)} gives {what} away on its own. "
            "If a device will not have it, leave it out with --ignore."
        )
    if training.ordered and settings.history == 1 and len(model.labels) > 1:
        yield (
            "The rows look like a series. If a device will meet them in order, --set history=20 judges each "
            "with the 19 before it, which finds faint and swinging faults."
        )
    if training.ordered and not (settings.time or settings.group):
        yield (
            "Neighbouring rows resemble each other, as the rows of a recording do. If a column has the time, "
            "the recording or the machine, name it with --time or --group in a new model folder: the score "
            "is then surer to hold for new recordings."
        )


@task(name="Training")
def train(dataset: Dataset, model: Model, examples: Examples) -> Model:
    model = grown(dataset, model, examples)
    forest, cut = model.kind.lightened(model.forest, examples)
    model = _noting(replace(model, forest=forest, chosen=model.chosen | cut.chosen), *cut.notices)
    evidence = model.evidence_rows(dataset)
    review = model.kind.review(model.forest, examples, evidence, model.chain.sources)
    model = replace(model, chosen=model.chosen | review.chosen, diagnosis=review.diagnosis)
    return _noting(model, *review.notices).judged_on(evidence, dataset)


def grown(dataset: Dataset, model: Model, examples: Examples, trees: int | None = None) -> Model:
    model = replace(model, forest=model.unfitted(trees))
    model.forest.novelty_detail = model.novelty_detail
    model.forest.fit(examples.X, examples.y, folds=folds_of(dataset.training))
    return model
