"""The one place that writes to a model folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from regrow.files import checksum, sync_directory, write_atomically
from regrow.schemas.catalog import FORMAT, Batch, Catalog, Version, Waiting
from regrow.store.batches import batch_file
from regrow.store.change import NewBatch
from regrow.store.folder import ModelFolder, seal
from regrow.store.ledger import append, changed_rows
from regrow.store.settings_file import write_settings
from regrow.store.snapshot import Snapshot


def commit(snapshot: Snapshot, user: str = "", command: str = "") -> Snapshot:
    """Write and sync everything else, then replace `current`. Until then, none of it counts.

    The caller holds the folder's lock. Gives the folder as it then stands.
    """
    folder, catalog, change = snapshot.folder, snapshot.catalog, snapshot.uncommitted
    entries = changed_rows(snapshot.committed_rows, snapshot.rows)
    if catalog != folder.catalog or len(entries) or change.settings:
        if not folder.catalog_path.exists():
            # So that batches without `current` can only mean damage, never an interrupted first run.
            write_atomically(folder.catalog_path, seal(Catalog()))
        batches = [*folder.catalog.batches, *(_write_batch(folder, each) for each in change.batches)]
        for directory, files in change.directories.items():
            _write_directory(directory, files)
        if catalog.format < FORMAT:
            entries = snapshot.rows
            catalog = catalog.model_copy(update={"format": FORMAT, "ledger_start": catalog.ledger_bytes})
        catalog = append(folder.ledger_path, catalog, entries)
        if change.settings:
            write_settings(folder.settings_path, change.settings)
        versions = _kept_versions(catalog, snapshot.settings.keep_versions)
        events = [each.model_copy(update={"user": user, "command": command}) for each in change.events]
        written = {"batches": batches, "versions": versions, "history": [*folder.catalog.history, *events]}
        catalog = catalog.model_copy(update=written | _counts(snapshot.rows))
        folder.inbox.mkdir(exist_ok=True)
        sync_directory(folder.path)
        write_atomically(folder.catalog_path, seal(catalog))
        _sweep(folder, catalog, snapshot.settings.keep_versions)
    folder = ModelFolder(folder.path)
    return Snapshot(folder, snapshot.settings, {}, folder.catalog, snapshot.rows, snapshot.rows)


def _write_batch(folder: ModelFolder, new: NewBatch) -> Batch:
    content, path = batch_file(new.table), folder.batch_path(new.batch.number)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, content)
    return new.batch.model_copy(update={"checksum": checksum(content)})


def _write_directory(directory: Path, files: Mapping[str, bytes]) -> None:
    shutil.rmtree(directory, ignore_errors=True)  # left by a run that died before its commit
    directory.mkdir(parents=True)
    for name, content in files.items():
        write_atomically(directory / name, content)
    sync_directory(directory.parent)


def _kept_versions(catalog: Catalog, keep: int) -> list[Version]:
    """The published version and the one to roll back to come first, then the latest."""
    current = catalog.version and catalog.versions[catalog.version - 1]
    standing = [each.number for each in reversed(catalog.versions) if each.checksums]
    kept = sorted(standing, key=lambda number: not current or number not in (current.number, current.parent))
    return [
        each if each.number in kept[:keep] else each.model_copy(update={"checksums": {}})
        for each in catalog.versions
    ]


def _counts(rows: pd.DataFrame) -> dict[str, object]:
    """What `status` and an idle update need to know, so that they need not read the ledger."""
    held = rows[rows["state"] == "held"]
    return {
        "rows": {str(state): int(count) for state, count in rows["state"].value_counts(sort=False).items()},
        "untried": int(held["hold"].isin(["untried", "retry"]).sum()),
        "waiting": [
            Waiting(label=label, rows=count, reason=reason)
            for (label, reason), count in held.groupby(["label", "reason"]).size().items()
        ],
    }


def _sweep(folder: ModelFolder, catalog: Catalog, keep: int) -> None:
    """Delete what the catalog no longer lists, and the scraps of runs that died."""
    reports = [
        folder.report_path(event.kind, event.rejection) for event in catalog.history if event.rejection
    ]
    unlisted = [folder.version_path(each.number) for each in catalog.versions if not each.checksums]
    for directory in [*unlisted, *reports[:-keep]]:
        shutil.rmtree(directory, ignore_errors=True)
    for pattern in (".current.*.partial", ".regrow.toml.*.partial", "batches/.*.partial"):
        for scrap in folder.path.glob(pattern):
            scrap.unlink()
