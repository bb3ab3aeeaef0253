"""What a report is told about one candidate, or about one file that is held."""

from dataclasses import dataclass, field

import pandas as pd

from regrow.alarms.signs import Sign
from regrow.schemas.catalog import Version
from regrow.schemas.facts import Waveform
from regrow.schemas.verdict import Score, Verdict


@dataclass
class Story:
    name: str  # of the model folder
    target: str
    verdict: Verdict
    score: Score
    history: list[Version]  # the versions before this one
    row_counts: dict[str, int]  # by state
    quarantined: dict[str, int]  # by reason
    notices: list[str]
    # As in `Evidence`, with the `published` version's answer where it has one.
    answers: pd.DataFrame
    inputs: pd.DataFrame = field(default_factory=pd.DataFrame)  # of those rows: floats with NaN, and text
    labels: list[str] = field(default_factory=list)  # empty for regression
    signal: Waveform | None = None
    windows: pd.DataFrame = field(
        default_factory=pd.DataFrame
    )  # of recordings: all their features, used or not
    healthy: str | None = None
    signs: dict[str, list[Sign]] = field(default_factory=dict)  # by fault
    unproven: list[str] = field(default_factory=list)
    on_arrival: Score | None = None
    importances: dict[str, float] = field(default_factory=dict)  # by input column
    curves: dict[str, list[tuple[int, float]]] = field(
        default_factory=dict
    )  # (feature count, error) by title
    diagnosis: str = ""  # for regression: what the residuals show
    suspects: pd.DataFrame | None = None  # for a held file: the rows to look at

    @property
    def version(self) -> int | None:
        return self.verdict.version

    @property
    def confusions(self) -> list[tuple[str, str]]:
        """Worst first."""
        return [(each.loser, each.taker) for each in self.verdict.trades]
