"""Whether a file has more doubtful rows than the evidence predicts, by a margin and beyond chance."""

import numpy as np
import pandas as pd
import scipy

_CHANCE, _CHANCE_IF_GROSS = 0.001, 0.005
_ROWS_A_STRETCH = 8  # the most that one is worth
# A mean of fewer values, or of ones that are nearly always the same, is far from normal.
_FEWEST_ROWS, _LEAST_VARIANCE = 8, 0.05


def allowed(usual: np.ndarray | float, rise: float, margin: float) -> np.ndarray:
    """Another run may add `rise` times a small share, less of a large one, and `margin` besides."""
    return np.minimum(usual + rise * usual * (1 - usual) + margin, 1)


def is_excess(
    doubted: pd.Series,
    stretch: pd.Series,
    share: np.ndarray | float,
    tests: int = 1,
    most: int = _ROWS_A_STRETCH,
) -> bool:
    worth = min(len(doubted), most * stretch.nunique())
    return bool(
        doubted.any()
        and scipy.special.bdtrc(int(doubted.mean() * worth + 0.5) - 1, worth, share) < _CHANCE / tests
    )


def pooled(doubted: pd.Series, earlier: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """With the marks of the small files before it, each row as a stretch of its own."""
    marks = pd.concat([earlier["doubted"], doubted])
    return marks, marks.index.to_series()


def is_lower(values: pd.Series, stretch: pd.Series, mean: float, variance: float) -> bool:
    """Whether their mean is below the usual one, beyond chance. It is for a gap already known to be gross."""
    worth = stretch.nunique()
    noise = np.sqrt(max(variance, _LEAST_VARIANCE) / max(worth, 1))
    return worth >= _FEWEST_ROWS and bool(
        scipy.special.ndtr((values.mean() - mean) / noise) < _CHANCE_IF_GROSS
    )
