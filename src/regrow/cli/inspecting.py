"""Commands that only read a model folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regrow.cli.options import (
    DEFAULT_MODEL,
    Json,
    Model,
    Out,
    Query,
    Reading,
    Version,
    one_file,
    predictor_for,
    refuse_overwrite,
)
from regrow.errors import InputError
from regrow.urls import is_url
from regrow.wording import shortened

if TYPE_CHECKING:
    from regrow.prediction import Predictor


def predict(
    file: Annotated[str, typer.Argument(help="A table of readings, or a URL.")],
    model: Model = DEFAULT_MODEL,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet. By default, CSV on stdout."),
    ] = None,
    version: Version = None,
    query: Query = None,
    set_: Reading = None,
) -> None:
    """Give each row the published model's answer."""
    from regrow.tables.write import SEPARATORS, write_chunks

    refuse_overwrite(out, model, None if is_url(file) else Path(file))
    predictor = predictor_for(model, set_, version)
    predictor.keeps_digits = not out or out.suffix.lower() in SEPARATORS
    write_chunks(predictor.predict(one_file(file, query)), out)
    _report_repairs(predictor)
    if out:
        typer.echo(f"Wrote {out}.", err=True)


def evaluate(
    file: Annotated[str, typer.Argument(help="A labelled table, or a URL.")],
    model: Model = DEFAULT_MODEL,
    json: Json = False,
    version: Version = None,
    query: Query = None,
    set_: Reading = None,
) -> None:
    """Score the published model on a labelled file."""
    from regrow.cli.display import show_json
    from regrow.cli.summaries import show_scores
    from regrow.evaluation import evaluate

    predictor = predictor_for(model, set_, version)
    (show_json if json else show_scores)(evaluate(predictor, one_file(file, query)))
    _report_repairs(predictor)


def status(
    model: Model = DEFAULT_MODEL,
    json: Json = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="First check every stored file for damage.")
    ] = False,
    out: Out = None,
) -> None:
    """Show the published version, history, and the rows that are quarantined or held.

    --out lists every such row, with its file, line and reason.
    """
    from regrow.cli.display import show_json
    from regrow.cli.summaries import show_status
    from regrow.store.folder import ModelFolder
    from regrow.store.status import status

    refuse_overwrite(out, model)
    folder = ModelFolder(model)
    if verify:
        from regrow.store.ledger import read_ledger

        read_ledger(folder.ledger_path, folder.catalog)
        if problems := folder.verify():
            raise InputError(" ".join(problems))
    (show_json if json else show_status)(status(folder))
    if out:
        from regrow.store.unused import unused_rows
        from regrow.tables.write import write_chunks

        write_chunks([unused_rows(folder)], out)
        typer.echo(f"Wrote {out}.", err=True)


def explain(
    file: Annotated[Path | None, typer.Argument(help="A table with the row to explain.")] = None,
    model: Model = DEFAULT_MODEL,
    row: Annotated[int, typer.Option(min=1, metavar="N", help="Which row of FILE, counting from 1.")] = 1,
    tree: Annotated[int, typer.Option(min=1, metavar="N", help="Which tree to print as rules.")] = 1,
    depth: Annotated[int, typer.Option(min=1, metavar="N", help="How many splits deep to follow it.")] = 4,
    version: Version = None,
    set_: Reading = None,
) -> None:
    """Show importances and rules, or one row's reasons."""
    from regrow.cli.explaining import show_forest, show_row
    from regrow.store.versions import FOREST, ROWS, VersionRows
    from regrow.tasks.model import stored_model

    predictor = predictor_for(model, set_, version)
    folder, manifest = predictor.folder, predictor.manifest
    chain, forest = stored_model(manifest, folder.read(FOREST, version), n_jobs=1)
    forest = forest.first_trees(manifest.trees)
    stored = VersionRows.read(folder.read(ROWS, version)).usual
    usual = stored if len(stored) else None
    if file:
        show_row(forest, chain, predictor, file, row, usual)
    else:
        show_forest(forest, chain, manifest, tree, depth, usual)


def _report_repairs(predictor: "Predictor") -> None:
    if found := predictor.repairs.most_common():
        counts = shortened((f"{what} ({count:,})" for what, count in found), 8)
        typer.echo(f"Note: cells unlike the training rows: {counts}.", err=True)
