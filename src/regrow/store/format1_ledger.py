"""Format 1's ledger, as today's."""

import numpy as np
import pandas as pd

from regrow.rules.hashing import id_bits
from regrow.store.batches import read_batch
from regrow.store.folder import ModelFolder
from regrow.store.ledger import DTYPES


def upgraded_ledger(rows: pd.DataFrame, folder: ModelFolder) -> pd.DataFrame:
    catalog, ids = folder.catalog, np.zeros(len(rows), np.uint64)
    if catalog.survey and (column := catalog.survey.roles.id):
        ids = np.concatenate([id_bits(read_batch(folder, batch)[column]) for batch in catalog.batches])
    origins = np.array([0, *(batch.source.origin for batch in catalog.batches)])[rows["batch"]]
    # Equal rows of one file shared a key. Now each has its own, and a correction follows the first.
    forms = [rows["key"], rows.groupby(["key", "batch"]).cumcount()]
    return rows.assign(
        place=rows["line"] - rows["line"].groupby(origins).transform("min"),
        key=rows.index.to_series().groupby(forms).transform("first"),
        id=ids,
        hold=rows["queue"].astype("str").replace({"new": "untried", "waiting": "too_few"}),
        doubt="none",
    )[list(DTYPES)].astype(DTYPES)
