"""The rows that are quarantined or held, and where to find each in the user's files."""

from typing import Any

import pandas as pd

from regrow.store.folder import ModelFolder
from regrow.store.ledger import read_ledger

_MOST_LINES = 10


def unused_rows(folder: ModelFolder) -> pd.DataFrame:
    rows = read_ledger(folder.ledger_path, folder.catalog).query("state in ['quarantined', 'held']")
    names = {each.number: each.source.name for each in folder.catalog.batches}
    rows = rows.assign(file=rows["batch"].map(names).astype("str"), state=rows["state"].astype("str"))
    return rows[["batch", "file", "line", "state", "label", "reason"]]


def by_reason(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """With the first few lines of each."""
    shared = ["batch", "file", "state", "reason"]
    groups = rows.groupby(shared)["line"].agg(rows="size", lines=lambda lines: lines.tolist()[:_MOST_LINES])
    return groups.reset_index().to_dict("records")
