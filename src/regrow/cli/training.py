"""Commands that run a flow on a model folder."""

from pathlib import Path
from typing import Annotated, Any

import typer

from regrow.cli.options import (
    DEFAULT_MODEL,
    DryRun,
    Files,
    Model,
    Out,
    Query,
    Reading,
    absolute,
    assignments,
    refuse_overwrite,
)


def train(
    files: Files = None,
    model: Model = DEFAULT_MODEL,
    target: Annotated[str | None, typer.Option(metavar="COL", help="The column to predict.")] = None,
    kind: Annotated[str | None, typer.Option(metavar="extra-trees|nonlinear|id3", help="The forest.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Not a feature. Repeatable.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Names each row's machine, run or recording.")
    ] = None,
    time: Annotated[str | None, typer.Option(metavar="COL", help="Has each row's time.")] = None,
    normal: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The healthy label: hold false alarms to a budget.")
    ] = None,
    signal: Annotated[
        str | None, typer.Option(metavar="COL", help="Names each row's recording, relative to FILE.")
    ] = None,
    holdout: Annotated[str | None, typer.Option(metavar="FILE", help="Judge on this file's rows.")] = None,
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting. Repeatable.")
    ] = None,
    query: Query = None,
    dry_run: DryRun = False,
) -> None:
    """Train a first version, or retrain in full.

    With no FILE, the stored rows are used.
    """
    settings = assignments(set_)
    from regrow.flows.train import train

    _run(
        train,
        model,
        files=[*map(absolute, files or [])],
        target=target,
        kind=kind,
        ignore=ignore,
        group=group,
        time=time,
        normal=normal,
        signal=signal,
        holdout=holdout and absolute(holdout),
        settings=settings,
        query=query,
        dry_run=dry_run,
    )


def update(
    files: Files = None,
    model: Model = DEFAULT_MODEL,
    readmit: Annotated[
        list[str] | None,
        typer.Option(metavar="BATCH", help="Try a rolled-back, withdrawn or held batch again."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Rows with a stored id or time replace the stored rows.")
    ] = False,
    query: Query = None,
    dry_run: DryRun = False,
    set_: Reading = None,
) -> None:
    """Take in new labelled rows.

    With no FILE, the model folder's inbox is read, and the source that its settings name.
    """
    from regrow.flows.update import update

    _run(
        update,
        model,
        files=[*map(absolute, files or [])],
        readmit=readmit,
        replace=replace,
        query=query,
        dry_run=dry_run,
        reading=assignments(set_),
    )


def promote(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded in the history.")],
    batch: Annotated[
        str | None, typer.Argument(help="A batch's number or file name. By default, the last rejected.")
    ] = None,
    report: Annotated[
        int | None, typer.Option(metavar="N", help="The number of a report in rejected/ or waiting/.")
    ] = None,
    model: Model = DEFAULT_MODEL,
) -> None:
    """Publish what was rejected, held or left waiting for approval."""
    from regrow.flows.amendments import promote

    _run(promote, model, reason=reason, batch=batch, report=report)


def rollback(
    model: Model = DEFAULT_MODEL,
    to: Annotated[
        int | None, typer.Option(metavar="VERSION", min=1, help="By default, the one before.")
    ] = None,
) -> None:
    """Go back a version, setting aside the rows since."""
    from regrow.flows.rollback import rollback

    _run(rollback, model, to=to)


def withdraw(
    batch: Annotated[
        str | None, typer.Argument(help="Its number or file name, as `regrow status` lists it.")
    ] = None,
    label: Annotated[
        str | None, typer.Option("--label", metavar="LABEL", help="Only the rows of this class.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only the rows from before this time.")
    ] = None,
    model: Model = DEFAULT_MODEL,
) -> None:
    """Take out a bad batch, a class or old rows, and retrain without them."""
    from regrow.flows.amendments import withdraw

    _run(withdraw, model, batch=batch, label=label, before=before)


def discover(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Unlabelled tables.", show_default=False)
    ] = None,
    model: Model = DEFAULT_MODEL,
    out: Out = None,
    set_: Reading = None,
) -> None:
    """Group unknown rows into proposed faults, for labelling.

    With no FILE, the model folder's `unlabelled` is read, and only new groups are reported.
    """
    from regrow.flows.discover import discover

    for file in files or []:
        refuse_overwrite(out, model, file)
    paths = [*map(absolute, files or [])]
    _run(
        discover,
        model,
        "Nothing new was found.",
        files=paths,
        out=out and absolute(out),
        reading=assignments(set_),
    )


def _run(flow: Any, model: Path, idle: str | None = None, **parameters: Any) -> None:
    from regrow.cli.display import exit_with, show_outcome
    from regrow.flows.tracking import run

    outcome = run(flow, model=absolute(model), **parameters)
    show_outcome(outcome, idle)
    exit_with([outcome])
