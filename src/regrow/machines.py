"""Generated condition-monitoring rows for a motor and gearbox, for the demo."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Signature(NamedTuple):
    """How strongly a fault excites each source of vibration, at full severity."""

    outer_race: float = 0  # balls striking a pit in the outer ring, at the ball-pass frequency
    inner_race: float = 0
    mesh: float = 0  # worn flanks raise the tooth-mesh tone
    sidebands: float = 0  # one damaged tooth modulates it once a turn
    impacts: float = 0  # sharp knocks, which raise kurtosis and crest factor
    friction: float = 0  # heat in the bearing


CONDITIONS = {
    "normal": Signature(),
    "bearing_outer_race": Signature(outer_race=1, impacts=0.6, friction=0.7),
    "bearing_inner_race": Signature(inner_race=1, impacts=0.8, friction=0.9),
    "gear_wear": Signature(mesh=1, sidebands=0.2, friction=0.2),
    "gear_broken_tooth": Signature(mesh=0.3, sidebands=1, impacts=1),
}


def readings(condition: str, rows: int, seed: int) -> pd.DataFrame:
    """One row for each measurement, over a range of speeds, loads and fault severities."""
    random = np.random.default_rng(seed)
    severity = random.uniform(0.3, 1, rows)
    fault = Signature._make(strength * severity for strength in CONDITIONS[condition])

    def scatter(spread: float) -> np.ndarray:
        return random.lognormal(0, spread, rows)

    load = random.uniform(0.3, 1, rows)
    speed = random.uniform(0.6, 1, rows) * (1 - 0.03 * load)  # an induction motor slips under load
    mounting = random.choice(["rigid", "flexible"], rows)
    outer = speed * (0.04 + 0.35 * fault.outer_race) * scatter(0.3)
    inner = speed * (0.04 + 0.3 * fault.inner_race) * scatter(0.3)
    mesh = speed * np.sqrt(load) * (0.5 + 1.6 * fault.mesh) * scatter(0.15)
    unbalance = np.where(mounting == "flexible", 2.2, 1.4) * speed**2
    kurtosis = (3 + 5 * fault.impacts) * scatter(0.12)
    return pd.DataFrame(
        {
            "speed_rpm": (1500 * speed).round(),
            "load_percent": (100 * load).round(1),
            "mounting": mounting,
            "velocity_rms_mm_s": (
                np.sqrt(unbalance**2 + mesh**2 + 9 * (outer + inner) ** 2) * scatter(0.1)
            ).round(3),
            "kurtosis": kurtosis.round(3),
            "crest_factor": (1.9 * np.sqrt(kurtosis) * scatter(0.1)).round(3),
            "outer_race_peak_g": outer.round(4),
            "inner_race_peak_g": inner.round(4),
            "gear_mesh_peak_g": mesh.round(4),
            "sideband_ratio": ((0.1 + 0.7 * fault.sidebands) * scatter(0.25)).round(4),
            "bearing_temp_c": (
                35 + 20 * load * speed + 14 * fault.friction + random.normal(0, 2.5, rows)
            ).round(1),
            "condition": condition,
        }
    )
