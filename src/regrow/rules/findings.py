"""What examining a file works on, and what it finds."""

from typing import NamedTuple

import pandas as pd

from regrow.schemas.verdict import Cause, Gate


class Sample(NamedTuple):
    """Rows with the answers of trees that never saw them. Both tables are indexed by row id."""

    inputs: pd.DataFrame
    answers: pd.DataFrame  # as in `Evidence`


class Finding(NamedTuple):
    """A reason to hold a file."""

    cause: Cause
    gate: Gate
    what: str  # for the verdict
    suspects: pd.Series  # what is doubtful about each row, by row id
