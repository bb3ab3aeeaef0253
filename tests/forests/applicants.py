"""A small table with text, numbers and gaps, labelled by a known rule. Age and town play no part."""

import numpy as np
import pandas as pd


def applicants(rows=600, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "house": random.choice(["owned", "rented", "with parents", None], rows),
            "income": random.integers(10, 90, rows) * 1000.0,
            "rating": random.choice(["fair", "good", "poor"], rows),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "town": random.choice(["east", "north", "Süd", "west"], rows),
        }
    )
    secure = (X["income"] > 50_000) | (X["house"] == "owned")
    return X, np.select([X["rating"] == "poor", secure], ["refuse", "approve"], "review")
