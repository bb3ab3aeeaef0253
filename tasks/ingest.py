"""Read labelled files, and take in the rows that have not been received before."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.cells import require_columns
from regrow.preprocessing.labels import renamed, respelt
from regrow.preprocessing.survey import holds_numbers, quantity_with_unit, survey_table
from regrow.rules.hashing import code_bits, describe_readings
from regrow.rules.targets import check_classes, check_quantity
from regrow.schemas.facts import Columns
from regrow.store.draft import ROW_ID, Draft
from regrow.tables.cells import to_numbers, to_text, to_times
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_table
from regrow.tasks.recognise import recognise
from regrow.tasks.step import step
from regrow.wording import shortened


@step("Reading the first rows")
def read_first(draft: Draft, paths: Sequence[Path]) -> list[np.ndarray]:
    """Survey the files together, then take them in. Gives the new row ids of each."""
    settings = draft.settings
    named = [*settings.role_columns, *settings.ignore, *settings.keep, *settings.text]
    tables = [_read(draft, paths[0], settings.files, named, settings.role_columns, settings.text)]
    needed = [name for name in tables[0] if name not in settings.ignore]
    tables += [
        _read(draft, path, settings.files, list(tables[0]), needed, settings.text) for path in paths[1:]
    ]
    draft.catalog.survey = survey_table(_stacked(tables), settings)
    _refuse_numbers_with_units(draft, paths[0], tables[0])
    return [_take_in(draft, path, table, settings.files) for path, table in zip(paths, tables, strict=True)]


@step("Reading")
def read_more(draft: Draft, path: Path, columns: Columns, options: ReadOptions) -> np.ndarray:
    """Take in one more file. Gives its new row ids."""
    roles, types = draft.settings.role_columns, draft.survey.types
    needed = [*roles, *(name for name in columns.names if name not in columns.optional)]
    texts = [*columns.texts, *(name for name in types if types[name] == "text")]
    return _take_in(draft, path, _read(draft, path, options, [*roles, *types], needed, texts), options)


def _read(
    draft: Draft, path: Path, options: ReadOptions, expected: list[str], needed: list[str], texts: list[str]
) -> pd.DataFrame:
    settings = draft.settings
    as_typed = {*texts, settings.group, settings.id, None if settings.is_regression else settings.target}
    table = read_table(path, options, as_typed.__contains__, expected).drop(columns=ROW_ID, errors="ignore")
    require_columns(table, needed, path)
    if table.empty:
        raise InputError(f"{path} has a header but no rows. Add rows, or check that it was saved whole.")
    return table


def _refuse_numbers_with_units(draft: Draft, path: Path, table: pd.DataFrame) -> None:
    """Read as categories, "3.2 bar" and "3.3 bar" would have nothing to do with each other."""
    settled = [*draft.settings.ignore, *draft.settings.text]
    for name, kind in draft.survey.types.items():
        if kind == "text" and name not in settled and (example := quantity_with_unit(to_text(table[name]))):
            raise InputError(
                f"The column {name!r} in {path} holds numbers with a unit, such as {example!r}. Remove the "
                "unit, leave the column out with --ignore, or use --set text=COLUMN if these are categories."
            )


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return tables[0]
    texts = {name for table in tables for name in table.select_dtypes(exclude="number")}
    alike = [
        table.assign(**{name: to_text(table[name]) for name in texts if name in table}) for table in tables
    ]
    return pd.concat(alike, join="inner", ignore_index=True)


def _take_in(draft: Draft, path: Path, table: pd.DataFrame, options: ReadOptions) -> np.ndarray:
    entries = _describe(draft, path, table, options)
    new, source = recognise(draft, path, table, entries)
    if not new.any():
        return np.empty(0, np.int64)
    return draft.add_batch(table if new.all() else table[new], entries[new], source)


def _describe(draft: Draft, path: Path, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The ledger's entry for each row."""
    settings, target = draft.settings, table[draft.settings.target].reset_index(drop=True)
    entries = describe_readings(table, draft.survey).assign(
        line=table.index, time=_times(draft, path, table, options)
    )
    entries["group"] = code_bits(table[settings.group]) if settings.group else np.uint64(0)
    if settings.is_regression:
        check_quantity(target, settings, path.name)
        return entries.assign(label="", value=to_numbers(target))
    known = draft.rows.loc[draft.rows["state"] != "withdrawn", "label"].drop_duplicates()
    labels = respelt(target, known)
    if len(others := target[labels != target].drop_duplicates()):
        read_as = (f"{other!r} as {labels[place]!r}" for place, other in others.items())
        draft.note(f"{path.name}: read the label {shortened(read_as)}.")
    check_classes(renamed(labels, settings.labels), set(renamed(known, settings.labels)), settings, path.name)
    return entries.assign(label=labels, value=np.nan)


def _times(draft: Draft, path: Path, table: pd.DataFrame, options: ReadOptions) -> np.ndarray | float:
    if not (name := draft.settings.time):
        return np.nan
    times = to_times(table[name], options.day_first)
    dated = np.isfinite(times)
    if dated.any() and holds_numbers(table[name][dated]) != draft.survey.numbered_time:
        now, before = ("dates", "numbers") if draft.survey.numbered_time else ("numbers", "dates")
        raise InputError(
            f"The column {name!r} in {path} holds {now}, unlike the stored rows. Save it as {before}."
        )
    return times
