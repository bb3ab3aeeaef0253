"""An outcome as Prefect shows it: the run's state, its artifacts and its events."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event
from prefect.states import Completed, Failed, State

from regrow.schemas.verdict import Outcome


class Unsuccessful(Exception):
    """Carries the outcome of a flow run that ended in a failed state."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return self.outcome.summary


def final_state(outcome: Outcome) -> State:
    if outcome.rejected or outcome.errors:
        name = "Rejected" if outcome.rejected else "Failed"
        return Failed(name=name, message=outcome.summary, data=Unsuccessful(outcome))
    name = "Skipped" if outcome.idle else "Completed"
    return Completed(name=name, message=outcome.summary, data=outcome)


def announce(outcome: Outcome) -> None:
    """A dry run has its artifacts, but raises no event."""
    name = Path(outcome.model).name
    key = re.sub(r"[^a-z0-9]+", "-", f"regrow-{name.lower()}").strip("-")
    for notice in outcome.notices:
        get_run_logger().info("%s", notice)
    for verdict in outcome.verdicts:
        table = [{title: _literal(cell) for title, cell in gate.cells().items()} for gate in verdict.gates]
        create_table_artifact(table, key=f"{key}-gates", description=_literal(verdict.summary))
    for event, said in () if outcome.dry_run else _events(outcome):
        resource = {"prefect.resource.id": f"regrow.model.{name}", "prefect.resource.name": name}
        emit_event(event=f"regrow.{event}", resource=resource, payload={"model": outcome.model, **said})
    if not outcome.idle:
        advice = [text for each in outcome.verdicts for text in (each.advice, each.command) if text]
        paragraphs = [
            *map(_literal, [outcome.summary, *advice]),
            "\n".join(f"- {_literal(each)}" for each in outcome.notices),
        ]
        create_markdown_artifact("\n\n".join(paragraphs), key=f"{key}-summary")


def _events(outcome: Outcome) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every payload has the same keys, so that one automation can take them all."""
    for each in outcome.verdicts:
        fate = "published" if each.version else "waiting" if each.waiting else "rejected"
        said = each.model_dump(mode="json", include={"version", "cause", "advice", "command", "report"})
        yield f"version.{fate}", {"verdict": each.summary, **said}
    for alert in outcome.alerts:
        said = alert.model_dump(include={"version", "advice", "report"})
        yield alert.name, {"verdict": alert.text, "cause": None, "command": "", **said}


def _literal(text: str) -> str:
    """Prefect shows artifacts, table cells included, as Markdown. A label must not become markup there."""
    return re.sub(r"[&<>\\`*\[\]|~#\n]|(?<!\w)_|_(?!\w)|:(?=//)", lambda found: f"&#{ord(found[0])};", text)
