"""A recording as windows, and their answers as one. Like `watch`, this is shipped inside runner.py."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

SAME_RATE = 0.002  # the share by which two rates may differ
CLIPPED = 0.002  # of a window's samples


def in_windows(samples: np.ndarray, size: int) -> np.ndarray:
    """From [samples, channels] to [windows, size, channels]. What is left over at the end is dropped."""
    return samples[: len(samples) // size * size].reshape(-1, size, samples.shape[1])


def flaws_of(windows: np.ndarray, speed: float) -> np.ndarray:
    """For each window, what makes it useless, or "". Clipping piles samples on one extreme value."""
    channels = np.ascontiguousarray(windows.transpose(0, 2, 1))
    flaws = np.full(len(windows), "" if speed > 0 else "without a speed", object)
    low, high = channels.min(axis=2, keepdims=True), channels.max(axis=2, keepdims=True)
    piles = (channels == low).sum(axis=2), (channels == high).sum(axis=2)
    is_pulse = piles[0] + piles[1] > 0.95 * channels.shape[2]  # as from a tachometer
    for window, channel in np.argwhere(
        (np.maximum(*piles) >= max(5, CLIPPED * channels.shape[2])) & ~is_pulse
    ):
        counts = np.unique(channels[window, channel], return_counts=True)[1]
        if any(each[0] > 4 * each[1:4].max(initial=0) for each in (counts, counts[::-1])):
            flaws[window] = "clipped"
    flaws[(low == high).any(axis=(1, 2))] = "silent"
    flaws[~(np.isfinite(low) & np.isfinite(high)).all(axis=(1, 2))] = "missing samples"
    return flaws


def worst_flaw(flaws: np.ndarray) -> str:
    """A recording's: its windows' commonest, if over a fifth of them have any."""
    found, counts = np.unique(flaws[flaws != ""], return_counts=True)
    return str(found[counts.argmax()]) if counts.sum() > len(flaws) / 5 else ""


def pooled(outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A recording's outputs from its windows': the commonest label, mean probabilities, else medians."""
    found = {}
    for name, values in outputs.items():
        if name == "label":
            labels, places = np.unique(values, return_inverse=True)
            sureness = outputs["probabilities"].max(axis=1) / (len(values) + 1)  # which only breaks ties
            found[name] = labels[[np.bincount(places, 1 + sureness).argmax()]]
        elif values.dtype.kind == "f":
            ranked = np.sort(values, axis=0)  # with NaN last
            found[name] = (
                values.mean(axis=0, keepdims=True) if name == "probabilities" else ranked[[len(values) // 2]]
            )
    return found
