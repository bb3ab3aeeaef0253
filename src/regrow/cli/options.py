"""Options and exit statuses that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from regrow.errors import InputError
from regrow.urls import is_url

if TYPE_CHECKING:
    from regrow.prediction import Predictor

BAD_INPUT = 2
REJECTED = 3
DEFAULT_MODEL = Path("artifacts/model")

Model = Annotated[Path, typer.Option("--model", metavar="DIR", help="The model folder.")]
Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="[FILE]...", help="Labelled tables, or URLs.", show_default=False),
]
Query = Annotated[
    str | None, typer.Option(metavar="SQL", help="The SELECT to run, if FILE is a database's URL.")
]
Reading = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="files.KEY=VALUE", help="How to read the file this once, as in files.sheet=March."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet to write.")]
Version = Annotated[int | None, typer.Option(metavar="N", min=1, help="By default, the published one.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Give the verdict, and leave the folder as it is.")]


def assignments(texts: list[str] | None) -> dict[str, Any]:
    from regrow.store.settings_file import parse_assignment

    return dict(map(parse_assignment, texts or []))


def absolute(place: Path | str) -> str:
    return str(place) if is_url(str(place)) else str(Path(place).expanduser().absolute())


def one_file(place: str, query: str | None) -> Path:
    from regrow.tables.sources import files_at

    first, *others = files_at([place], query)
    if others:
        raise InputError(f"{place} holds {1 + len(others)} tables. Name one of them, such as {first}.")
    return first


def refuse_overwrite(out: Path | None, model: Path, file: Path | None = None) -> None:
    stored = [model.expanduser().resolve() / name for name in ("batches", "versions", "inbox")]
    if out and out.exists() and any(map(out.resolve().is_relative_to, stored)):
        raise InputError(f"--out {out} is one of the model folder's own files. Give the result another name.")
    if out and out.exists() and file and file.exists() and out.samefile(file):
        raise InputError(f"--out {out} is the input file. Give the result another name.")


def predictor_for(model: Path, reading: list[str] | None, version: int | None = None) -> "Predictor":
    from regrow.prediction import Predictor
    from regrow.store.folder import ModelFolder
    from regrow.store.settings_file import read_options

    folder = ModelFolder(model)
    folder.require_rows()
    return Predictor(folder, read_options(folder.settings_path, assignments(reading)), version)
