"""Examine each file before anything is learned from it. A doubt holds the whole file."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from regrow.kinds.registry import kind_of
from regrow.rules.broken_columns import broken_columns
from regrow.rules.familiarity import Space
from regrow.rules.findings import Finding, Sample
from regrow.rules.screening import drift
from regrow.sampling import thinned
from regrow.schemas.dataset import Evidence
from regrow.schemas.facts import Columns
from regrow.schemas.verdict import Cause, Check, Gate
from regrow.stages.chain import Chain
from regrow.stages.lags import column_behind, input_name
from regrow.store.change import Change
from regrow.store.snapshot import Snapshot
from regrow.tasks.assemble import readings
from regrow.tasks.baseline import recall
from regrow.tasks.publish import hold_file
from regrow.tasks.queue import corrections
from regrow.tasks.step import task
from regrow.wording import counted, shortened

_STORED_ROWS = 3000  # to compare with
_FREE_CORRECTIONS, _FREE_SHARE = 3, 1 / 20
# Files of fewer rows than this add up, to this many.
_SMALL_FILE = 450
_MOST_DRIFT_NOTES = 10


@task(name="Examining the new rows")
def examine(snapshot: Snapshot, columns: Columns, arrivals: Evidence) -> Change:
    """`arrivals` has the published version's answers. A file with only new labels has none to go by."""
    if snapshot.version is None:
        return Change()
    change, corrected = Change(), Counter(snapshot.version.corrections)
    due = snapshot.rows.iloc[snapshot.on_hold("untried", "retry")]
    baseline = recall(snapshot) if len(arrivals) else None
    stored = baseline and _sample(snapshot, _thinned_by_class(baseline.evidence, snapshot))
    for batch, rows in due.groupby("batch"):
        now, answers = (
            snapshot.after(change) if change.events or change.doubts else snapshot,
            arrivals.of(rows.index).answers,
        )
        relabelled = corrections(snapshot, rows.index.to_numpy())
        finding = _too_many_corrections(snapshot, relabelled, corrected)
        if not finding and baseline and stored and len(answers) and len(stored.answers):
            finding, found = _compare(
                now, batch, columns, _sample(snapshot, answers), stored, baseline.evidence
            )
            change += found
        if finding:
            change += hold_file(snapshot.after(change), batch, finding, arrivals.of(rows.index))
        else:
            corrected.update(relabelled)
    return change


def _too_many_corrections(snapshot: Snapshot, relabelled: pd.Series, earlier: Counter[str]) -> Finding | None:
    """`relabelled` has, for each correcting row, the class of the row that it would replace."""
    if relabelled.empty:
        return None
    sizes = snapshot.classes.iloc[snapshot.in_state("accepted")].value_counts()
    counts = {label: count + earlier[label] for label, count in relabelled.value_counts().items()}
    over = [
        label for label, count in counts.items() if count > max(_FREE_CORRECTIONS, _FREE_SHARE * sizes[label])
    ]
    if not over:
        return None
    shares = (
        f"{counts[label]:,} of the {counted(sizes[label], 'row')}" + (label and f" of {label!r}")
        for label in over
    )
    what = f"it would correct {shortened(shares)}" + (
        ", with earlier files" if any(earlier[each] for each in over) else ""
    )
    gate = Gate(code=Check.CORRECTIONS, result="fail", rows=len(relabelled), detail=what)
    was = relabelled.map(lambda label: f"stored as {label!r}" if label else "stored with another target")
    return Finding(Cause.MANY_CORRECTIONS, gate, what, was)


def _compare(
    snapshot: Snapshot, batch: int, columns: Columns, file: Sample, stored: Sample, evidence: Evidence
) -> tuple[Finding | None, Change]:
    """The first that fits decides: a broken column, wrong labels, a missed fault, or else drift."""
    assert snapshot.published
    kind, chain, rows = kind_of(snapshot.settings), Chain.of(snapshot.published), snapshot.rows
    accepted = rows[rows["state"] == "accepted"]
    vouched = _sample(snapshot, evidence.of(accepted.index[accepted["doubt"] == "suspect"]).answers)
    features, space = chain.transform(file.inputs), Space.of(chain.transform(stored.inputs), stored.answers)
    answers = file.answers.assign(remoteness=space.remoteness(features))
    if len(vouched.answers):
        bands = kind.strata(file, vouched)
        answers = answers[space.remoteness(features, chain.transform(vouched.inputs), bands) > 1]
    is_small = len(answers) < _SMALL_FILE
    lately = accepted[accepted["doubt"].isin(["clear", "doubted"])].tail(
        (_SMALL_FILE - len(answers)) * is_small
    )
    earlier = pd.DataFrame(
        {"actual": kind.targets(rows, snapshot.classes), "doubted": lately["doubt"] == "doubted"},
        lately.index,
    )
    disputed, doubted = kind.dispute(answers, evidence.answers, earlier, snapshot.settings)

    def broken(known: Sample) -> Finding | None:
        ours, theirs = (_own_columns(each.inputs, snapshot, columns) for each in (file, known))
        our_bands, their_bands = kind.strata(file, known)
        return broken_columns(ours, our_bands, theirs, their_bands, harmed=bool(disputed))

    # Columns like those of rows that a person has vouched for are not broken.
    like_vouched = len(file.answers) - len(answers) >= len(file.answers) / 2
    finding = broken(vouched if like_vouched else stored) or disputed
    ours, theirs = (_own_columns(each.inputs, snapshot, columns) for each in (file, stored))
    notices = [] if finding else list(_drift(snapshot, ours, theirs))[:_MOST_DRIFT_NOTES]
    return finding, Change(
        doubts=[doubted.map({True: "doubted", False: "clear"})] * (is_small and not finding),
        notices=[f"{snapshot.file_name(batch)}: {each}" for each in notices],
    )


def _drift(snapshot: Snapshot, file: pd.DataFrame, stored: pd.DataFrame) -> Iterator[str]:
    known = stored.groupby(snapshot.classes).indices
    for label, rows in file.groupby(snapshot.classes):
        if shifted := [
            f"{name} ({how})" for name, how in drift(rows, stored.iloc[known.get(label, [])]).items()
        ]:
            yield f"drift from the training rows{label and f' of {label!r}'} in {shortened(shifted, 6)}."


def _thinned_by_class(evidence: Evidence, snapshot: Snapshot) -> pd.DataFrame:
    members = evidence.answers.groupby(snapshot.classes).indices.values()
    most = max(_STORED_ROWS // max(len(members), 1), 10)
    return evidence.answers.iloc[
        np.concatenate([np.empty(0, int), *(each[thinned(len(each), most)] for each in members)])
    ]


def _sample(snapshot: Snapshot, answers: pd.DataFrame) -> Sample:
    assert snapshot.published
    inputs = readings(
        snapshot, answers.index.to_numpy(), snapshot.published.columns, snapshot.published.window
    )
    return Sample(inputs.copy(), answers.loc[inputs.index])  # a copy is one block, which is quicker to scan


def _own_columns(inputs: pd.DataFrame, snapshot: Snapshot, columns: Columns) -> pd.DataFrame:
    """The user's columns that are still in use. In a forecast, each is its latest lag."""
    wanted = [name for name in columns.names if name not in columns.optional]
    if snapshot.published and snapshot.published.window:
        return inputs.filter([input_name(name, 0) for name in wanted]).rename(columns=column_behind)
    return inputs.filter(wanted)
