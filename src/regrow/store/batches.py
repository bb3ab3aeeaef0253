"""A batch's file: the new rows of one received file, with all their columns."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from regrow.schemas.catalog import Batch
from regrow.store.folder import ModelFolder, read_checked

ROW_ID = "__row__"


def row_ids(batch: Batch) -> pd.RangeIndex:
    return pd.RangeIndex(batch.first_row, batch.first_row + batch.rows)


def read_batch(folder: ModelFolder, batch: Batch) -> pd.DataFrame:
    content = read_checked(folder.batch_path(batch.number), batch.checksum)
    return pq.read_table(pa.BufferReader(content)).drop_columns(ROW_ID).to_pandas().set_axis(row_ids(batch))


def batch_file(rows: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(rows, preserve_index=False).append_column(ROW_ID, pa.array(rows.index))
    sink, text = pa.BufferOutputStream(), list(rows.select_dtypes(exclude="number"))
    pq.write_table(table.replace_schema_metadata(), sink, use_dictionary=text, write_statistics=False)
    return sink.getvalue()
