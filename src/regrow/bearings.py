"""Generated vibration of a ball bearing, for the manual's examples."""

import numpy as np
from scipy.signal import lfilter

RATE = 12_000
# Knocks in a turn of the shaft, and how often in a turn the defect passes through the load.
DEFECTS = {"normal": (0, 0), "outer_race": (3.05, 0), "inner_race": (4.95, 1), "ball": (3.98, 0.38)}


def recording(
    condition: str, rpm: float, seconds: float, seed: int, ringing_hz: float = 3000, severity: float = 1
) -> np.ndarray:
    """Each knock of a defect rings the housing, over noise and the shaft's own tones."""
    random, turns = np.random.default_rng(seed), np.arange(round(seconds * RATE)) * rpm / 60 / RATE
    samples = random.normal(0, 0.02, len(turns))
    for order, size in ((1, 0.05), (2, 0.02), (17, 0.03)):
        samples += size * random.lognormal(0, 0.3) * np.sin(2 * np.pi * (order * turns + random.random()))
    knocks, passes = DEFECTS[condition]
    slip = random.normal(1, 0.01, int(knocks * turns[-1])).cumsum() / (knocks or 1)
    at, blows = turns.searchsorted(slip[slip < turns[-1]]), np.zeros(len(turns))
    blows[at] = 0.1 * severity * (1 + 0.8 * np.cos(2 * np.pi * passes * turns[at]) * bool(passes))
    ringing = [1, -2 * 0.9 * np.cos(2 * np.pi * ringing_hz / RATE), 0.9**2]
    return (samples + lfilter([1], ringing, blows * random.lognormal(0, 0.2, len(turns)))).astype(np.float32)
