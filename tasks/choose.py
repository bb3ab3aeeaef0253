"""Choose the families of a window's features, and the parts of the relations stage, where they help."""

from dataclasses import replace

import numpy as np

from regrow.rules.scores import is_right
from regrow.schemas.dataset import Dataset
from regrow.schemas.manifest import Manifest
from regrow.signals.features import features_of
from regrow.stages.base import Training, details
from regrow.stages.relations import DIRECTIONS, PARTS, RESIDUALS
from regrow.tasks.model import Model, training_of
from regrow.tasks.trials import LEAST_GAIN, Trials, can_be_tried

_CHANCE = 0.02
_CANDIDATES = [(), (RESIDUALS,), (DIRECTIONS,), PARTS]
_WELL_LEARNED = 0.95  # recall
_FEWEST_FOLDS = 3  # what carries over between two groups may well fail on a third
_WORTH_DROPPING = 0.02  # of the rows; a family that is dropped cannot show the next fault


def unhelpful_features(model: Model, training: Dataset) -> list[str]:
    """Of a window's features, those of families without which other groups are answered clearly better.

    Families are added one at a time, best first, for as long as that helps.
    """
    folds = training.rows.groupby("label")["fold"].nunique().median()
    if not (training.signal and can_be_tried(model, training) and folds >= _FEWEST_FOLDS):
        return []
    trials = Trials.on(model, training)
    family = {
        each.name: each.family for each in features_of(training.signal) if each.name in model.chain.features
    }
    every = list(dict.fromkeys(family.values()))

    def errors(families: list[str]) -> np.ndarray:
        return trials.errors([family.get(name, families[0]) in families for name in model.chain.features])

    if not every or (with_all := errors(every)).mean() < _WORTH_DROPPING:
        return []
    kept: list[str] = []
    least = np.full(len(with_all), np.inf)
    while found := {each: errors([*kept, each]) for each in every if each not in kept}:
        best = min(found, key=lambda each: found[each].mean())
        if found[best].mean() > least.mean() - LEAST_GAIN:
            break
        kept, least = [*kept, best], found[best]
    gains = with_all - least
    is_better = gains.mean() > _WORTH_DROPPING and trials.is_clear(gains, _CHANCE)
    return [name for name in family if family[name] not in kept] if is_better else []


def choose_relations(model: Model, training: Dataset, how: Training, had: tuple[str, ...]) -> tuple[str, ...]:
    """What the published version `had`, unless another choice is clearly better."""
    if model.settings.relations != "auto":
        return PARTS if model.settings.relations else ()
    if not (model.kind.tries_relations and can_be_tried(model, training)):
        return ()

    def trials_with(parts: tuple[str, ...]) -> Trials:
        chain = model.chain.enriched(training.inputs, how._replace(relations=parts))
        return Trials.on(replace(model, chain=chain), training)

    trials = trials_with(had)
    found = {had: trials.errors([True] * len(trials.model.chain.features))}
    if (
        found[had].mean() <= LEAST_GAIN
        or "relations" not in (trials := trials_with(PARTS)).model.chain.stages
    ):
        return had
    features = trials.model.chain.features
    needs = [{detail.partition(" ")[0] for detail in details(name)} & set(PARTS) for name in features]
    found |= {
        parts: trials.errors([each <= set(parts) for each in needs]) for parts in _CANDIDATES if parts != had
    }
    best = min(found, key=lambda parts: found[parts].mean())
    return best if trials.is_clear(found[had] - found[best], _CHANCE) else had


def lacks_relations(dataset: Dataset, model: Model, published: Manifest | None) -> bool:
    """Whether an increment has learned a new class weakly, for want of what a full training would add."""
    answers = model.evidence.answers
    new = answers[~answers["actual"].isin(published.labels if published else [])]
    if (
        "relations" in model.chain.stages
        or not (is_right(new).groupby(new["actual"]).mean() < _WELL_LEARNED).any()
    ):
        return False
    training = dataset.training
    return bool(choose_relations(model, training, training_of(model.settings, training, model.labels), ()))
