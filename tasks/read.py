"""Read labelled files: those named, or those in the inbox and at the source."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.kinds.registry import kind_of
from regrow.preprocessing.cells import require_columns
from regrow.preprocessing.labels import healthy_label
from regrow.preprocessing.names import aliases, under_every_name
from regrow.preprocessing.proposals import labelled_rows
from regrow.preprocessing.survey import holds_numbers, quantity_with_unit, survey_table
from regrow.schemas.catalog import InboxFile
from regrow.schemas.discovery import PROPOSAL
from regrow.schemas.facts import Columns, Waveform
from regrow.schemas.settings import WINDOW_COLUMNS, Settings
from regrow.signals.windows import Featurer, Index, NotAnIndex, plan, refuse_a_recording
from regrow.stages.base import with_columns
from regrow.store.batches import ROW_ID
from regrow.store.change import Change, unusable
from regrow.store.folder import DamagedFile
from regrow.store.inbox import is_complete, polled, unread
from regrow.store.snapshot import Snapshot
from regrow.tables.cells import name_key, to_text
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_table
from regrow.tasks.step import task
from regrow.wording import suggestion

_MOST_LABELS = 100
_WAYS_ON = (
    " If the plant has renamed it, set `rename`; if the sensor has gone, run `regrow train --ignore COLUMN`."
)


class File(NamedTuple):
    path: Path
    options: ReadOptions
    holdout: bool = False  # its rows judge, and never train
    replace: bool = False  # its rows take the place of those with their id or time
    label: str | None = None  # of all its rows, if it has no target column
    inbox: tuple[str, InboxFile] | None = None  # its name there, and its size and time
    table: pd.DataFrame | None = None  # if it has been read already
    is_polled: bool = False  # nobody has sent it, so the rows that it has lost say nothing of the others


def ready_files(snapshot: Snapshot, how: File, retry_errors: bool) -> tuple[list[File], Change]:
    """Those that are new or changed, and have stopped growing."""
    files, notices = [], []
    # An index may have come before its recordings.
    retry_errors |= bool(snapshot.settings.signal.column and unread(snapshot.folder, retry_errors=False))
    for name, seen in unread(snapshot.folder, retry_errors).items():
        path = snapshot.folder.inbox / name
        if is_complete(path, seen):
            files.append(how._replace(path=path, inbox=(name, seen)))
        else:
            notices.append(f"{name} seems to be still copying. If it is whole, run regrow update FILE.")
    change = Change(notices=notices)
    try:
        for copy, seen in polled(snapshot.folder, snapshot.settings.source, retry_errors):
            files.append(how._replace(path=copy, inbox=(str(copy), seen), is_polled=True))
    except InputError as error:  # every run says so while it lasts, and the history stays clear of it
        change += replace(unusable(str(error)), events=())
    return files, change


def set_aside(file: File, error: InputError) -> Change:
    """An inbox file that cannot be used blocks no other, and is reported once. A named one stops the run."""
    if not file.inbox or isinstance(error, DamagedFile):
        raise error
    name, seen = file.inbox
    if isinstance(error, NotAnIndex):
        return Change(inbox={name: seen})
    message = str(error) if name in str(error) else f"{name}: {error}"
    return Change(inbox={name: seen.model_copy(update={"error": message})}) + unusable(message)


@task(name="Reading the first rows", retries=2, retry_delay_seconds=1)
def read_first(snapshot: Snapshot, files: Sequence[File]) -> tuple[list[File], Change]:
    """A new folder's files, read, and a survey of them all together."""
    settings = snapshot.settings
    named = [*settings.role_columns, *settings.ignore, *settings.keep, *settings.text]
    tables = [_table(snapshot, files[0], named, settings.role_columns, settings.text)]
    needed = [name for name in tables[0] if name not in settings.ignore]
    tables += [_table(snapshot, file, list(tables[0]), needed, settings.text) for file in files[1:]]
    signal = None
    if settings.signal.column:
        indexes = [Index(table, file.path) for table, file in zip(tables, files, strict=True)]
        signal = plan(indexes, settings, by_class=bool(kind_of(settings).text_columns(settings)))
        tables = [_windows(index, signal, settings) for index in indexes]
    survey = survey_table(_stacked(tables), settings, kind_of(settings).predicts, signal)
    for name in [name for name in survey.types if name not in [*settings.ignore, *settings.text]]:
        # Read as categories, "3.2 bar" and "3.3 bar" would have nothing to do with each other.
        if survey.types[name] == "text" and (example := quantity_with_unit(to_text(tables[0][name]))):
            raise InputError(
                f"The column {name!r} in {files[0].path} holds numbers with a unit, such as {example!r}. "
                "Remove the unit, leave the column out with --ignore, or use --set text=COLUMN if these are "
                "categories."
            )
    read_files = [file._replace(table=table) for file, table in zip(files, tables, strict=True)]
    return read_files, Change(catalog={"survey": survey})


@task(name="Reading", retries=2, retry_delay_seconds=1)
def read(snapshot: Snapshot, file: File, columns: Columns) -> pd.DataFrame:
    if file.table is not None:
        return file.table
    roles, types = snapshot.settings.role_columns, snapshot.survey.types
    needed = [*roles, *(name for name in columns.names if name not in columns.optional)]
    texts = [*columns.texts, *(name for name in types if types[name] == "text")]
    if not (signal := snapshot.survey.signal):
        return _table(snapshot, file, [*roles, *types], needed, texts)
    made = set(signal.features)
    expected, needed = ([name for name in each if name not in made] for each in ([*roles, *types], needed))
    return _windows(
        Index(_table(snapshot, file, expected, needed, texts), file.path), signal, snapshot.settings
    )


def _windows(index: Index, signal: Waveform, settings: Settings) -> pd.DataFrame:
    """An id is made each window's own."""
    table, owners = Featurer(signal, settings).windows(index)
    if settings.id:
        ids, numbers = table[settings.id], np.arange(len(owners)) - owners.searchsorted(owners) + 1
        table[settings.id] = ids.where(ids == "", ids + " #" + numbers.astype(str))
    return table


def _table(
    snapshot: Snapshot, file: File, expected: list[str], needed: list[str], texts: list[str]
) -> pd.DataFrame:
    settings, rename, signal = snapshot.settings, snapshot.rename, snapshot.settings.signal
    speed, roles = filter(None, [signal.speed]), filter(None, [settings.group, settings.id, signal.column])
    needed = [name for name in [*needed, *speed] if name not in WINDOW_COLUMNS]
    expected = [name for name in [*expected, *needed] if name not in WINDOW_COLUMNS]
    as_typed = [
        *texts,
        *roles,
        *kind_of(settings).text_columns(settings),
        *[PROPOSAL] * _takes_proposals(snapshot),
    ]
    if signal.column:
        refuse_a_recording(file.path, signal.column)
    keeps_text = set(aliases(as_typed, rename)).__contains__
    table = read_table(file.path, file.options, keeps_text, aliases(expected, rename))
    if snapshot.catalog.survey:  # the first rows must not bring a column twice
        table = under_every_name(table, rename)
    if table.empty:
        require_columns(table, needed, file.path)
        raise InputError(f"{file.path} has a header but no rows. Add rows, or check that it was saved whole.")
    if signal.column and file.inbox:
        refuse_a_recording(file.path, signal.column, table)
    table = _labelled(snapshot, file, table) if kind_of(settings).text_columns(settings) else table
    require_columns(table, needed, file.path, _WAYS_ON * bool(snapshot.version))
    return table.drop(columns=ROW_ID, errors="ignore")


def _takes_proposals(snapshot: Snapshot) -> bool:
    """Not if the folder's own rows have a column of that name."""
    survey = snapshot.catalog.survey
    return bool(survey and (PROPOSAL not in survey.types or PROPOSAL in survey.later))


def _labelled(snapshot: Snapshot, file: File, table: pd.DataFrame) -> pd.DataFrame:
    """With its labels in the target column, whether they came as proposals, or are all the healthy one."""
    target, normal = snapshot.settings.target, snapshot.settings.normal
    if snapshot.catalog.survey:
        table = labelled_rows(table, target, snapshot.rows["label"].unique(), _takes_proposals(snapshot))
    if table.empty:
        raise InputError(f"No row of {file.path} is labelled yet. Replace a proposal with its condition.")
    if file.label and target not in table and not _may_be_labelled(table, target, file.label):
        return with_columns(table, {target: pd.array([file.label] * len(table), "str")})
    if normal and snapshot.version:
        advice = f" If all its rows are healthy, run `regrow train FILE --normal {shlex.quote(normal)}`."
        require_columns(table, [target], file.path, advice)
    return table


def _may_be_labelled(table: pd.DataFrame, target: str, healthy: str) -> bool:
    """A mistyped --target must not turn a file's faults into healthy rows."""
    for name, cells in table.items():
        values = to_text(cells.drop_duplicates()) if cells.nunique() <= _MOST_LABELS else []
        is_like = suggestion(target, [name]) and not holds_numbers(cells)
        if len(values) > 1 and (is_like or healthy_label(list(values), healthy)):
            return True
    return any(name_key(name) == name_key(target) for name in table)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    texts = {name for table in tables for name in table.select_dtypes(exclude="number")}
    alike = [
        table.assign(**{name: to_text(table[name]) for name in texts if name in table}) for table in tables
    ]
    return pd.concat(alike, join="inner", ignore_index=True)
