"""From the trees' answers to a spread, and from unseen rows' errors to an interval."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

# No spread is less than this share of the target's scale, so that scores stay finite on noiseless data.
LEAST_SPREAD = 1e-4
# Most of the variance between trees cancels in their mean. This share of it counts toward the spread.
DISAGREEMENT = 0.3
_LEAST_FACTOR = 1e-3
_ORDINARY_SHARE = 0.995


def mean_and_spread(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the means of `Ensemble.sums`. The spread joins the trees' disagreement to their leaves' noise."""
    answer, square, noise = means.T
    return answer, np.sqrt(np.maximum(DISAGREEMENT * (square - answer**2) + noise**2, LEAST_SPREAD**2))


class Calibration(NamedTuple):
    """The interval is the prediction, give or take `factor` spreads."""

    coverage: float
    factor: float
    outlier_threshold: float  # in half-widths of the interval

    @classmethod
    def of(cls, errors: np.ndarray, coverage: float) -> Self:
        """Calibrate on the absolute errors of unseen rows, in spreads."""
        factor = max(_bound(errors, coverage), _LEAST_FACTOR)
        return cls(coverage, factor, max(_bound(errors, _ORDINARY_SHARE) / factor, 1.0))


def _bound(errors: np.ndarray, share: float) -> float:
    """What this share of new errors will stay within: the conformal quantile, if there are enough to tell."""
    rank = math.ceil((len(errors) + 1) * share)
    if rank > len(errors):
        return float(errors.max(initial=ndtri((1 + share) / 2)))
    return float(np.partition(errors, rank - 1)[rank - 1])
