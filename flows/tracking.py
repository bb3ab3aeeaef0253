"""How a flow runs: tracked by the configured Prefect server, or as the same function without one."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from prefect import Flow, flow, get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event
from prefect.runtime import deployment, flow_run
from prefect.settings import get_current_settings
from prefect.states import Completed, Failed, State

from regrow.errors import InputError
from regrow.schemas.verdict import Outcome
from regrow.tasks.step import in_flow_run


class Unsuccessful(Exception):
    """Carries the outcome of a flow run that ended in a failed state."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return self.outcome.summary


def pipeline(function: Callable[..., Outcome]) -> Flow:
    """Make a flow of a function, so that its outcome shows as the run's state, artifacts and events."""

    @wraps(function)
    def tracked(*args: Any, **kwargs: Any) -> Any:
        if not in_flow_run():
            return function(*args, **kwargs)
        try:
            if deployment.id:
                given = inspect.signature(function).bind(*args, **kwargs).arguments
                require_absolute([given["model"], given.get("holdout"), *(given.get("files") or [])])
            outcome = function(*args, **kwargs)
        except InputError as error:
            return Failed(message=str(error), data=error)
        announce(outcome)
        return final_state(outcome)

    def run_name() -> str:
        return f"{function.__name__} {Path(flow_run.parameters['model']).name}"

    tracked.__annotations__ = {
        name: kind for name, kind in function.__annotations__.items() if name != "return"
    }
    return flow(name=function.__name__, flow_run_name=run_name, persist_result=False)(tracked)


def run(chosen: Flow, **parameters: Any) -> Outcome:
    """Without a configured server, the plain function runs: a temporary server would cost several seconds."""
    if not get_current_settings().api.url:
        return chosen.fn(**parameters)
    return run_tracked(chosen, **parameters)


def run_tracked(chosen: Flow, **parameters: Any) -> Outcome:
    try:
        return chosen(**parameters)
    except Unsuccessful as ending:
        return ending.outcome


def require_absolute(paths: Sequence[str | None]) -> None:
    """A deployed run's working directory is never the caller's, and may be deleted when the run ends."""
    for path in filter(None, paths):
        if not Path(path).expanduser().is_absolute():
            raise InputError(f"The path {path!r} is relative. Give a deployment absolute paths.")


def final_state(outcome: Outcome) -> State:
    if outcome.rejected or outcome.errors:
        name = "Rejected" if outcome.rejected else "Failed"
        return Failed(name=name, message=outcome.summary, data=Unsuccessful(outcome))
    name = "Skipped" if outcome.idle else "Completed"
    return Completed(name=name, message=outcome.summary, data=outcome)


def announce(outcome: Outcome) -> None:
    name = Path(outcome.model).name
    key = re.sub(r"[^a-z0-9]+", "-", f"regrow-{name.lower()}").strip("-")
    for notice in outcome.notices:
        get_run_logger().info("%s", notice)
    for verdict in outcome.verdicts:
        table = [{title: _literal(cell) for title, cell in gate.cells().items()} for gate in verdict.gates]
        create_table_artifact(table, key=f"{key}-gates", description=_literal(verdict.summary))
        said = verdict.model_dump(mode="json", include={"version", "cause", "advice", "command", "report"})
        emit_event(
            event="regrow.version.published" if verdict.version else "regrow.version.rejected",
            resource={"prefect.resource.id": f"regrow.model.{name}", "prefect.resource.name": name},
            payload={"model": outcome.model, "verdict": verdict.summary, **said},
        )
    if not outcome.idle:
        advice = [text for each in outcome.verdicts for text in (each.advice, each.command) if text]
        paragraphs = [
            *map(_literal, [outcome.summary, *advice]),
            "\n".join(f"- {_literal(each)}" for each in outcome.notices),
        ]
        create_markdown_artifact("\n\n".join(paragraphs), key=f"{key}-summary")


def _literal(text: str) -> str:
    """Prefect shows artifacts, table cells included, as Markdown. A label must not become markup there."""
    return re.sub(r"[&<>\\`*\[\]|~#\n]|(?<!\w)_|_(?!\w)|:(?=//)", lambda found: f"&#{ord(found[0])};", text)
