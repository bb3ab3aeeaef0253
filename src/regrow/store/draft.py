"""Changes to a model folder, gathered in memory and committed in one atomic step."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from regrow.files import checksum, sync_directory, write_atomically
from regrow.schemas.catalog import Batch, Catalog, Source, Waiting
from regrow.schemas.facts import Survey
from regrow.schemas.gates import Outcome
from regrow.schemas.manifest import Manifest
from regrow.store.folder import ModelFolder, read_checked, seal
from regrow.store.ledger import DTYPES, append_changes, read_ledger
from regrow.store.settings_file import read_settings, write_settings

ROW_ID = "__row__"


class Draft:
    """The folder as a run is changing it. Only a run that holds the folder's lock may make one."""

    def __init__(self, folder: ModelFolder, changes: Mapping[str, Any] | None = None) -> None:
        self.folder = folder
        self.change_settings(changes or {})
        self.catalog = folder.catalog
        self.rows = read_ledger(folder.ledger_path, self.catalog)
        self.outcome = Outcome(model=str(folder.path))
        self._committed_rows = self.rows.copy()
        self._committed_catalog = seal(self.catalog)
        self._tables: dict[int, pd.DataFrame] = {}
        self._staged: dict[Path, Mapping[str, bytes]] = {}

    @property
    def survey(self) -> Survey:
        assert self.catalog.survey, "the first rows are surveyed as they are read"
        return self.catalog.survey

    def change_settings(self, changes: Mapping[str, Any], lasting: bool = True) -> None:
        """Work under other settings than regrow.toml's. A commit can save lasting ones there."""
        self.settings = read_settings(self.folder.settings_path, changes)
        self.changes = dict(changes) if lasting else {}

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Forget the rows taken in by a block that fails."""
        rows, batches, notices = self.rows.copy(), len(self.catalog.batches), len(self.outcome.notices)
        try:
            yield
        except Exception:
            self.rows = rows
            del self.catalog.batches[batches:], self.outcome.notices[notices:]
            raise

    def published(self) -> Manifest | None:
        return self.folder.manifest() if self.catalog.version else None

    def note(self, *notices: str) -> None:
        self.outcome.notices += [each for each in notices if each not in self.outcome.notices]

    def add_batch(self, table: pd.DataFrame, entries: pd.DataFrame, source: Source) -> np.ndarray:
        """Take in raw rows, with their ledger entries, as held and not yet tried. Gives their ids."""
        batch = Batch(
            number=len(self.catalog.batches) + 1, first_row=len(self.rows), rows=len(table), source=source
        )
        ids = pd.RangeIndex(batch.first_row, batch.first_row + batch.rows)
        entries = entries.assign(
            batch=batch.number, state="held", side="none", queue="new", reason="not tried yet"
        )
        self.rows = pd.concat([self.rows, entries[list(DTYPES)].astype(DTYPES)], ignore_index=True)
        self._tables[batch.number] = table.set_axis(ids)
        self.catalog.batches.append(batch)
        return ids.to_numpy()

    def raw(self, ids: np.ndarray) -> Iterator[pd.DataFrame]:
        """The rows with these ascending ids, as they were received: one table for each batch."""
        numbers, starts = np.unique(self.rows["batch"].to_numpy()[ids], return_index=True)
        for number, part in zip(numbers, np.split(ids, starts[1:]), strict=False):
            table = self._table(self.catalog.batches[number - 1])
            yield table if len(part) == len(table) else table.loc[part]

    def stage(self, directory: Path, files: Mapping[str, bytes]) -> dict[str, str]:
        """Have the next commit write a new directory. Gives the checksums of its files."""
        self._staged[directory] = files
        return {name: checksum(content) for name, content in files.items()}

    def commit(self, save_settings: bool = False) -> None:
        """Write and sync everything else, then replace `current`. Until then, none of it counts."""
        if not self.folder.catalog_path.exists():
            # So that batches without `current` can only mean damage, never an interrupted first run.
            write_atomically(self.folder.catalog_path, seal(Catalog()))
        self._write_batches()
        self._write_staged()
        append_changes(self.folder.ledger_path, self.catalog, self._committed_rows, self.rows)
        if self.changes and (save_settings or self.catalog.version is None):
            write_settings(self.folder.settings_path, self.changes)
        self._count_rows()
        if (sealed := seal(self.catalog)) != self._committed_catalog:
            self.folder.inbox.mkdir(exist_ok=True)
            sync_directory(self.folder.path)
            write_atomically(self.folder.catalog_path, sealed)
            self._committed_catalog, self._committed_rows = sealed, self.rows.copy()
            self._sweep()

    def _table(self, batch: Batch) -> pd.DataFrame:
        if batch.number not in self._tables:
            content = read_checked(self.folder.batch_path(batch.number), batch.checksum)
            table = pq.read_table(pa.BufferReader(content)).drop_columns(ROW_ID).to_pandas()
            self._tables[batch.number] = table.set_axis(
                pd.RangeIndex(batch.first_row, batch.first_row + batch.rows)
            )
        return self._tables[batch.number]

    def _write_batches(self) -> None:
        for batch in self.catalog.batches:
            if batch.checksum:
                continue
            rows = self._tables[batch.number]
            table = pa.Table.from_pandas(rows, preserve_index=False).append_column(
                ROW_ID, pa.array(rows.index)
            )
            sink = pa.BufferOutputStream()
            text = list(rows.select_dtypes(exclude="number"))
            pq.write_table(table.replace_schema_metadata(), sink, use_dictionary=text, write_statistics=False)
            content, path = sink.getvalue(), self.folder.batch_path(batch.number)
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)
            batch.checksum = checksum(content)

    def _write_staged(self) -> None:
        for directory, files in self._staged.items():
            shutil.rmtree(directory, ignore_errors=True)  # left by a run that died before its commit
            directory.mkdir(parents=True)
            for name, content in files.items():
                write_atomically(directory / name, content)
            sync_directory(directory.parent)
        self._staged = {}

    def _count_rows(self) -> None:
        states = self.rows["state"].value_counts(sort=False)
        self.catalog.rows = {str(state): int(count) for state, count in states.items()}
        held = self.rows[self.rows["state"] == "held"]
        self.catalog.untried = int(held["queue"].isin(["new", "retry"]).sum())
        self.catalog.waiting = [
            Waiting(label=label, rows=count, reason=reason)
            for (label, reason), count in held.groupby(["label", "reason"]).size().items()
        ]

    def _sweep(self) -> None:
        """Delete what the catalog no longer lists, and the scraps of runs that died."""
        rejections = [event.rejection for event in self.catalog.history if event.rejection]
        unlisted = [
            self.folder.version_path(each.number) for each in self.catalog.versions if not each.checksums
        ]
        unlisted += map(self.folder.rejection_path, rejections[: -self.settings.keep_versions])
        for directory in unlisted:
            shutil.rmtree(directory, ignore_errors=True)
        for pattern in (".current.*.partial", ".regrow.toml.*.partial", "batches/.*.partial"):
            for scrap in self.folder.path.glob(pattern):
                scrap.unlink()
