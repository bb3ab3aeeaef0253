"""Send rows with missing, infinite or mistyped cells to quarantine, each with its reason."""

from collections import Counter

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.cells import LARGEST, mistyped, typed
from regrow.rules.identity import replaced_by
from regrow.schemas.facts import Columns
from regrow.schemas.rows import failing_cells, row_schema
from regrow.schemas.settings import Settings, fingerprint
from regrow.store.draft import Draft
from regrow.store.ledger import mark
from regrow.tasks.plan import classes_of
from regrow.tasks.step import step
from regrow.wording import counted, listed, shortened


@step("Validating")
def validate(draft: Draft, ids: np.ndarray, columns: Columns) -> None:
    rows, problems = draft.rows, _problems(draft, ids, columns)
    _refuse_to_lose_a_class(draft, ids, problems)
    reasons = (
        ("; " + problems["column"] + ": " + problems["what"]).astype(object).groupby(problems["row"]).sum()
    )
    was_invalid = (rows["state"] == "quarantined").to_numpy()
    valid = ids[~np.isin(ids, reasons.index)]
    mark(rows, valid[was_invalid[valid]], "held", "not tried yet", "new")
    mark(rows, reasons.index, "quarantined")
    rows.loc[reasons.index, "reason"] = reasons.astype("str").str[2:]
    stale = replaced_by(rows, valid)
    mark(
        rows,
        stale[rows["state"].iloc[stale].isin(["held", "quarantined", "rolled_back"])],
        "superseded",
        "replaced",
    )
    _report(draft, problems[~was_invalid[problems["row"]]])


def validate_untried(draft: Draft, columns: Columns) -> None:
    if len(ids := np.flatnonzero(draft.rows["queue"] == "new")):
        validate(draft, ids, columns)


def review_stored_rows(draft: Draft, columns: Columns) -> None:
    """Under changed settings, every row gets another look, and rejected ones another try."""
    published, settings_hash = draft.published(), fingerprint(draft.settings)
    changed = draft.catalog.settings_hash != settings_hash
    if changed or (published and published.columns != columns):
        validate(
            draft, np.flatnonzero(draft.rows["state"].isin(["accepted", "held", "quarantined"])), columns
        )
    if changed:
        draft.rows.loc[draft.rows["queue"] == "rejected", "queue"] = "retry"
        draft.catalog.settings_hash = settings_hash


def _problems(draft: Draft, ids: np.ndarray, columns: Columns) -> pd.DataFrame:
    """One line for each bad cell."""
    schema = row_schema(columns, draft.settings, LARGEST)
    found = [pd.DataFrame({"row": ids[:0], "column": "", "what": ""})]
    for raw in draft.raw(ids):
        cells = _checked_cells(raw, draft.rows["time"], columns, draft.settings)
        for name, bad in failing_cells(schema, cells).items():
            what = np.where(cells.loc[bad, name].isna(), "missing", "infinite").astype(object)
            if name in raw and cells[name].dtype == float:
                what[mistyped(raw.loc[bad, name])] = (
                    "not a time" if name == draft.settings.time else "not a number"
                )
            found.append(pd.DataFrame({"row": bad, "column": name, "what": what}))
    return pd.concat(found, ignore_index=True).astype({"column": "str", "what": "str"})


def _checked_cells(raw: pd.DataFrame, times: pd.Series, columns: Columns, settings: Settings) -> pd.DataFrame:
    """Typed cells. A gap is NaN and a typo is infinite, so that filling gaps does not excuse typos."""
    numbers, texts = list(columns.numbers), [*columns.texts, *filter(None, [settings.group])]
    (numbers if settings.is_regression else texts).append(settings.target)
    cells = typed(raw, numbers, texts, settings.missing_markers)
    for name in numbers:
        if name in raw and (typos := mistyped(raw[name])).any():
            cells[name] = cells[name].mask(typos, np.inf)
    for name in texts:
        cells[name] = cells[name].mask(cells[name] == "")
    if settings.time:
        cells[settings.time] = times
    return cells


def _refuse_to_lose_a_class(draft: Draft, ids: np.ndarray, problems: pd.DataFrame) -> None:
    if problems.empty:
        return
    settings, classes = draft.settings, classes_of(draft.rows, draft.settings)
    unlabelled = problems.loc[problems["column"] == settings.target, "row"]
    if len(unlabelled) == len(ids) and not draft.catalog.version:
        raise InputError(
            f"The target {settings.target!r} is empty in every row. Fill it in, or check --target."
        )
    if problems["row"].nunique() == len(ids) >= settings.min_class_rows:
        raise _too_many_invalid(f"All {len(ids):,} rows", problems)
    counted_rows = draft.rows["state"].isin(["accepted", "held"]) & ~draft.rows.index.isin(unlabelled)
    problems = problems[counted_rows.to_numpy()[problems["row"]]]
    totals, lost = classes[counted_rows].value_counts(), classes[problems["row"].unique()].value_counts()
    for label, count in lost.items():
        if count > totals[label] / 2 and (
            totals[label] >= settings.min_class_rows or count == counted_rows.sum()
        ):
            cells = problems[(classes[problems["row"]] == label).to_numpy()]
            whose = f" of the class {label!r}" if label else ""
            raise _too_many_invalid(f"{count:,} of the {counted(totals[label], 'row')}{whose}", cells)


def _too_many_invalid(rows: str, cells: pd.DataFrame) -> InputError:
    return InputError(
        f"{rows} have cells that are {' or '.join(cells['what'].unique())} in "
        f"{listed(cells['column'].value_counts().index)}. "
        'Correct them, leave the column out with `ignore`, or set missing = "fill" for gaps.'
    )


def _report(draft: Draft, problems: pd.DataFrame) -> None:
    for number, found in problems.groupby(draft.rows["batch"].to_numpy()[problems["row"]]):
        counts = Counter(found["column"] + " " + found["what"]).most_common()
        causes = shortened(f"{cause} ({count:,})" for cause, count in counts)
        name = draft.catalog.batches[number - 1].source.name
        draft.note(
            f"{name}: quarantined {counted(found['row'].nunique(), 'row')}, "
            f"the first at line {draft.rows['line'][found['row'].min()]}: {causes}."
        )
