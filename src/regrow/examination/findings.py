"""What examining a file works on, and what it finds."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.schemas.verdict import Cause, Gate


class Sample(NamedTuple):
    """Rows with the answers of trees that never saw them. Both tables are indexed by row id."""

    inputs: pd.DataFrame
    answers: pd.DataFrame  # as in `Evidence`
    bands: np.ndarray  # equal for rows of like targets, whose readings should be alike too

    def at(self, places: np.ndarray) -> "Sample":
        return Sample(self.inputs.iloc[places], self.answers.iloc[places], self.bands[places])


class Finding(NamedTuple):
    """A reason to hold a file."""

    cause: Cause
    gate: Gate
    what: str  # for the verdict
    suspects: pd.Series  # what is doubtful about each row, by row id
    certain: bool = True  # false where a fault or wrong labels would look the same
