"""Printing. Nothing here is read as markup, so users' text stays text."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from regrow.cli.options import BAD_INPUT, REJECTED
from regrow.schemas.verdict import Outcome, Verdict

_COLOURS = {"pass": "green", "fail": "bold red", "unproven": "yellow"}
_FIGURES = {"before", "after", "rows", "recall", "share", "weight"}
_MOST_PASSES_LISTED = 12


def say(text: str = "", style: str = "", error: bool = False) -> None:
    Console(stderr=error).print(Text(text, style), soft_wrap=True)


def show_json(values: Mapping[str, Any]) -> None:
    print(json.dumps(values, indent=2))


def show_table(titles: Sequence[str], rows: Iterable[Sequence[object]], numeric: bool = False) -> None:
    """With `numeric`, every column but the first holds figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, title in enumerate(titles):
        is_figure = title in _FIGURES or (numeric and place > 0)
        table.add_column(Text(title), justify="right" if is_figure else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 240)
    with console.capture() as drawn:
        console.print(table)
    print("", *(line.rstrip() for line in drawn.get().splitlines()), sep="\n")


def show_outcome(outcome: Outcome, idle: str | None = None) -> None:
    for notice in outcome.notices:
        say(f"Note: {notice}")
    for verdict in outcome.verdicts:
        _show_verdict(verdict)
    for change in outcome.changes:
        say(change, "bold")
    for error in outcome.errors:
        say(f"Error: {error}", "red", error=True)
    if outcome.idle:
        say(idle or "Nothing new to learn; the published version stands.")


def exit_with(outcomes: Sequence[Outcome]) -> None:
    if any(each.rejected for each in outcomes):
        raise typer.Exit(REJECTED)
    if any(each.errors for each in outcomes):
        raise typer.Exit(BAD_INPUT)


def _show_verdict(verdict: Verdict) -> None:
    fold = sum(gate.routine for gate in verdict.gates) > _MOST_PASSES_LISTED
    cells = [gate.cells() for gate in verdict.gates if not (fold and gate.routine)]
    if more := len(verdict.gates) - len(cells):
        rest = {"gate": "old class", "class": f"{more} more", "result": "pass", "detail": "see the report"}
        cells.append(dict.fromkeys(cells[0], "") | rest)
    coloured = [{**each, "result": Text(each["result"], _COLOURS[each["result"]])} for each in cells]
    show_table(list(cells[0]), (list(each.values()) for each in coloured))
    say()
    say(
        verdict.summary, "bold green" if verdict.version else "bold yellow" if verdict.waiting else "bold red"
    )
    say(f"Report: {verdict.report}")
    if verdict.advice:
        say(verdict.advice)
    if verdict.command:
        say(f"    {verdict.command}", "bold")
