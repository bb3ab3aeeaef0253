"""How a flow runs: tracked by the configured Prefect server, or as the same function without one."""

import inspect
import logging
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.runtime import deployment, flow_run
from prefect.settings import get_current_settings
from prefect.states import Failed

from regrow.errors import InputError
from regrow.flows.access import connected
from regrow.flows.announcing import Unsuccessful, announce, final_state
from regrow.schemas.verdict import Outcome
from regrow.tasks.step import in_flow_run
from regrow.urls import is_url, masked


class _DiscreetFlow(Flow):
    """The flow gets its parameters whole, and the server gets them without the secrets in their URLs."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return masked(super().serialize_parameters(parameters))


def _is_news(record: logging.LogRecord) -> bool:
    """Bad input and a rejection end as a message, so Prefect's traceback of them tells nobody anything."""
    return not (record.exc_info and isinstance(record.exc_info[1], InputError | Unsuccessful))


for _name in "prefect.task_runs", "prefect.flow_runs", "prefect.engine":
    logging.getLogger(_name).addFilter(_is_news)


def pipeline(function: Callable[..., Outcome]) -> Flow:
    """Make a flow of a function, so that its outcome shows as the run's state, artifacts and events."""

    @wraps(function)
    def tracked(*args: Any, **kwargs: Any) -> Any:
        if not in_flow_run():
            return function(*args, **kwargs)
        try:
            if deployment.id:
                given = inspect.signature(function).bind(*args, **kwargs).arguments
                require_absolute(
                    [*map(given.get, ("model", "holdout", "out", "folder")), *(given.get("files") or [])]
                )
            outcome = function(*args, **kwargs)
        except InputError as error:
            return Failed(message=str(error), data=error)
        announce(outcome)
        if deployment.id and not (outcome.idle or outcome.rejected or outcome.errors):
            print(outcome.summary, flush=True)  # Prefect logs only the runs that fail
        return final_state(outcome)

    def run_name() -> str:
        return f"{function.__name__} {Path(flow_run.parameters['model']).name}"

    tracked.__annotations__ = {
        name: kind for name, kind in function.__annotations__.items() if name != "return"
    }
    return _DiscreetFlow(tracked, name=function.__name__, flow_run_name=run_name, persist_result=False)


def run(chosen: Flow, **parameters: Any) -> Outcome:
    """Without a configured server, the plain function runs: a temporary server would cost several seconds."""
    if not get_current_settings().api.url:
        return chosen.fn(**parameters)
    return run_tracked(chosen, **parameters)


def run_tracked(chosen: Flow, **parameters: Any) -> Outcome:
    try:
        with connected():
            return chosen(**parameters)
    except Unsuccessful as ending:
        return ending.outcome


def require_absolute(paths: Sequence[str | None]) -> None:
    """A deployed run's working directory is never the caller's, and may be deleted when the run ends."""
    for path in filter(None, paths):
        if not (is_url(path) or Path(path).expanduser().is_absolute()):
            raise InputError(f"The path {path!r} is relative. Give a deployment absolute paths.")
