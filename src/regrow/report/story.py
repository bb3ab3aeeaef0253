"""What a report is told about one candidate."""

from dataclasses import dataclass

import pandas as pd

from regrow.schemas.catalog import Version
from regrow.schemas.gates import Gate


@dataclass
class Story:
    name: str  # of the model folder
    target: str
    version: int | None  # None for a rejected candidate
    verdict: str
    advice: str
    gates: list[Gate]
    score: dict[str, float]  # accuracy and balanced_accuracy; or rmse, mae, r2 and interval_coverage
    history: list[Version]  # the versions before this one
    importances: dict[str, float]  # by input column
    curves: dict[str, list[tuple[int, float]]]  # title -> (feature count, out-of-bag error)
    row_counts: dict[str, int]  # by state
    quarantined: dict[str, int]  # by reason
    notices: list[str]
    # One entry for each holdout row. `holdout` has `actual` and `predicted`. Classifiers add `published`
    # ("" without a published version); regressors add `lower` and `upper`.
    holdout: pd.DataFrame
    inputs: pd.DataFrame  # float64 columns, with NaN for gaps, and text columns
    labels: list[str]  # empty for regression
    confusions: list[tuple[str, str]]  # worst first
    diagnosis: str  # for regression: what the residuals show
