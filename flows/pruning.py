"""Keeping a served deployment's runs few: neither its backlog nor its past may grow for ever."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound

IDLE_RUNS_KEPT = 100
OTHER_RUNS_KEPT = 1000
_SECONDS = 30


@contextmanager
def pruning(deployments: Sequence[UUID]) -> Iterator[None]:
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.is_set():
            with suppress(httpx.HTTPError):  # the runner reports an outage
                prune(deployments)
            stopped.wait(_SECONDS)

    threading.Thread(target=copy_context().run, args=[repeat], daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def prune(deployments: Sequence[UUID]) -> None:
    """Prefect's own vacuum would also delete the runs of other people's flows."""
    ours: dict[str, Any] = {"deployment_id": {"any_": deployments}}
    ended = {"type": {"any_": list(TERMINAL_STATES)}}
    with get_client(sync_client=True) as client:
        # One look in the inbox does the work of all that are overdue. The runner takes the oldest next.
        overdue = _runs(
            client,
            FlowRunSort.EXPECTED_START_TIME_ASC,
            state={"type": {"any_": ["SCHEDULED"]}},
            expected_start_time={"before_": datetime.now(UTC)},
            **ours,
        )
        _delete(client, [run for run in overdue if run.auto_scheduled][1:])
        for names, kept in (("any_", IDLE_RUNS_KEPT), ("not_any_", OTHER_RUNS_KEPT)):
            state = ended | {"name": {names: ["Skipped"]}}
            _delete(client, _runs(client, FlowRunSort.EXPECTED_START_TIME_DESC, kept, state=state, **ours))


def _runs(client: SyncPrefectClient, sort: FlowRunSort, offset: int = 0, **wanted: Any) -> list[FlowRun]:
    """One page of them. Later rounds get the rest."""
    return client.read_flow_runs(flow_run_filter=FlowRunFilter(**wanted), sort=sort, offset=offset)


def _delete(client: SyncPrefectClient, runs: Sequence[FlowRun]) -> None:
    for run in runs:
        with suppress(ObjectNotFound):
            client.delete_flow_run(run.id)
