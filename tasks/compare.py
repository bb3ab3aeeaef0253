"""Compare arriving rows with what the published version was trained on."""

import numpy as np
import pandas as pd

from regrow.preprocessing.cells import thinned
from regrow.preprocessing.fitting import digits_of, precision_of
from regrow.preprocessing.repairs import departures
from regrow.preprocessing.windows import input_name
from regrow.rules.screening import drift
from regrow.schemas.facts import Encoding
from regrow.schemas.manifest import Manifest
from regrow.store.draft import Draft
from regrow.store.ledger import on_side
from regrow.tasks.plan import classes_of, typed_rows
from regrow.tasks.step import step
from regrow.wording import counted, listed, shortened

_REFERENCE_ROWS = 1000
_RECENT_BATCHES = 3
_FEWEST_ROWS_TO_SHOW_PRECISION = 20


@step("Comparing with the training rows")
def compare(draft: Draft, ids: np.ndarray, published: Manifest) -> None:
    """Note drift, unseen values and changes of precision in one batch."""
    ids = ids[(draft.rows["state"].iloc[ids] == "held").to_numpy()]
    if not len(ids):
        return
    name = draft.catalog.batches[draft.rows["batch"][ids[0]] - 1].source.name
    table = typed_rows(draft, ids, published.columns.numbers, published.columns.texts)
    encoding = _as_of_now(published, table)
    draft.note(
        *(
            f"{name}: {text}"
            for text in [*value_notices(table, encoding), *_precision_notices(table, encoding)]
        )
    )
    classes, training = classes_of(draft.rows, draft.settings), on_side(draft.rows, "training")
    trained = pd.Series(training).groupby(classes.iloc[training].to_numpy()).indices
    for label, batch in table.groupby(classes.iloc[ids]):
        if label in trained:
            reference = typed_rows(
                draft,
                _reference(draft, training[trained[label]]),
                published.columns.numbers,
                published.columns.texts,
            )
            if shifted := [f"{column} ({how})" for column, how in drift(batch, reference).items()]:
                whose = f" of {label!r}" if label else ""
                draft.note(f"{name}: drift from the training rows{whose} in {shortened(shifted, 6)}.")


def value_notices(table: pd.DataFrame, encoding: Encoding) -> list[str]:
    unseen = [
        f"{column} ({listed(table.loc[rows, column].unique().tolist(), 3)} in {counted(rows.sum(), 'row')})"
        for column, what, _, rows in departures(table, encoding)
        if what.startswith("unseen")
    ]
    return [f"values not seen in training in {shortened(unseen)}."] if unseen else []


def _as_of_now(published: Manifest, table: pd.DataFrame) -> Encoding:
    """The inputs that are plain columns: in a series, the latest row of the window."""
    names = {input_name(name, 0) if published.window else name: name for name in table}
    latest = {
        kind: [
            each.model_copy(update={"name": names[each.name]})
            for each in getattr(published, kind)
            if each.name in names
        ]
        for kind in ("numeric_inputs", "text_inputs")
    }
    return published.model_copy(update=latest)


def _precision_notices(table: pd.DataFrame, encoding: Encoding) -> list[str]:
    changed = []
    for number in encoding.numeric_inputs:
        values = table[number.name].dropna().to_numpy()[:_REFERENCE_ROWS]
        precision = precision_of(values)
        if digits_of(values) == number.digits:
            continue
        finer = number.precision is not None and (precision is None or precision > number.precision)
        if precision != number.precision and (
            finer or len(np.unique(values)) >= _FEWEST_ROWS_TO_SHOW_PRECISION
        ):
            now, before = ("many" if each is None else each for each in (precision, number.precision))
            changed.append(f"{number.name} ({now} decimals, not {before})")
    return [f"another precision than in training in {shortened(changed)}."] if changed else []


def _reference(draft: Draft, training: np.ndarray) -> np.ndarray:
    """A sample from a class's first batch and its latest few, so that the cost does not grow with history."""
    batches = draft.rows["batch"].to_numpy()[training]
    recent = training[(batches == batches[0]) | (batches >= np.unique(batches)[-_RECENT_BATCHES:][0])]
    return recent[thinned(len(recent), _REFERENCE_ROWS)]
