"""Decide which held rows go on trial: fresh ones first, and rejected ones apart."""

import numpy as np

from regrow.errors import InputError
from regrow.store.draft import Draft
from regrow.store.ledger import mark
from regrow.tasks.plan import classes_of
from regrow.wording import counted, shortened


def admit_fresh(draft: Draft) -> np.ndarray:
    """The ids of rows never tried, but for those of a new label that is still too small."""
    rows, least, classes = draft.rows, draft.settings.min_class_rows, classes_of(draft.rows, draft.settings)
    new = rows["queue"] == "new"
    # Without a published version there is nothing for rejected rows to sink.
    untried = rows["queue"].isin(["new", "waiting"]) if draft.catalog.version else rows["state"] == "held"
    counts = rows.loc[untried, "key"].groupby(classes[untried]).nunique()
    ready = classes.isin([*counts.index[counts >= least], *classes[rows["state"] == "accepted"].unique()])
    rows.loc[(rows["queue"] == "rejected") & classes.isin(classes[new].unique()), "queue"] = "retry"
    if small := [f"{counted(counts[label], 'row')} of {label!r}" for label in classes[new & ~ready].unique()]:
        draft.note(f"Holding {shortened(small)}: a new label waits until it has {least} rows.")
    mark(rows, untried & ~ready, "held", f"waiting for {least} rows of its label", "waiting")
    mark(rows, untried & ready, "held", "not tried yet", "new")
    return np.flatnonzero(untried & ready)


def admit_again(draft: Draft) -> np.ndarray:
    """The ids of rejected rows that are due another try. A label never learned is tried with all its rows."""
    rows, classes = draft.rows, classes_of(draft.rows, draft.settings)
    due = rows["queue"] == "retry"
    unlearned = set(classes[due].unique()) - set(classes[rows["state"] == "accepted"].unique())
    return np.flatnonzero(due | ((rows["state"] == "held") & classes.isin(unlearned)))


def hold_unusable(draft: Draft, ids: np.ndarray, error: InputError) -> None:
    names = (
        draft.catalog.batches[number - 1].source.name for number in draft.rows["batch"].iloc[ids].unique()
    )
    draft.outcome.errors.append(
        f"Holding {counted(len(ids), 'row')} of {shortened(names)}. With them: {error}"
    )
    mark(draft.rows, ids, "held", f"unusable: {error}", "rejected")
