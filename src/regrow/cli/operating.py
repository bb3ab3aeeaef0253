"""Commands for running unattended."""

from pathlib import Path
from typing import Annotated

import typer

from regrow.cli.options import DEFAULT_MODEL, Model, absolute
from regrow.errors import InputError


def ship(
    model: Model = DEFAULT_MODEL,
    to: Annotated[
        str | None,
        typer.Option(metavar="DEST", help="A folder or an fsspec URL. By default, device.ship_to."),
    ] = None,
) -> None:
    """Deliver the published version to devices."""
    from regrow.store.lock import locked
    from regrow.store.settings_file import read_settings
    from regrow.store.shipping import ship_published

    # Under the lock, so that this cannot move the pointer back past a version being published now.
    with locked(model) as folder:
        version, device = folder.version, read_settings(folder.settings_path).device
        destination = absolute(to) if to else device.ship_to
        if not destination:
            raise InputError("No destination is named. Give --to DEST, or set device.ship_to in regrow.toml.")
        typer.echo(f"Shipped version {version} to {ship_published(folder, destination, device.name)}.")


def serve(
    model: Model = DEFAULT_MODEL,
    every: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="How often to look for new rows.")
    ] = 300,
    port: Annotated[int, typer.Option(help="For the Prefect server, if none is configured.")] = 4200,
) -> None:
    """Watch the inbox and the source on a schedule, until stopped."""
    from regrow.flows.serving import serve
    from regrow.store.folder import ModelFolder

    folder = ModelFolder(model)
    folder.require_rows()
    serve(folder.path, every, port)


def fleet(
    models: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Model folders.")],
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler. By default, workers on this machine."),
    ] = None,
) -> None:
    """Update many model folders on Dask."""
    from importlib.util import find_spec

    from regrow.cli.display import exit_with, say

    if not find_spec("prefect_dask"):
        raise InputError(
            "`regrow fleet` needs Dask. Install regrow with its extra, as in pip install '.[dask]'."
        )
    from regrow.flows.fleet import fleet
    from regrow.flows.tracking import run_tracked

    outcome = run_tracked(fleet, models=[*map(absolute, models)], scheduler=scheduler)
    for each in outcome.members:
        say(f"{each.model}: {each.summary}")
    exit_with(outcome.members)
