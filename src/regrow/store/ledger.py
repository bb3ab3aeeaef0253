"""The ledger: an append-only file of Arrow streams, in which a row's last entry is its state."""

import os
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.schemas.catalog import FORMAT, STATES, Catalog
from regrow.store.folder import damaged

# Why a held row is held. Each hold, the step that sets it, and what ends it:
#   untried   recognise, readmit   the next trial
#   too_few   admit                enough rows of its label
#   doubted   examine              a mended file, promote, readmit, or changed settings
#   rejected  gate                 the same, or more rows of its label
#   approval  gate, if it is set   promote, or changed settings
#   retry     any of those         a trial after the untried rows', so that it cannot sink them
HOLDS = ["none", "untried", "too_few", "rejected", "retry", "doubted", "approval"]
# What examining its file made of a row. A small file's rows are "clear" or "odd", so that such files add up.
# A "suspect" was a reason to hold its file: once it is accepted, a person has vouched for it.
DOUBTS = ["none", "clear", "odd", "suspect"]
DTYPES = {
    "batch": np.int32,
    "line": np.int64,  # in the user's file, as an editor shows it
    "place": np.int64,  # among that file's rows, from 0
    "label": "str",
    "value": np.float64,  # the target, in regression
    "key": np.int64,  # the id of the row's first form, which its corrections share
    "id": np.uint64,  # a hash of the user's own id; 0 without one
    "readings": np.uint64,
    "sketch_0": np.float64,
    "sketch_1": np.float64,
    "sketch_2": np.float64,
    "group": np.uint64,
    "time": np.float64,
    "state": pd.CategoricalDtype(STATES),
    "hold": pd.CategoricalDtype(HOLDS),
    "reason": "str",
    "doubt": pd.CategoricalDtype(DOUBTS),
}
_CHANGING = ["state", "hold", "reason", "doubt"]


def read_ledger(path: Path, catalog: Catalog) -> pd.DataFrame:
    """Every row's latest entry, indexed by row id. Bytes past those in `current` were never committed."""
    if not catalog.ledger_bytes:
        return pd.DataFrame(columns=list(DTYPES)).astype(DTYPES)
    content = path.read_bytes()[: catalog.ledger_bytes] if path.exists() else b""
    if zlib.crc32(content) != catalog.ledger_crc:
        raise damaged(path)
    source, commits = pa.BufferReader(content), []
    source.seek(catalog.ledger_start)
    while source.tell() < len(content):
        commits.append(pa.ipc.open_stream(source).read_all())
    entries = pa.concat_tables(commits)
    latest = np.zeros(sum(catalog.rows.values()), np.int64)
    np.maximum.at(latest, entries["row"].to_numpy(), np.arange(len(entries)))
    rows = entries.drop_columns("row").take(latest).to_pandas().copy()  # Arrow's is read-only
    return rows.astype(DTYPES) if catalog.format == FORMAT else rows


def changed_rows(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """The entries that are new, or not as they were."""
    old, new = (rows[_CHANGING].iloc[: len(before)] for rows in (before, after))
    return after[np.r_[(old != new).any(axis=1), np.ones(len(after) - len(before), bool)]]


def append(path: Path, catalog: Catalog, entries: pd.DataFrame) -> Catalog:
    """Write entries. They count once the catalog that this gives has been committed."""
    if entries.empty:
        return catalog
    table = pa.Table.from_pandas(entries.reset_index(names="row"), preserve_index=False)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema.remove_metadata(), options=options) as writer:
        writer.write_table(table)
    content = sink.getvalue()
    with path.open("ab") as file:
        file.truncate(catalog.ledger_bytes)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    size, crc = catalog.ledger_bytes + len(content), zlib.crc32(content, catalog.ledger_crc)
    return catalog.model_copy(update={"ledger_bytes": size, "ledger_crc": crc})
