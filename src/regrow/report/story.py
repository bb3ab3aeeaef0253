"""What a report is told about one candidate, or about one file that is held."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from regrow.alarms.signs import Sign
from regrow.schemas.facts import Waveform
from regrow.schemas.verdict import Score, Verdict


class Past(NamedTuple):
    """An earlier version."""

    number: int
    score: dict[str, float]
    classes: int
    published: str = ""  # when, in UTC
    files: tuple[str, ...] = ()  # that it took in
    link: str = ""  # from this page to its report, unless that has been deleted


class File(NamedTuple):
    """The rows of one file that a candidate gains or loses."""

    name: str
    rows: int
    received: str
    days: tuple[str, ...] = ()  # the first and last, if the rows are dated


class Changes(NamedTuple):
    """From the version that was published when the run began."""

    parent: Past | None = None
    labels: tuple[str, ...] = ()  # the parent's
    added: tuple[File, ...] = ()
    removed: tuple[File, ...] = ()
    settings: tuple[tuple[str, Any, Any], ...] = ()  # name, before, after


@dataclass
class Story:
    folder: Path
    target: str
    written: str  # in UTC
    verdict: Verdict
    score: Score
    history: list[Past]
    changes: Changes
    row_counts: dict[str, int]  # by state
    quarantined: dict[str, int]  # by cause, of which a row may have several
    notices: list[str]
    # As in `Evidence`, with the `published` version's answer where it has one.
    answers: pd.DataFrame
    dry_run: bool = False
    lost: tuple[int, int] = (0, 0)  # of the files that it learned from: the rows in quarantine, and all rows
    inputs: pd.DataFrame = field(default_factory=pd.DataFrame)  # of `answers`: floats with NaN, and text
    labels: list[str] = field(default_factory=list)  # empty for regression
    signal: Waveform | None = None
    windows: pd.DataFrame = field(default_factory=pd.DataFrame)  # of recordings: their features, used or not
    healthy: str | None = None
    budget: float | None = None
    unknown_rate: float = 0.01  # without a budget, the share of ordinary rows that are marked unknown
    alarm_after: int = 1
    pace: float | None = None  # the seconds from one of a machine's rows to the next, if they are dated
    coverage: float = 0.9  # that a regression's intervals aim for
    signs: dict[str, list[Sign]] = field(default_factory=dict)  # by fault
    not_learned: list[str] = field(default_factory=list)
    unproven: list[str] = field(default_factory=list)
    one_group: list[str] = field(default_factory=list)  # as in `Evidence`
    on_arrival: Score | None = None
    importances: dict[str, float] = field(default_factory=dict)  # by input column
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # (features, error) by title
    diagnosis: str = ""  # for regression: what the residuals show
    suspects: pd.DataFrame | None = None  # for a held file: the rows to look at

    @property
    def version(self) -> int | None:
        return self.verdict.version

    @property
    def passed(self) -> bool:
        return bool(self.version or self.verdict.waiting)

    @property
    def row(self) -> str:
        """What the model answers."""
        return "window" if self.signal else "row"

    @property
    def confusions(self) -> list[tuple[str, str]]:
        """Worst first."""
        return [(each.loser, each.taker) for each in self.verdict.trades]
