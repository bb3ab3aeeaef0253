"""Compare sets of features by small forests on the long folds."""

from typing import NamedTuple, Self

import numpy as np

from regrow.kinds.base import Examples
from regrow.rules.chance import chance_of_rise, stretches
from regrow.sampling import thinned_by_class
from regrow.schemas.dataset import Dataset
from regrow.tasks.model import Model, folds_of

_ROWS, _ROWS_A_CLASS, _TREES_A_FOLD = 4000, 10, 8
_CLOSE = 0.5  # a vote within half of this counts as partly wrong, which steadies the comparison
LEAST_GAIN = 0.005  # of the rows


class Trials(NamedTuple):
    model: Model
    some: Dataset
    learned: Examples
    judged: Examples

    @classmethod
    def on(cls, model: Model, training: Dataset) -> Self:
        classes = model.kind.coded(training.rows["target"], model.labels)
        some = training.at(np.sort(thinned_by_class(classes, _ROWS, _ROWS_A_CLASS)))
        return cls(model, some, model.examples(some), model.to_judge_by(some.where(some.rows["fold"] >= 0)))

    def errors(self, columns: list[bool]) -> np.ndarray:
        """Of each judged row, from 0 to 1, with only these features."""
        (model, some, learned, judged), settings = self, self.model.settings
        forest = model.kind.new_forest(
            settings, n_jobs=settings.n_jobs, n_estimators=_TREES_A_FOLD * some.folds, random_state=0
        )
        forest.fit(learned.X[:, columns], learned.y, folds=folds_of(some))
        shares = forest.votes_out_of_fold(judged.X[:, columns], judged.rows["fold"].to_numpy())
        is_own = np.arange(shares.shape[1]) == judged.y[:, None]
        return (0.5 + (shares.max(axis=1, where=~is_own, initial=0) - shares[is_own]) / _CLOSE).clip(0, 1)

    def is_clear(self, gains: np.ndarray, chance: float) -> bool:
        return (
            gains.mean() > LEAST_GAIN
            and chance_of_rise(gains, stretches(gains, self.judged.rows["label"])) < chance
        )


def can_be_tried(model: Model, training: Dataset) -> bool:
    return len(model.labels) > 1 and bool((training.rows["fold"] >= 0).any())
