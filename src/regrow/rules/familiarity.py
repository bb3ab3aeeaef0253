"""Whether rows lie among the stored ones. A wrong answer there means a wrong label; elsewhere, drift."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

_USUAL_SHARE = 0.95  # of the stored rows, which lie within reach of another fold's
_PROBES = 500
_ROWS_AT_ONCE = 2048


class Space(NamedTuple):
    """The features of some stored rows, and how near to each other those of separate folds are."""

    stored: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    reach: float = 1.0  # squared

    @classmethod
    def of(cls, features: np.ndarray, answers: pd.DataFrame) -> Self:
        spread, folds = features.std(axis=0), answers["fold"].to_numpy()
        space = cls(features, features.mean(axis=0), np.where(spread > 0, spread, np.inf))
        folds = folds if np.ptp(folds) else np.arange(len(folds))
        some = slice(0, None, len(folds) // _PROBES + 1)
        nearest = space._nearest(features[some], features, folds[some, None] != folds)
        return space._replace(reach=max(np.quantile(nearest, _USUAL_SHARE, method="lower"), 1e-3))

    def remoteness(
        self,
        rows: np.ndarray,
        others: np.ndarray | None = None,
        bands: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Each row's distance, in reaches, to the nearest stored row, or to the nearest other in its band."""
        nearest, others = [], self.stored if others is None else others
        for part in np.array_split(np.arange(len(rows)), len(rows) // _ROWS_AT_ONCE + 1):
            nearest.append(self._nearest(rows[part], others, bands and bands[0][part, None] == bands[1]))
        return np.sqrt(np.concatenate(nearest) / self.reach)

    def _nearest(self, rows: np.ndarray, others: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        rows, others = (((each - self.centre) / self.scale).clip(-1e6, 1e6) for each in (rows, others))
        distances = rows @ (-2 * others.T) + (others**2).sum(axis=1)
        nearest = distances.min(axis=1, initial=np.inf, where=True if allowed is None else allowed)
        return (nearest + (rows**2).sum(axis=1)).clip(0)
