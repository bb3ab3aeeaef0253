"""Whether a plain forest leaves structure in its residuals, and whether models in the leaves removed it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import PolynomialFeatures

from regrow.forests.nonlinear.regressor import NonlinearForestRegressor
from regrow.forests.nonlinear.scaling import evenly_spaced

_TRAINING_ROWS, _HELD_OUT_ROWS, _COLUMNS = 8000, 2000, 12
_FEWEST_ROWS = 50
# Structure counts when it is this share of the plain forest's squared error, and this many standard errors.
_NOTABLE_SHARE, _BEYOND_CHANCE = 0.05, 2.33


class Diagnosis(NamedTuple):
    """Structure is the squared error that smooth curves can still remove, as a share of a plain forest's."""

    enough_rows: bool
    plain_structure: float
    remaining_structure: float
    plain_leaves_structure: bool
    structure_removed: bool


def diagnose_residuals(
    fitted: NonlinearForestRegressor, X: Any, y: Any, X_held_out: Any, y_held_out: Any
) -> Diagnosis:
    """Compare the held-out residuals of `fitted` with a plain forest's, grown on a sample of X and y."""
    if len(y_held_out) < _FEWEST_ROWS:
        return Diagnosis(False, 0.0, 0.0, False, False)
    important = np.argsort(-fitted.feature_importances_)[:_COLUMNS]
    # So large a penalty leaves every slope at zero.
    plain = NonlinearForestRegressor(30, split="variance", alpha=1e12, min_samples_leaf=2, random_state=0)
    plain.fit(np.asarray(_sample(X, _TRAINING_ROWS), float)[:, important], _sample(y, _TRAINING_ROWS))
    rows, targets = (
        _sample(X_held_out, _HELD_OUT_ROWS),
        np.asarray(_sample(y_held_out, _HELD_OUT_ROWS), float),
    )
    columns = np.asarray(rows, float)[:, important]
    plain_residuals, residuals = targets - plain.predict(columns), targets - fitted.predict(rows)
    unit = np.sqrt(np.mean(plain_residuals**2)) or 1
    before, found = _structure(columns, plain_residuals / unit)
    after, remains = _structure(columns, residuals / unit)
    return Diagnosis(True, before, after, found, found and not remains)


def _sample(values: Any, most: int) -> Any:
    return evenly_spaced(values if hasattr(values, "take") else np.asarray(values), most)


def _structure(columns: np.ndarray, residuals: np.ndarray) -> tuple[float, bool]:
    """The error that curves and interactions remove on unseen rows, and whether it counts."""
    ranks = 2 * rankdata(columns, axis=0) / len(columns) - 1
    curves = np.hstack([PolynomialFeatures(2).fit_transform(ranks), ranks**3, ranks**4])
    residuals = residuals - residuals.mean()
    # Folds are runs of rows, so that neighbours in time do not vouch for one another.
    explained = cross_val_predict(RidgeCV(np.logspace(-1, 4, 6)), curves, residuals, cv=5)
    gains = residuals**2 - (residuals - explained) ** 2
    share = max(float(gains.mean()), 0.0)
    return share, bool(share > max(_NOTABLE_SHARE, _BEYOND_CHANCE * gains.std() / np.sqrt(len(gains))))
