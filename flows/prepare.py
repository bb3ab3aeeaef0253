"""What an update does before it reads: look at the settings, readmit rows, and list the files."""

from pathlib import Path
from typing import Any

from regrow.errors import InputError
from regrow.schemas.facts import Columns
from regrow.schemas.settings import fingerprint
from regrow.store.change import Change
from regrow.store.settings_file import read_options
from regrow.store.snapshot import Snapshot
from regrow.tables.sources import files_at
from regrow.tasks.amend import readmit_rows
from regrow.tasks.columns import settle_columns
from regrow.tasks.configure import checked
from regrow.tasks.read import File, ready_files
from regrow.tasks.validate import reconsider


def prepare_update(
    snapshot: Snapshot,
    paths: list[str],
    query: str | None,
    readmit: list[int | str],
    reading: dict[str, Any],
    replace: bool,
) -> tuple[Snapshot, list[File], Columns]:
    if replace and not paths:
        raise InputError("--replace is for files that you name, never for the inbox. Name the mended file.")
    if replace and snapshot.settings.signal.column:
        raise InputError("--replace is not for recordings. Withdraw their batch, and send a mended index.")
    settings, published = checked(snapshot).settings, snapshot.published
    how = File(Path(), read_options(snapshot.folder.settings_path, reading), replace=replace)
    settings_changed = snapshot.catalog.settings_hash != fingerprint(settings)
    columns, change = settle_columns(snapshot)
    if settings_changed and published and published.settings != settings.recipe:
        change += Change(notices=["regrow.toml has changed. New rows, or `regrow train`, apply it."])
    snapshot = snapshot.after(change)
    if readmit:
        snapshot = snapshot.after(readmit_rows(snapshot, [str(each) for each in readmit]))
        snapshot = snapshot.after(reconsider(snapshot, snapshot.on_hold("untried"), columns))
    if paths or query:
        return snapshot, [how._replace(path=each) for each in files_at(paths, query)], columns
    files, change = ready_files(snapshot, how, retry_errors=settings_changed or bool(reading))
    return snapshot.after(change), files, columns
