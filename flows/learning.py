"""What `train`, `update` and the amendments share: from held rows to a verdict, cheapest first."""

import numpy as np

from regrow.errors import InputError
from regrow.schemas.facts import Columns
from regrow.store.draft import Draft
from regrow.store.folder import DamagedFile
from regrow.tasks.admit import admit_again, admit_fresh, hold_unusable
from regrow.tasks.export import export
from regrow.tasks.gate import Trial, gate, labels_at_fault
from regrow.tasks.holdout import hold_out
from regrow.tasks.plan import Candidate
from regrow.tasks.publish import publish, reject
from regrow.tasks.replay import replay
from regrow.tasks.select import select
from regrow.tasks.train import increment, train
from regrow.tasks.verdict import why_it_failed


def learn(draft: Draft, columns: Columns, retrain: bool = False) -> None:
    """Fresh rows go first, so that rows rejected before cannot sink them."""
    fresh = admit_fresh(draft)
    if len(fresh) or retrain or not draft.catalog.version:
        _settle(draft, columns, fresh, retrain)
    if len(again := admit_again(draft)):
        _settle(draft, _columns_now(draft, columns), again, retrain=False, retry=True)


def attempt(draft: Draft, columns: Columns, rows: np.ndarray, retrain: bool) -> Trial:
    """Hold out, replay and increment or else select and train, export, gate."""
    plan = hold_out(draft, columns, rows)
    if not retrain and (previous := replay(plan)):
        trial = _judged(increment(previous))
        if not trial.failures:
            return trial
        draft.note(
            f"The increment failed a gate ({why_it_failed(trial)}), so the forest was retrained in full."
        )
    trial, published = _judged(train(*select(plan, {}))), draft.published()
    comparable = published and published.settings == draft.settings.recipe and not draft.settings.eliminate
    if trial.failures and published and comparable and published.forest != trial.candidate.chosen:
        # Good rows must not be blamed for a close call between parameters that went the other way.
        return _judged(train(*select(plan, published.forest)))
    return trial


def _judged(candidate: Candidate) -> Trial:
    return gate(candidate, export(candidate))


def _settle(
    draft: Draft, columns: Columns, rows: np.ndarray, retrain: bool, retry: bool = False, last: bool = False
) -> None:
    """Publish the rows, or as many of them as will pass: file by file, then without the labels at fault."""
    batches = draft.rows["batch"].to_numpy()[rows]
    trial = _attempt_or_error(draft, columns, rows, retrain)
    if isinstance(trial, Trial) and not trial.failures:
        publish(trial, retry=retry)
    elif draft.catalog.version and len(np.unique(batches)) > 1 and not (retry or last):
        for batch in np.unique(batches):
            _settle(draft, _columns_now(draft, columns), rows[batches == batch], retrain)
    elif isinstance(trial, InputError):
        hold_unusable(draft, rows, trial)
    else:
        plan = trial.candidate.plan
        at_fault = plan.classes.iloc[rows].isin(labels_at_fault(trial)).to_numpy()
        # Part of a set of corrections would be judged on a holdout that it has rewritten.
        divisible = at_fault.any() and not at_fault.all() and not (last or plan.corrects)
        if divisible and draft.catalog.version:
            reject(trial, rows[at_fault], retry)
            _settle(draft, columns, rows[~at_fault], retrain, retry, last=True)
        else:
            reject(trial, rows, retry)


def _attempt_or_error(draft: Draft, columns: Columns, rows: np.ndarray, retrain: bool) -> Trial | InputError:
    """In an update, rows that no forest could be made from must not block those that follow them."""
    try:
        return attempt(draft, columns, rows, retrain)
    except InputError as error:
        if retrain or not draft.catalog.version or isinstance(error, DamagedFile):
            raise
        return error


def _columns_now(draft: Draft, columns: Columns) -> Columns:
    """A version published earlier in this run may have eliminated some."""
    published = draft.published()
    return published.columns if published and published.columns.names == columns.names else columns
