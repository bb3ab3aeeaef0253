"""Examine each file before anything is learned from it. A doubt holds the whole file."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from regrow.examination.broken_columns import broken_columns
from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding, Sample
from regrow.examination.screening import drift
from regrow.kinds.registry import kind_of
from regrow.preprocessing.names import under_every_name
from regrow.sampling import thinned, thinned_by_class
from regrow.schemas.dataset import Evidence, Readings
from regrow.schemas.facts import Columns
from regrow.schemas.verdict import Cause, Check, Gate
from regrow.stages.chain import Chain
from regrow.stages.lags import column_behind, input_name
from regrow.store.change import Change
from regrow.store.snapshot import Snapshot
from regrow.tasks.baseline import load_baseline
from regrow.tasks.hold import hold_file
from regrow.tasks.queue import corrections
from regrow.tasks.step import task
from regrow.tasks.stored_rows import readings, with_stand_ins
from regrow.wording import counted, shortened

_STORED_ROWS = 3000  # to compare with
_FREE_CORRECTIONS, _FREE_SHARE = 3, 1 / 20
# Files of fewer rows than this add up, to this many.
_SMALL_FILE = 450
_MOST_DRIFT_NOTES = 10
_FAMILIAR = 0.75  # of the suspects


@task(name="Examining the new rows")
def examine(snapshot: Snapshot, columns: Columns, arrivals: Evidence) -> Change:
    """`arrivals` has the published version's answers. A file with only new labels has none to go by."""
    if snapshot.version is None:
        return Change()
    change, corrected = Change(), Counter(snapshot.version.corrections)
    due = snapshot.rows.iloc[snapshot.on_hold("untried", "retry")]
    baseline = load_baseline(snapshot) if len(arrivals) else None
    for batch, rows in due.groupby("batch"):
        now, answers = snapshot.after(change), arrivals.of(rows.index)
        relabelled = corrections(snapshot, rows.index.to_numpy())
        finding = _too_many_corrections(snapshot, relabelled, corrected)
        if not finding and baseline and len(answers) and len(baseline.evidence):
            finding, found = _compare(now, batch, columns, answers.answers, baseline.evidence)
            change += found
        if finding:
            change += hold_file(now, batch, finding, answers)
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
    snapshot: Snapshot, batch: int, columns: Columns, answers: pd.DataFrame, evidence: Evidence
) -> tuple[Finding | None, Change]:
    """The first that fits decides: a broken column, wrong labels, a missed fault, or else drift."""
    kind, around = kind_of(snapshot.settings), _surroundings(snapshot, answers, evidence)
    earlier = _marked_lately(snapshot, _SMALL_FILE - len(answers))
    disputed, doubted = kind.dispute(around, evidence.answers, earlier, snapshot.settings)
    file, stored, vouched = (
        each._replace(inputs=_own_columns(each.inputs, snapshot, columns))
        for each in (around.file, around.stored, around.vouched)
    )
    broken = broken_columns(file, stored, harmed=bool(disputed))
    if broken and around.unvouched(pd.Series(True, doubted.index)).mean() < 0.5:
        broken = broken_columns(file, vouched, harmed=bool(disputed))
    if broken and disputed and not broken.certain and _explains(disputed, around):
        return disputed._replace(what=f"{disputed.what}, or else {broken.what}"), Change()
    if finding := broken or disputed:
        return finding, Change()
    notices = [
        f"{snapshot.file_name(batch)}: {each}" for each in _drift(snapshot, file.inputs, stored.inputs)
    ]
    marks = [doubted.map({True: "odd", False: "clear"})] if len(answers) < _SMALL_FILE else []
    return None, Change(doubts=marks, notices=notices[:_MOST_DRIFT_NOTES])


def _explains(disputed: Finding, around: Surroundings) -> bool:
    """A broken column seldom leaves rows just where another class's are, and a missed fault matters more."""
    suspects = pd.Series(around.file.answers.index.isin(disputed.suspects.index), around.file.answers.index)
    return (
        disputed.cause == Cause.MISSED_FAULT or around.familiar(suspects).sum() > _FAMILIAR * suspects.sum()
    )


def _surroundings(snapshot: Snapshot, answers: pd.DataFrame, evidence: Evidence) -> Surroundings:
    published, rows, kind = snapshot.published, snapshot.rows, kind_of(snapshot.settings)
    assert published

    def sample(ids: pd.Index, answered: pd.DataFrame) -> Sample:
        inputs = readings(snapshot, ids.to_numpy(), published.columns, published.window)
        inputs = inputs if answered is answers else with_stand_ins(snapshot, inputs, published.columns)
        inputs = inputs.take(np.argsort(rows["time"].to_numpy()[inputs.index], kind="stable"))
        targets = kind.targets(rows, snapshot.classes).iloc[inputs.index]
        return Sample(inputs.copy(), answered.reindex(inputs.index), kind.bands(targets, evidence))

    known, vouched = (
        evidence.answers,
        rows.index[(rows["state"] == "accepted") & (rows["doubt"] == "suspect")],
    )
    some = known.index[thinned_by_class(snapshot.classes.iloc[known.index].to_numpy(), _STORED_ROWS, 10)]
    samples = sample(answers.index, answers), sample(some, known), sample(vouched[-_STORED_ROWS:], known)
    chain = Chain.of(published)
    return Surroundings(*samples, lambda table: chain.transform(Readings(table)))


def _marked_lately(snapshot: Snapshot, most: int) -> pd.DataFrame:
    rows = snapshot.rows
    lately = rows[
        rows["doubt"].isin(["clear", "odd"]) & ((rows["state"] == "accepted") | (rows["hold"] == "untried"))
    ]
    lately = lately.tail(max(most, 0))
    targets = kind_of(snapshot.settings).targets(lately, snapshot.classes.iloc[lately.index])
    return pd.DataFrame({"actual": targets, "doubted": lately["doubt"] == "odd"})


def _drift(snapshot: Snapshot, file: pd.DataFrame, stored: pd.DataFrame) -> Iterator[str]:
    known = stored.groupby(snapshot.classes).indices
    for label, rows in file.iloc[thinned(len(file), _STORED_ROWS)].groupby(snapshot.classes):
        if shifted := [
            f"{name} ({how})" for name, how in drift(rows, stored.iloc[known.get(label, [])]).items()
        ]:
            yield f"drift from the training rows{label and f' of {label!r}'} in {shortened(shifted, 6)}."


def _own_columns(inputs: pd.DataFrame, snapshot: Snapshot, columns: Columns) -> pd.DataFrame:
    """The user's columns that are still in use. In a forecast, each is its latest lag."""
    wanted = [name for name in columns.names if name not in columns.optional]
    if snapshot.published and snapshot.published.window:
        return inputs.filter([input_name(name, 0) for name in wanted]).rename(columns=column_behind)
    return under_every_name(inputs, snapshot.rename).filter(wanted)
