"""Options and exit statuses that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

BAD_INPUT = 2
REJECTED = 3
DEFAULT_MODEL = Path("artifacts/model")

Model = Annotated[Path, typer.Option("--model", metavar="DIR", help="The model folder.")]
Files = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE]...", help="Labelled tables.", show_default=False)
]
Reading = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="files.KEY=VALUE", help="How to read the file this once, as in files.sheet=March."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def assignments(texts: list[str] | None) -> dict[str, Any]:
    from regrow.store.settings_file import parse_assignment

    return dict(map(parse_assignment, texts or []))


def absolute(path: Path) -> str:
    return str(path.expanduser().absolute())
