"""The gates for regression."""

import numpy as np
from scipy.special import stdtr

from regrow.rules.class_gates import CHANCE, FEWEST_ROWS, FEWEST_ROWS_OVERALL, judged
from regrow.schemas.gates import Gate

# Neighbouring rows err together, so a rise has to show across stretches of them.
_STRETCHES = 12


def rmse(errors: np.ndarray) -> float | None:
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else None


def first_version_gate(errors: np.ndarray, errors_of_mean: np.ndarray) -> Gate:
    clear = _larger_beyond_chance(errors_of_mean, errors, len(errors))
    no_better = len(errors) > 0 and (errors**2).sum() >= (errors_of_mean**2).sum()
    result = judged(no_better or (not clear and len(errors) >= FEWEST_ROWS_OVERALL), enough=clear)
    before, after = rmse(errors_of_mean), rmse(errors)
    return Gate(
        name="error",
        result=result,
        before=before,
        after=after,
        rows=len(errors),
        detail="RMSE against the mean's",
    )


def update_gate(name: str, errors: np.ndarray, published_errors: np.ndarray, allowed_rise: float) -> Gate:
    before, after = rmse(published_errors), rmse(errors)
    higher = (after or 0) > (before or 0) * (1 + allowed_rise)
    failed = higher and _larger_beyond_chance(errors, published_errors, _STRETCHES)
    detail = "RMSE rose; within chance" if higher and not failed else f"RMSE may rise {allowed_rise:.0%}"
    result = judged(failed, len(errors) >= FEWEST_ROWS)
    return Gate(name=name, result=result, before=before, after=after, rows=len(errors), detail=detail)


def _larger_beyond_chance(errors: np.ndarray, others: np.ndarray, stretches: int) -> bool:
    """Paired t-tests, one-sided. A wild error blunts the test on squares, but not the one on sizes."""
    if len(errors) < 2:
        return False
    parts = np.arange(len(errors)) * min(stretches, len(errors)) // len(errors)
    for by_row in (errors**2 - others**2, np.abs(errors) - np.abs(others)):
        excess = np.bincount(parts, by_row) / np.bincount(parts)
        noise = excess.std(ddof=1) / np.sqrt(len(excess))
        if excess.mean() > 0 and (not noise or stdtr(len(excess) - 1, -excess.mean() / noise) < CHANCE):
            return True
    return False
