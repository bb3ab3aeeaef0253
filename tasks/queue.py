"""Which held rows go on trial next. The ledger is the queue: each trial takes rows out of it."""

from collections.abc import Sized

import numpy as np
import pandas as pd

from regrow.rules.hashing import target_bits
from regrow.rules.identity import earlier_forms
from regrow.schemas.facts import Columns
from regrow.store.change import Change, Move, to_try
from regrow.store.snapshot import Snapshot
from regrow.tasks.validate import reconsider
from regrow.wording import counted, shortened


def admit(snapshot: Snapshot, retrain: bool) -> Change:
    """A new label waits until it has enough rows."""
    rows, classes, least = snapshot.rows, snapshot.classes, snapshot.settings.min_class_rows
    new = rows["hold"] == "untried"
    # Without a published version there is nothing for rejected rows to sink, so they all go together.
    together = not snapshot.version and (retrain or rows["hold"].isin(["untried", "retry"]).any())
    due = rows["state"] == "held" if together else new | (rows["hold"] == "too_few")
    counts = classes[due | rows["hold"].isin(["rejected", "retry", "approval"])].value_counts()
    known = classes[rows["state"] == "accepted"].unique()
    ready = classes.isin([*counts.index[counts >= least], *known])
    small = [f"{counted(counts[label], 'row')} of {label!r}" for label in classes[new & ~ready].unique()]
    waiting = Move(np.flatnonzero(due & ~ready), "held", "too_few", f"waiting for {least} rows of its label")
    notices = [f"Holding {shortened(small)}: a new label waits until it has {least} rows."] if small else []
    # Too few to be tried by themselves, these wait for the rejected rows of their label.
    due_counts = classes[due].value_counts()
    short = classes.isin(due_counts.index[due_counts < least].difference(known))
    moves = [to_try(np.flatnonzero(due & ready & ~new)), to_try(np.flatnonzero(due & ready & short), "retry")]
    return Change(moves=[waiting, *moves], notices=notices)


def next_rows(snapshot: Snapshot, retrain: bool = False) -> np.ndarray:
    """Fresh rows, or a retrain, go first, so that rows rejected before cannot sink them."""
    if len(fresh := snapshot.on_hold("untried")) or (retrain and snapshot.version):
        return fresh
    rows, classes = snapshot.rows, snapshot.classes
    due = rows["hold"] == "retry"
    # A label that was never learned is tried with all its rows.
    unlearned = set(classes[due].unique()) - set(classes[rows["state"] == "accepted"].unique())
    return np.flatnonzero(
        due | (rows["hold"].isin(["rejected", "too_few", "approval"]) & classes.isin(unlearned))
    )


def is_retrain_due(snapshot: Snapshot, files: Sized) -> bool:
    """`train` with files that bring nothing to try, under the same settings, has nothing to do."""
    as_before = snapshot.published and snapshot.published.settings == snapshot.settings.recipe
    return not (files and as_before) or len(next_rows(snapshot)) > 0


def corrected_by(snapshot: Snapshot, ids: np.ndarray) -> np.ndarray:
    """The accepted rows that these would replace."""
    return earlier_forms(snapshot.rows, ids).query("state == 'accepted'").index.to_numpy()


def corrections(snapshot: Snapshot, ids: np.ndarray) -> pd.Series:
    """Those of these rows that give an accepted row another target, each with that row's class."""
    rows = snapshot.rows
    old = rows.iloc[corrected_by(snapshot, ids)]
    new = (
        rows.iloc[ids]
        .reset_index(names="row")
        .drop_duplicates("key", keep="last")
        .set_index("key")
        .loc[old["key"]]
    )
    differs = target_bits(old, snapshot.survey) != target_bits(new, snapshot.survey)
    return snapshot.classes.iloc[old.index].set_axis(new["row"].to_numpy())[differs]


def if_accepted(snapshot: Snapshot, ids: np.ndarray, columns: Columns) -> Change:
    """What becomes of the rows if a model of them is published. Only then is a stored row corrected."""
    corrected, published = corrected_by(snapshot, ids), snapshot.published
    change = Change(moves=[Move(ids, "accepted"), Move(corrected, "superseded", reason="corrected")])
    if len(corrected):
        change += Change(notices=[f"The new rows correct {counted(len(corrected), 'stored row')}."])
    # The others were checked as they arrived, under these very settings.
    same_rules = not published or (
        published.settings == snapshot.settings.recipe and published.columns == columns
    )
    after = snapshot.after(change)
    unchecked = np.intersect1d(ids, snapshot.on_hold("retry", "rejected", "doubted"), assume_unique=True)
    return change + reconsider(after, unchecked if same_rules else after.in_state("accepted"), columns)


def is_retry(snapshot: Snapshot, ids: np.ndarray) -> bool:
    return bool((snapshot.rows["hold"].iloc[ids] == "retry").any())
