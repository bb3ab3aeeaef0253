"""A model folder as one value: its settings, its rows and its published version."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from regrow.preprocessing.labels import renamed
from regrow.preprocessing.names import under_every_name
from regrow.schemas.catalog import FORMAT, Catalog, Version
from regrow.schemas.facts import Survey
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import Settings
from regrow.schemas.verdict import Outcome
from regrow.store.batches import read_batch
from regrow.store.change import Change
from regrow.store.folder import ModelFolder, parse_manifest
from regrow.store.format1_ledger import upgraded_ledger
from regrow.store.ledger import DTYPES, read_ledger
from regrow.store.settings_file import read_settings


@dataclass(frozen=True)
class Snapshot:
    """The folder as of its last commit or, by `after`, as of the next. It is never edited."""

    folder: ModelFolder
    settings: Settings
    overrides: Mapping[str, Any]  # where `settings` depart from regrow.toml
    catalog: Catalog
    rows: pd.DataFrame  # the ledger, by row id
    committed_rows: pd.DataFrame
    scratch: Path | None = None  # in a dry run, where the reports go
    uncommitted: Change = field(default_factory=Change)
    _read_batches: dict[int, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: ModelFolder, overrides: Mapping[str, Any] | None = None) -> Self:
        settings = read_settings(folder.settings_path, overrides)
        rows = read_ledger(folder.ledger_path, folder.catalog)
        if folder.catalog.format < FORMAT and len(rows):
            rows = upgraded_ledger(rows, folder)
        return cls(folder, settings, overrides or {}, folder.catalog, rows, rows)

    def under(self, overrides: Mapping[str, Any]) -> Self:
        """With other settings laid over regrow.toml."""
        return replace(
            self, settings=read_settings(self.folder.settings_path, overrides), overrides=overrides
        )

    def as_published(self) -> Self:
        """Under the settings that shaped the published version. These are not for saving."""
        assert self.published
        return replace(self, settings=self.settings.model_copy(update=dict(self.published.settings)))

    def after(self, change: Change) -> Self:
        """The folder as it will stand once `change` is committed too. No other code sets a row's state."""
        arriving = [each.entries[list(DTYPES)].astype(DTYPES) for each in change.batches]
        rows = (
            pd.concat([self.rows, *arriving], ignore_index=True) if arriving else self.rows.copy(deep=False)
        )
        for move in (each for each in change.moves if len(each.ids)):
            for column in ("state", "hold", "reason"):
                rows.loc[move.ids, column] = getattr(move, column)
        for doubts in change.doubts:
            rows.loc[doubts.index, "doubt"] = doubts
        grown = {
            "batches": [*self.catalog.batches, *(each.batch for each in change.batches)],
            "versions": [*self.catalog.versions, *change.versions],
            "history": [*self.catalog.history, *change.events],
            "inbox": {**self.catalog.inbox, **change.inbox},
        }
        catalog = self.catalog.model_copy(update={**grown, **change.catalog})
        return replace(self, catalog=catalog, rows=rows, uncommitted=self.uncommitted + change)

    @property
    def outcome(self) -> Outcome:
        said = self.uncommitted
        return Outcome(
            model=str(self.folder.path),
            verdicts=list(said.verdicts),
            changes=list(said.changes),
            notices=list(dict.fromkeys(said.notices)),
            errors=list(said.errors),
            alerts=list(said.alerts),
            dry_run=bool(self.scratch),
        )

    @property
    def survey(self) -> Survey:
        assert self.catalog.survey, "the first rows are surveyed as they are read"
        return self.catalog.survey

    @property
    def version(self) -> Version | None:
        return self.catalog.versions[self.catalog.version - 1] if self.catalog.version else None

    @cached_property
    def published(self) -> Manifest | None:
        return parse_manifest(self.read("manifest.json")) if self.version else None

    @cached_property
    def classes(self) -> pd.Series:
        """Each row's class. In regression, all rows share the class ""."""
        return renamed(self.rows["label"], self.settings.labels)

    @cached_property
    def rename(self) -> dict[str, str]:
        """The published version's columns must be found too."""
        return (self.published.settings.rename if self.published else {}) | self.settings.rename

    def shown(self, path: Path) -> Path:
        """Where the user will find a report of this run."""
        return self.scratch / path.relative_to(self.folder.path) if self.scratch else path

    def in_state(self, *states: str) -> np.ndarray:
        return np.flatnonzero(self.rows["state"].isin(states))

    def on_hold(self, *holds: str) -> np.ndarray:
        return np.flatnonzero(self.rows["hold"].isin(holds))

    def batches_of(self, ids: np.ndarray) -> list[int]:
        return np.unique(self.rows["batch"].to_numpy()[ids]).tolist()

    def file_name(self, batch: int) -> str:
        return self.catalog.batches[batch - 1].source.name

    def read(self, name: str) -> bytes:
        """One file of the published version."""
        assert self.version
        unwritten = self.uncommitted.directories.get(self.folder.version_path(self.version.number))
        return unwritten[name] if unwritten else self.folder.read(name, self.version.number)

    def raw(self, ids: np.ndarray) -> Iterator[pd.DataFrame]:
        """The rows with these ascending ids, as they were received: one table for each batch."""
        unwritten = {each.batch.number: each.table for each in self.uncommitted.batches}
        numbers, starts = np.unique(self.rows["batch"].to_numpy()[ids], return_index=True)
        for number, part in zip(numbers, np.split(ids, starts[1:]), strict=False):
            if number not in unwritten and number not in self._read_batches:
                self._read_batches[number] = read_batch(self.folder, self.catalog.batches[number - 1])
            table = unwritten[number] if number in unwritten else self._read_batches[number]
            yield under_every_name(table if len(part) == len(table) else table.loc[part], self.rename)
