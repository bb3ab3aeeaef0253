"""The ledger: an append-only file of Arrow streams, in which a row's last entry is its state."""

import os
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.schemas.catalog import STATES, Catalog
from regrow.store.folder import damaged

SIDES = ["none", "training", "holdout", "calibration"]
# Why a held row is held: not tried yet, too few of its label, rejected, or rejected and due another try.
QUEUES = ["none", "new", "waiting", "rejected", "retry"]
DTYPES = {
    "batch": np.int32,
    "line": np.int64,  # in the user's file
    "label": "str",
    "value": np.float64,  # the target, in regression
    "key": np.uint64,  # equal for a row and its corrections
    "readings": np.uint64,
    "sketch_0": np.float64,
    "sketch_1": np.float64,
    "sketch_2": np.float64,
    "group": np.uint64,
    "time": np.float64,
    "state": pd.CategoricalDtype(STATES),
    "side": pd.CategoricalDtype(SIDES),
    "queue": pd.CategoricalDtype(QUEUES),
    "reason": "str",
}
_CHANGING = ["state", "side", "queue", "reason"]


def read_ledger(path: Path, catalog: Catalog) -> pd.DataFrame:
    """Every row's latest entry, indexed by row id. Bytes past those in `current` were never committed."""
    if not catalog.ledger_bytes:
        return pd.DataFrame(columns=list(DTYPES)).astype(DTYPES)
    if (
        not path.exists()
        or zlib.crc32(content := path.read_bytes()[: catalog.ledger_bytes]) != catalog.ledger_crc
    ):
        raise damaged(path)
    source, commits = pa.BufferReader(content), []
    while source.tell() < len(content):
        commits.append(pa.ipc.open_stream(source).read_all())
    entries = pa.concat_tables(commits)
    latest = np.zeros(sum(catalog.rows.values()), np.int64)
    np.maximum.at(latest, entries["row"].to_numpy(), np.arange(len(entries)))
    return entries.drop_columns("row").take(latest).to_pandas().astype(DTYPES).copy()  # Arrow's is read-only


def append_changes(path: Path, catalog: Catalog, before: pd.DataFrame, after: pd.DataFrame) -> None:
    """Write the rows that are new or changed. They count once the updated `catalog` is committed."""
    changed = np.ones(len(after), bool)
    changed[: len(before)] = (before[_CHANGING] != after[_CHANGING].iloc[: len(before)]).any(axis=1)
    if not changed.any():
        return
    entries = pa.Table.from_pandas(after[changed].reset_index(names="row"), preserve_index=False)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, entries.schema.remove_metadata(), options=options) as writer:
        writer.write_table(entries)
    content = sink.getvalue()
    with path.open("ab") as file:
        file.truncate(catalog.ledger_bytes)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    catalog.ledger_bytes += len(content)
    catalog.ledger_crc = zlib.crc32(content, catalog.ledger_crc)


def mark(
    rows: pd.DataFrame,
    which: np.ndarray | pd.Series | pd.Index,
    state: str,
    reason: str = "",
    queue: str = "none",
) -> None:
    """Put rows, given by mask or by id, in a state."""
    for column, value in {"state": state, "reason": reason, "queue": queue}.items():
        rows.loc[which, column] = value


def on_side(rows: pd.DataFrame, side: str) -> np.ndarray:
    """The ids of the accepted rows on one side."""
    return np.flatnonzero((rows["state"] == "accepted") & (rows["side"] == side))


def accepted_sides(rows: pd.DataFrame) -> np.ndarray:
    """Each row's place in `SIDES`, which is zero unless it is accepted."""
    return np.where(rows["state"] == "accepted", rows["side"].cat.codes, 0).astype(np.int8)
