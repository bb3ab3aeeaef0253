"""Where a file's rows lie. A wrong answer among stored rows means a wrong label; elsewhere, drift."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from regrow.examination.findings import Sample
from regrow.sampling import thinned

_USUAL_SHARE = 0.95  # of the stored rows, which lie within reach of another fold's
_PROBES, _NEIGHBOURS, _ROWS_AT_ONCE = 500, 3000, 2048


@dataclass(frozen=True)
class Surroundings:
    """Each question takes a mask of the file's rows and narrows it, since most rows are never in doubt."""

    file: Sample
    stored: Sample
    vouched: Sample  # stored rows that were in doubt, until a person promoted them
    features: Callable[[pd.DataFrame], np.ndarray]

    def familiar(self, rows: pd.Series) -> pd.Series:
        """Those within reach of a stored row."""
        return self._narrowed(rows, lambda some: self._nearest(some, self.stored) <= self._reach)

    def unvouched(self, rows: pd.Series) -> pd.Series:
        """Those that are not like any row of their band that a person has vouched for."""
        if self.vouched.answers.empty:
            return rows
        return self._narrowed(rows, lambda some: self._nearest(some, self.vouched, np.equal) > self._reach)

    def lonely(self, rows: pd.Series) -> pd.Series:
        """Those whose nearest row in their own file is of another band. Drift moves a class as one."""
        others = self.file.at(thinned(len(self.file.answers), _NEIGHBOURS))
        return self._narrowed(
            rows,
            lambda some: self._nearest(some, others, np.not_equal) <= self._nearest(some, others, np.equal),
        )

    def _narrowed(self, rows: pd.Series, test: Callable[[Sample], np.ndarray]) -> pd.Series:
        places, kept = np.flatnonzero(rows), np.zeros(len(rows), bool)
        for first in range(0, len(places), _ROWS_AT_ONCE):
            part = places[first : first + _ROWS_AT_ONCE]
            kept[part] = test(self.file.at(part))
        return pd.Series(kept, rows.index)

    @cached_property
    def _scales(self) -> tuple[np.ndarray, np.ndarray]:
        spread = self._stored_features.std(axis=0)
        return self._stored_features.mean(axis=0), np.where(spread > 0, spread, np.inf)

    @cached_property
    def _stored_features(self) -> np.ndarray:
        return self.features(self.stored.inputs)

    def _points(self, rows: Sample) -> np.ndarray:
        features = self._stored_features if rows.inputs is self.stored.inputs else self.features(rows.inputs)
        return ((features - self._scales[0]) / self._scales[1]).clip(-1e6, 1e6)

    @cached_property
    def _reach(self) -> float:
        folds = self.stored.answers["fold"].to_numpy()
        by_fold = self.stored._replace(bands=folds if np.ptp(folds) else np.arange(len(folds)))
        nearest = self._nearest(by_fold.at(thinned(len(folds), _PROBES)), by_fold, np.not_equal)
        return max(float(np.quantile(nearest, _USUAL_SHARE, method="lower")), 1e-3)

    def _nearest(self, rows: Sample, others: Sample, bands: np.ufunc | None = None) -> np.ndarray:
        """The squared distance to the nearest other row, among those whose band compares so."""
        ours, theirs = self._points(rows), self._points(others)
        allowed = rows.answers.index.to_numpy()[:, None] != others.answers.index.to_numpy()
        if bands:
            allowed &= bands(rows.bands[:, None], others.bands)
        distances = ours @ (-2 * theirs.T) + (theirs**2).sum(axis=1)
        return distances.min(axis=1, initial=np.inf, where=allowed) + (ours**2).sum(axis=1)
