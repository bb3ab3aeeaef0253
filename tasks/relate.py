"""Choose the parts of the relations stage that help, by small forests on the long folds."""

from dataclasses import replace

import numpy as np

from regrow.rules.chance import chance_of_rise, stretches
from regrow.sampling import thinned_by_class
from regrow.schemas.dataset import Dataset
from regrow.stages.base import Training, details
from regrow.stages.relations import DIRECTIONS, PARTS, RESIDUALS
from regrow.tasks.model import Model, folds_of, new_forest

_ROWS, _ROWS_A_CLASS, _TREES_A_FOLD = 4000, 10, 8
_CHANCE = 0.02
_CLOSE = 0.5  # a vote within half of this counts as partly wrong, which steadies the comparison
_LEAST_GAIN = 0.005  # of the rows
_CANDIDATES = [(), (RESIDUALS,), (DIRECTIONS,), PARTS]


def choose_relations(
    model: Model, training: Dataset, how: Training, had: tuple[str, ...] | None
) -> tuple[str, ...]:
    """What the published version `had`, or else none, unless another choice is clearly better."""
    settings, rows = model.settings, training.rows
    if settings.relations != "auto":
        return PARTS if settings.relations else ()
    if not model.kind.tries_relations or len(model.labels) < 2 or not (rows["fold"] >= 0).any():
        return ()
    model = replace(model, chain=model.chain.enriched(training.inputs, how._replace(relations=PARTS)))
    if "relations" not in model.chain.stages:
        return ()
    some = training.at(np.sort(thinned_by_class(how.targets, _ROWS, _ROWS_A_CLASS)))
    learned, judged = model.examples(some), model.to_judge_by(some.where(some.rows["fold"] >= 0))
    needs = [
        {detail.partition(" ")[0] for detail in details(name)} & set(PARTS) for name in model.chain.features
    ]

    def errors(parts: tuple[str, ...]) -> np.ndarray:
        columns, trees = [each <= set(parts) for each in needs], _TREES_A_FOLD * training.folds
        forest = new_forest(settings, model.chain, n_jobs=settings.n_jobs, n_estimators=trees, random_state=0)
        forest.fit(learned.X[:, columns], learned.y, folds=folds_of(some))
        shares = forest.votes_out_of_fold(judged.X[:, columns], judged.rows["fold"].to_numpy())
        is_own = np.arange(shares.shape[1]) == judged.y[:, None]
        return (0.5 + (shares.max(axis=1, where=~is_own, initial=0) - shares[is_own]) / _CLOSE).clip(0, 1)

    found = {had or (): errors(had or ())}
    if found[had or ()].mean() > _LEAST_GAIN:
        found |= {parts: errors(parts) for parts in _CANDIDATES if parts not in found}
    best = min(found, key=lambda parts: found[parts].mean())
    gains = found[had or ()] - found[best]
    clear = (
        gains.mean() > _LEAST_GAIN and chance_of_rise(gains, stretches(gains, judged.rows["label"])) < _CHANCE
    )
    return best if clear else had or ()
