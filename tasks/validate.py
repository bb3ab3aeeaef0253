"""Check rows against the pandera schemas. A missing, infinite or mistyped cell quarantines its row."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.delivery.watch import add_note
from regrow.digits import precision_of
from regrow.errors import InputError
from regrow.kinds.registry import kind_of
from regrow.preprocessing.cells import LARGEST, mistyped, require_times, status_words, typed
from regrow.preprocessing.names import aliases
from regrow.preprocessing.survey import holds_numbers
from regrow.schemas import rows as schemas
from regrow.schemas.facts import Columns
from regrow.schemas.settings import FLAW, fingerprint
from regrow.stages.lags import input_name
from regrow.store.change import Change, Move, to_try
from regrow.store.snapshot import Snapshot
from regrow.tables.cells import to_times
from regrow.tasks.read import File
from regrow.tasks.step import task
from regrow.wording import counted, listed, shortened

_WAYS_ROUND_BAD_CELLS = (
    'Correct them, leave the column out with `ignore`, or set missing = "fill" for gaps. '
    "Words that stand for a gap go in `missing_markers`."
)


class Validated(NamedTuple):
    file: File
    table: pd.DataFrame  # as it was read
    times: np.ndarray
    reasons: np.ndarray  # for quarantine; "" for a valid row
    notices: list[str]


@task(name="Validating")
def validate(snapshot: Snapshot, file: File, table: pd.DataFrame, columns: Columns) -> Validated:
    settings, name, times = snapshot.settings, file.path.name, _times(snapshot, file, table)
    known = set(snapshot.classes[snapshot.rows["state"] != "withdrawn"].unique())
    kind_of(settings).check_targets(table[settings.target], known, settings, name)
    reasons = _reasons(table, times, columns, snapshot)
    notices = list(_unfamiliar(snapshot, table[reasons == ""], columns))
    if words := status_words(table[reasons != ""], columns.numbers, settings.missing_markers):
        notices.append(
            f"columns of numbers hold {listed(words, 5)}. If these mean no reading, add them to the setting "
            '`missing_markers`, and set missing = "fill" to use their rows.'
        )
    if strangers := new_columns(snapshot, table):
        notices.append(f"the column {listed(strangers)} is new. To use it, name it in the setting `keep`.")
    return Validated(file, table, times, reasons, [f"{name}: {each}" for each in notices])


def new_columns(snapshot: Snapshot, table: pd.DataFrame) -> list[str]:
    known = set(aliases([*snapshot.survey.types, *snapshot.settings.role_columns], snapshot.rename))
    return [name for name in table if name not in known]


def reconsider(snapshot: Snapshot, ids: np.ndarray, columns: Columns) -> Change:
    """Quarantine those of these stored rows that are invalid now, and release those that no longer are."""
    if not len(ids):
        return Change()
    rows = snapshot.rows
    reasons = np.concatenate(
        [_reasons(raw, rows["time"].to_numpy()[raw.index], columns, snapshot) for raw in snapshot.raw(ids)]
    )
    invalid, was_invalid = reasons != "", (rows["state"].iloc[ids] == "quarantined").to_numpy()
    moves = [to_try(ids[was_invalid & ~invalid]), Move(ids[invalid], "quarantined", reason=reasons[invalid])]
    change = Change(moves=moves)
    return change + quarantine_notes(snapshot.after(change), ids[invalid & ~was_invalid], len(ids))


def requeue(snapshot: Snapshot, columns: Columns) -> Change:
    """Under changed settings or columns, unused rows get another look, and rejected ones another try."""
    settings_hash, published, rows = fingerprint(snapshot.settings), snapshot.published, snapshot.rows
    changed = snapshot.catalog.settings_hash != settings_hash
    changed |= bool(published and published.columns.later != columns.later)
    if not changed and (not published or published.columns == columns):
        return Change()
    # What is left of a doubted file that has been mended was left out on purpose.
    mended = rows["batch"].isin(rows.loc[rows["reason"] == "replaced", "batch"])
    again = to_try(
        np.flatnonzero(rows["hold"].isin(["rejected", "approval"]) | ((rows["hold"] == "doubted") & ~mended)),
        "retry",
    )
    change = Change(moves=[again], catalog={"settings_hash": settings_hash}) if changed else Change()
    return change + reconsider(snapshot, snapshot.in_state("held", "quarantined"), columns)


def quarantine_notes(snapshot: Snapshot, ids: np.ndarray, out_of: int) -> Change:
    """Notes on rows that have just gone to quarantine, or a refusal if most of a class has."""
    rows, notices = snapshot.rows.iloc[ids], []
    if len(rows):
        _refuse_to_lose_a_class(snapshot, rows, out_of)
    for batch, found in rows.groupby("batch"):
        causes = shortened(
            f"{column} {what} ({count:,})" for (column, what), count in _causes(found).most_common()
        )
        notices.append(
            f"{snapshot.file_name(batch)}: quarantined {counted(len(found), 'row')}, "
            f"the first at line {found['line'].min()}: {causes}."
        )
    return Change(notices=notices)


def _reasons(raw: pd.DataFrame, times: np.ndarray, columns: Columns, snapshot: Snapshot) -> np.ndarray:
    """A gap is NaN and a typo is infinite, so that filling gaps does not excuse typos."""
    settings, made = snapshot.settings, _made(snapshot)
    raw, as_text = raw.reset_index(drop=True), kind_of(settings).text_columns(settings)
    numbers = [*columns.numbers, *({settings.target} - set(as_text))]
    texts = [*columns.texts, *filter(None, [settings.group]), *as_text]
    numbers, texts = (
        [name for name in each if name in raw or name not in columns.later] for each in (numbers, texts)
    )
    numbers = [name for name in numbers if name not in made]
    cells = typed(raw, numbers, texts, settings.missing_markers)
    typos = {
        name: mistyped(raw[name], settings.missing_markers)
        for name in [*numbers, settings.time]
        if name in raw
    }
    for name in [name for name in numbers if name in typos and typos[name].any()]:
        cells[name] = cells[name].mask(typos[name], np.inf)
    for name in texts:
        cells[name] = cells[name].mask(cells[name] == "")
    if settings.time:
        cells[settings.time] = times
    flaws = raw[FLAW].to_numpy(object) if settings.signal.column else np.full(len(raw), "")
    failures = schemas.failing_cells(schemas.row_schema(cells, columns, settings, LARGEST), cells)
    reasons = np.full(len(raw), "", object)
    for name, rows in failures.groupby("column", sort=False)["row"]:
        bad = np.unique(rows.to_numpy(np.int64))
        what = np.where(cells[name].iloc[bad].isna(), "missing", "infinite").astype(object)
        if name in typos:
            what[typos[name][bad]] = "not a time" if name == settings.time else "not a number"
        add_note(reasons, bad, f"{name}: " + what)
    reasons[flaws != ""] = f"{settings.signal.column}: " + flaws[flaws != ""].astype(object)
    return reasons


def _made(snapshot: Snapshot) -> set[str]:
    """A window's features need no checks of their own: they are sound unless its recording has a flaw."""
    return set(snapshot.survey.signal.features if snapshot.survey.signal else [])


def _unfamiliar(snapshot: Snapshot, raw: pd.DataFrame, columns: Columns) -> Iterator[str]:
    """Notes on cells that are valid, but unlike the published version's training rows."""
    if not (published := snapshot.published) or raw.empty:
        return
    # In a forecast, a column is described by its latest lag.
    column_of = {
        input_name(name, 0) if published.window else name: name
        for name in set(columns.names) - _made(snapshot)
        if name in raw
    }
    numbers, texts = (
        [each.model_copy(update={"name": column_of[each.name]}) for each in inputs if each.name in column_of]
        for inputs in (published.numeric_inputs, published.text_inputs)
    )
    cells = typed(
        raw, [each.name for each in numbers], [each.name for each in texts], snapshot.settings.missing_markers
    )
    cells = cells.reset_index(drop=True).replace({each.name: "" for each in texts}, np.nan)
    failures = schemas.failing_cells(schemas.familiar_schema(numbers, texts), cells)  # type: ignore[arg-type]
    precisions = {each.name: each.precision for each in published.numeric_inputs}

    def examples(name: str, values: pd.Series) -> str:
        return f"{listed(values.unique().tolist(), 3)} in {counted(len(values), 'row')}"

    def decimals(name: str, values: pd.Series) -> str:
        before = precisions[input_name(name, 0) if published.window else name]
        found = precision_of(cells[name].dropna().to_numpy())
        return "{} decimals, not {}".format(*("many" if each is None else each for each in (found, before)))

    for check, what, detail in (
        (schemas.KNOWN_VALUE, "values not seen in training", examples),
        (schemas.IN_RANGE, "readings far outside the training range", examples),
        (schemas.AS_PRECISE, "another precision than in training", decimals),
    ):
        found = failures[failures["check"] == check].groupby("column", sort=False)["value"]
        if len(found):
            yield f"{what} in {shortened(f'{name} ({detail(name, values)})' for name, values in found)}."


def _times(snapshot: Snapshot, file: File, table: pd.DataFrame) -> np.ndarray:
    if not (name := snapshot.settings.time):
        return np.full(len(table), np.nan)
    times = to_times(table[name], file.options, snapshot.survey.day_first)
    numbered = snapshot.survey.numbered_time
    require_times(table[name], times, file.path)
    if (dated := np.isfinite(times)).any() and holds_numbers(table[name][dated]) != numbered:
        now, before = ("dates", "numbers") if numbered else ("numbers", "dates")
        raise InputError(
            f"The column {name!r} in {file.path} holds {now}, unlike the stored rows. Save it as {before}."
        )
    return times


def _causes(rows: pd.DataFrame) -> Counter[tuple[str, ...]]:
    """How many of these quarantined rows have each fault in each column."""
    found: Counter[tuple[str, ...]] = Counter()
    for reason, count in rows["reason"].value_counts().items():
        found.update({cause.rpartition(": ")[::2]: count for cause in reason.split("; ")})
    return found


def _refuse_to_lose_a_class(snapshot: Snapshot, lost: pd.DataFrame, out_of: int) -> None:
    settings, classes = snapshot.settings, snapshot.classes
    labelled = lost[(lost["label"] != "") | np.isfinite(lost["value"])]
    if len(lost) == out_of and labelled.empty and not snapshot.version:
        raise InputError(
            f"The target {settings.target!r} is empty in every row. Fill it in, or check --target."
        )
    whose, left = {}, classes.iloc[snapshot.in_state("accepted", "held")].value_counts()
    if len(lost) == out_of >= settings.min_class_rows:
        whose[f"All {out_of:,} rows"] = lost
    for label, rows in labelled.groupby(classes):
        total = len(rows) + left.get(label, 0)
        if len(rows) > total / 2 and (total >= settings.min_class_rows or left.empty):
            whose[
                f"{len(rows):,} of the {counted(total, 'row')}" + (label and f" of the class {label!r}")
            ] = rows
    for what, rows in whose.items():
        names, faults = (
            list(dict.fromkeys(part)) for part in zip(*dict(_causes(rows).most_common()), strict=True)
        )
        raise InputError(
            f"{what} have cells that are {' or '.join(faults)} in {listed(names)}. "
            + ("Correct them." if set(names) <= set(settings.role_columns) else _WAYS_ROUND_BAD_CELLS)
        )
