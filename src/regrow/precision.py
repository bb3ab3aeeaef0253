"""Where float32 is too coarse for a column of readings."""

import numpy as np

# A column this far from zero, in units of its own spread, keeps under 12 of float32's 24 bits.
_FAR_FROM_ZERO = 2.0**12
_SAMPLE_ROWS = 4096


def column_offsets(X: np.ndarray) -> np.ndarray:
    """What to subtract from each column before casting it to float32: zero wherever the cast is harmless.

    >>> column_offsets(np.array([[0.1, 1e6 - 0.3], [0.7, 1e6 + 0.3], [0.4, 1e6]])).tolist()
    [0.0, 1000000.0]
    """
    if X.dtype == np.float32:
        return np.zeros(X.shape[1])
    sample = np.sort(X[:: len(X) // _SAMPLE_ROWS + 1], axis=0)
    known = np.count_nonzero(~np.isnan(sample), axis=0)  # gaps sort last
    ranks = np.stack([known // 10, known // 2, known - 1 - known // 10, known - 1])
    low, middle, high, highest = np.take_along_axis(sample, ranks, axis=0)
    spread = np.where(high > low, high - low, highest - sample[0])
    with np.errstate(over="ignore"):
        lossy = (np.abs(sample.astype(np.float32) - sample) > 0).any(axis=0)
    return np.where(lossy & (spread > 0) & (np.abs(middle) > _FAR_FROM_ZERO * spread), middle, 0.0)


def as_float32(X: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Numbers beyond float32 become its largest, which lie on the same side of every split. Gaps stay."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(X - offsets if offsets.any() else X, dtype=np.float32)
        return values if np.isfinite(values.sum()) else np.nan_to_num(values, nan=np.nan)
