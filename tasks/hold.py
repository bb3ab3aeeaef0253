"""Hold rows that a gate has rejected or an examination doubts, with a report that says why."""

from typing import Any

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.examination.findings import Finding
from regrow.kinds.registry import kind_of
from regrow.report import words
from regrow.rules.blame import labels_at_fault
from regrow.schemas.catalog import Event
from regrow.schemas.dataset import Evidence
from regrow.schemas.settings import fingerprint
from regrow.schemas.verdict import Cause, Verdict
from regrow.store.change import Change, Move, unusable
from regrow.store.folder import DamagedFile
from regrow.store.snapshot import Snapshot
from regrow.tables.write import csv_bytes
from regrow.tasks.gate import Trial
from regrow.tasks.queue import corrections, is_retry
from regrow.tasks.report import candidate_page, file_page, score_on_arrival
from regrow.tasks.step import task
from regrow.wording import counted, shortened


@task(name="Holding the rows")
def hold(snapshot: Snapshot, ids: np.ndarray, trial: Trial) -> Change:
    """Hold the part of the rows on trial that is most at fault. The rest stay in the queue, to pass alone.

    If nothing is at fault, they all wait for approval.
    """
    held, model, waiting = _at_fault(snapshot, ids, trial), trial.candidate.model, not trial.verdict.cause
    verdict = trial.verdict.model_copy(update={"retry": is_retry(snapshot, held), "waiting": waiting})
    what = words.on_trial(len(held), sorted(snapshot.classes.iloc[held].unique()))
    if waiting:
        verdict = words.waiting(verdict, what, model.kind.score(model.evidence), _place(snapshot, "waiting"))
        move = Move(held, "held", "approval", "passed its gates, and waits for approval")
    else:
        verdict = words.rejected(verdict, what, snapshot.settings, _place(snapshot))
        move = Move(held, "held", "rejected", f"rejected: {words.why(verdict)}")
    page = candidate_page(snapshot, trial, verdict, score_on_arrival(trial))
    seen = {"gated": fingerprint(snapshot.settings.recipe), "in_full": model.method == "full training"}
    change = _recorded(snapshot, move, verdict, {"report.html": page}, **seen)
    return change + Change(notices=model.notices if len(held) == len(ids) else ())


def hold_file(snapshot: Snapshot, batch: int, finding: Finding, arrivals: Evidence) -> Change:
    """Hold every waiting row of a file that its examination doubts, and list the suspects for mending."""
    rows, name = snapshot.rows, snapshot.file_name(batch)
    ids = np.flatnonzero((rows["batch"] == batch) & (rows["state"] == "held"))
    suspects = rows.iloc[finding.suspects.index].sort_values("line")
    targets = kind_of(snapshot.settings).targets(suspects, suspects["label"])
    listing = pd.DataFrame(
        {"file": name, "line": suspects["line"], "target": targets, "doubt": finding.suspects}, suspects.index
    )
    score, source = kind_of(snapshot.settings).score(arrivals), snapshot.catalog.batches[batch - 1]
    verdict = Verdict(gates=[finding.gate], cause=finding.cause, retry=is_retry(snapshot, ids))
    what = f"{counted(len(ids), 'row')} of {name}: {finding.what}"
    verdict = words.doubted(verdict, what, source, listing, score, _place(snapshot))
    files = {
        "report.html": file_page(snapshot, verdict, arrivals, score, listing),
        "suspects.csv": csv_bytes(listing),
    }
    held = _recorded(snapshot, Move(ids, "held", "doubted", finding.what), verdict, files, gated="")
    return held + Change(doubts=[pd.Series("suspect", suspects.index)])


def hold_unusable(snapshot: Snapshot, ids: np.ndarray, error: InputError, retrain: bool) -> Change:
    """In an update, rows that no forest could be made from must not block those that follow them."""
    if retrain or not snapshot.version or isinstance(error, DamagedFile):
        raise error
    names = shortened(map(snapshot.file_name, snapshot.batches_of(ids)))
    said = unusable(f"Holding {counted(len(ids), 'row')} of {names}. With them: {error}")
    return said + Change(moves=[Move(ids, "held", "rejected", f"unusable: {error}")])


def _place(snapshot: Snapshot, kind: str = "rejected") -> words.Place:
    number = 1 + sum(bool(event.rejection) for event in snapshot.catalog.history)
    return words.Place(
        snapshot.folder.path,
        snapshot.shown(snapshot.folder.report_path(kind, number)),
        snapshot.published,
        bool(snapshot.scratch),
    )


def _recorded(
    snapshot: Snapshot, move: Move, verdict: Verdict, files: dict[str, bytes], **seen: Any
) -> Change:
    kind: Any = "waiting" if verdict.waiting else "rejected"
    number, batches = int(_place(snapshot).reports.name), snapshot.batches_of(np.asarray(move.ids))
    event = Event(
        kind=kind,
        text=verdict.summary,
        rejection=number,
        batches=batches,
        settings=dict(snapshot.overrides),
        **seen,
    )
    return Change(
        moves=[move],
        directories={snapshot.folder.report_path(kind, number): files},
        events=[event],
        verdicts=[verdict],
    )


def _at_fault(snapshot: Snapshot, ids: np.ndarray, trial: Trial) -> np.ndarray:
    """A new label that is to blame; else the blamed labels of the file that was answered worst."""
    model, rows = trial.candidate.model, snapshot.rows.iloc[ids].assign(label=snapshot.classes)
    if trial.before is None or trial.verdict.cause not in (Cause.OVERLAP, Cause.WORSE):
        return ids
    blamed = labels_at_fault(trial.verdict.trades, set(rows["label"].unique()), trial.before.labels)
    if new := blamed - set(trial.before.labels):
        suspects = rows[rows["label"].isin(new)]
    else:
        suspects = rows[rows["label"].isin(blamed)] if blamed else rows
        errors = pd.Series(model.kind.errors(model.evidence.answers), model.evidence.answers.index)
        by_file = errors.reindex(suspects.index).fillna(0).groupby(suspects["batch"]).mean()
        suspects = suspects[suspects["batch"].isin(by_file.nlargest(1).index)]
    # A file's corrections stand or fall together.
    whole = rows.loc[corrections(snapshot, ids).index, "batch"]
    return suspects.index.union(
        rows.index[rows["batch"].isin(set(whole) & set(suspects["batch"]))]
    ).to_numpy()
