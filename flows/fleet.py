"""The `fleet` flow: many model folders updated side by side on Dask."""

from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment
from prefect_dask import DaskTaskRunner

from regrow.errors import InputError
from regrow.flows.announcing import announce, final_state
from regrow.flows.tracking import require_absolute
from regrow.flows.update import update
from regrow.schemas.verdict import Outcome


@task(task_run_name="update {model}", cache_policy=NO_CACHE, persist_result=False)
def update_member(model: str) -> Outcome:
    """Dask runs this again if its worker dies, which is safe: an update commits whole or not at all."""
    try:
        return update.fn(model)
    except InputError as error:
        return Outcome(model=model, errors=[str(error)])


@flow(name="fleet-updates", persist_result=False)
def update_all(models: list[str]) -> list[Outcome]:
    outcomes = []
    for model, future in zip(models, update_member.map(models), strict=True):
        try:
            outcomes.append(future.result())
        except Exception as error:  # whatever befalls one folder, the others' results stand
            outcomes.append(Outcome(model=model, errors=[f"The update failed: {error!r}"]))
    return outcomes


@flow(name="fleet", persist_result=False)
def fleet(models: list[str], scheduler: str | None = None) -> Any:
    """Update each model folder from its inbox.

    Args:
        models: Model folders, at paths that every worker can reach.
        scheduler: A Dask scheduler's address. With none, workers are started on this machine.
    """
    if deployment.id:
        require_absolute(models)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    runner: Any = DaskTaskRunner(address=scheduler) if scheduler else DaskTaskRunner(cluster_kwargs=local)
    members = update_all.with_options(task_runner=runner)(
        [str(Path(each).expanduser().resolve()) for each in models]
    )
    for member in members:
        announce(member)
    return final_state(
        Outcome(
            model="fleet",
            members=members,
            changes=[f"{each.model}: {each.summary}" for each in members if not (each.idle or each.errors)],
            errors=[f"{each.model}: {each.summary}" for each in members if each.errors],
        )
    )
