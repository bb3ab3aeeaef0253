"""Judge a candidate by its evidence, against the published version's."""

from typing import NamedTuple

from regrow.schemas.dataset import Evidence
from regrow.schemas.verdict import Cause, Check, Verdict
from regrow.store.snapshot import Snapshot
from regrow.tasks.export import Candidate
from regrow.tasks.step import task


class Trial(NamedTuple):
    candidate: Candidate
    before: Evidence | None  # the published version's
    arrivals: Evidence  # its answers for the rows on trial
    verdict: Verdict


@task(name="Running the gates")
def gate(
    snapshot: Snapshot,
    candidate: Candidate,
    before: Evidence | None,
    arrivals: Evidence,
    forgot: bool = False,
) -> Trial:
    model, kind, after = candidate.model, candidate.model.kind, candidate.model.evidence
    if before is None or snapshot.version is None:
        gates = kind.first_gates(after)
    else:
        gates = kind.gates(before, after, arrivals, model.settings, snapshot.version.overlaps)
    failures = [each for each in gates if each.failed]
    trades = kind.trades(before, after, failures)
    same_settings = snapshot.published and snapshot.published.settings == model.settings.recipe
    causes = {
        Cause.BAD_EXPORT: any(each.failed and each.code == Check.EXPORT for each in candidate.gates),
        Cause.FORGETTING: failures and model.method == "increment",  # unless a full retrain fails too
        Cause.OVER_BUDGET: candidate.load > 1,
        Cause.UNSTEADY: any(each.code == Check.STEADY_RUNNING for each in failures),
        Cause.NO_BETTER_THAN_CHANCE: failures and before is None,
        Cause.OVERLAP: failures and trades and same_settings,
        Cause.WORSE: failures,
    }
    cause = next((cause for cause, holds in causes.items() if holds), None)
    verdict = Verdict(gates=gates + candidate.gates, cause=cause, trades=trades, forgot=forgot and not cause)
    return Trial(candidate, before, arrivals, verdict)
