"""What a step wants done to the model folder. Steps give changes, and only `commit` writes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regrow.schemas.catalog import Batch, Event, InboxFile, Version
from regrow.schemas.verdict import Alert, Verdict


class Move(NamedTuple):
    """Put the rows with these ids in a state."""

    ids: np.ndarray | pd.Index
    state: str
    hold: str | np.ndarray = "none"
    reason: str | np.ndarray = ""


def to_try(ids: np.ndarray | pd.Index, hold: str = "untried") -> Move:
    return Move(ids, "held", hold, "not tried yet")


class NewBatch(NamedTuple):
    """Both tables are indexed by row id."""

    batch: Batch
    table: pd.DataFrame
    entries: pd.DataFrame


@dataclass(frozen=True)
class Change:
    batches: Sequence[NewBatch] = ()
    moves: Sequence[Move] = ()
    doubts: Sequence[pd.Series] = ()  # by row id
    versions: Sequence[Version] = ()
    events: Sequence[Event] = ()
    directories: Mapping[Path, Mapping[str, bytes]] = field(default_factory=dict)  # versions and reports
    inbox: Mapping[str, InboxFile] = field(default_factory=dict)
    catalog: Mapping[str, Any] = field(default_factory=dict)  # fields to set, such as the current version
    settings: Mapping[str, Any] = field(default_factory=dict)  # to save in regrow.toml
    # What to tell the user, as in an `Outcome`.
    verdicts: Sequence[Verdict] = ()
    changes: Sequence[str] = ()
    notices: Sequence[str] = ()
    errors: Sequence[str] = ()
    alerts: Sequence[Alert] = ()

    def __add__(self, later: "Change") -> "Change":
        def joined(ours: Any, theirs: Any) -> Any:
            return {**ours, **theirs} if isinstance(ours, Mapping) else (*ours, *theirs)

        names = [each.name for each in fields(self)]
        return Change(**{name: joined(getattr(self, name), getattr(later, name)) for name in names})


def unusable(message: str) -> Change:
    """For a file or rows that a run has had to go on without."""
    alert = Alert(name="file.unusable", text=message)
    return Change(events=[Event(kind="unusable", text=message)], errors=[message], alerts=[alert])
