"""The space in which rows are compared: a few directions, in each of which known classes spread alike."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from regrow.delivery.distance import Mode, from_nearest
from regrow.forests.novelty import Scaling, bounds_of, fit_scaling
from regrow.sampling import thinned

_DIRECTIONS, _MOST_FEATURES = 16, 512
_RIDGE = 0.3
_VOTES = 2.0  # how much the forest's votes count, in spreads of a class


class Rows(NamedTuple):
    """Rows of a stream, or stored ones."""

    readings: np.ndarray  # the numeric inputs, as sent
    features: np.ndarray
    votes: np.ndarray

    def at(self, places: np.ndarray) -> "Rows":
        return Rows(*(each[places] for each in self))


class Space(NamedTuple):
    modes: list[Mode]
    scaling: Scaling
    basis: np.ndarray

    @classmethod
    def fit(cls, stored: Rows, classes: np.ndarray, strange: Rows, modes: list[Mode]) -> Self:
        """In its directions, the `strange` rows differ most from the stored ones and from each other."""
        features = _with_steps(stored, modes)
        scaling = fit_scaling(features, bounds_of(features))
        known, new = (
            scaling.squeezed(scaling.scaled(each)) for each in (features, _with_steps(strange, modes))
        )
        within = known - pd.DataFrame(known).groupby(classes).transform("mean").to_numpy()
        spread = within.std(axis=0) + 0.05 * known.std(axis=0) + 0.01
        both = np.vstack([new[thinned(len(new), 3000)], known[thinned(len(known), 500)]]) / spread
        kept = np.sort(np.argsort(-both.var(axis=0), kind="stable")[:_MOST_FEATURES])
        scaled = within[:, kept] / spread[kept]
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        whitening = axes / np.sqrt(variances.clip(0) + _RIDGE)
        main = np.linalg.eigh(np.atleast_2d(np.cov(both[:, kept] @ whitening, rowvar=False)))[1][
            :, -_DIRECTIONS:
        ]
        basis = np.zeros((len(spread), main.shape[1]))
        basis[kept] = whitening @ main / spread[kept, None]
        return cls(modes, scaling, basis / max(np.sqrt((within @ basis).var(axis=0).sum()), 1e-3))

    def points(self, rows: Rows) -> np.ndarray:
        features = self.scaling.squeezed(self.scaling.scaled(_with_steps(rows, self.modes)))
        return (features @ self.basis).astype(np.float32)

    def with_votes(self, rows: Rows) -> np.ndarray:
        """Rows that puzzle the forest in the same way are more likely to be one fault."""
        return np.hstack([self.points(rows), _VOTES * np.sqrt(rows.votes)]).astype(np.float32)


def _with_steps(rows: Rows, modes: list[Mode]) -> np.ndarray:
    """A fault that only the monitor sees shows in how far each reading is out of step."""
    return np.hstack([rows.features, from_nearest(modes, rows.readings)[2]]) if modes else rows.features
