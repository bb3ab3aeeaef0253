"""Each group as an engineer would ask about it: when, how long, and which sensors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regrow.alarms.modes import FEWEST_ROWS
from regrow.alarms.monitor import fit_monitor
from regrow.alarms.signs import Sign, shifts, signs
from regrow.schemas.discovery import Episode
from regrow.schemas.facts import NumberInput

_MOST_EPISODES, _LULL = 6, 20  # rows without the group, that end an episode


def sets_apart(readings: np.ndarray, others: np.ndarray, inputs: list[NumberInput]) -> list[Sign]:
    """How the readings differ from `others`, which are those of one known class."""
    if not inputs or len(others) < FEWEST_ROWS:
        return []
    folds, table = (
        np.arange(len(others)) * 5 // len(others),
        pd.DataFrame(readings, columns=[each.name for each in inputs]),
    )
    monitor = fit_monitor(others, folds, np.ones(len(others), bool), inputs, 0.01)[0]
    return signs(monitor, table) or shifts(monitor, table)


def episodes(
    answers: pd.DataFrame, group: int, files: Sequence[str], dated: bool
) -> tuple[list[Episode], int]:
    """The longest few, and how many there are."""
    rows = answers.sort_values("time", kind="stable") if dated else answers
    rows = rows.assign(place=rows.groupby("machine").cumcount()).query("group == @group")
    rows = rows.sort_values("machine", kind="stable")
    starts = (rows["place"].diff() > _LULL) | (rows["machine"] != rows["machine"].shift())
    spells = rows.groupby(starts.cumsum())

    def when(row: pd.Series) -> str:
        if dated and np.isfinite(row["time"]):
            return str(pd.Timestamp(round(row["time"]), unit="s"))
        return f"line {row['line']:,}" + f" of {files[row['file']]}" * (len(files) > 1)

    longest = (spells.get_group(each) for each in spells.size().nlargest(_MOST_EPISODES).index)
    found = [
        Episode(
            start=when(each.iloc[0]),
            end=when(each.iloc[-1]),
            machine=each["machine"].iloc[0] or "",
            rows=len(each),
        )
        for each in longest
    ]
    return found, spells.ngroups
