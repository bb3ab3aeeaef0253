"""The `diff` command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from regrow.cli.options import DEFAULT_MODEL, Json, Model, Out, Reading, predictor_for, refuse_overwrite
from regrow.errors import InputError
from regrow.wording import counted

_SHOWN_ROWS = 20


def diff(
    what: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[A] [B] [FILE]",
            help="B is by default the published version, and A the one before it.",
            show_default=False,
        ),
    ] = None,
    model: Model = DEFAULT_MODEL,
    out: Out = None,
    json: Json = False,
    set_: Reading = None,
) -> None:
    """Show what changed from version A to version B.

    With a FILE, also show its rows that the two answer differently.
    """
    from regrow.cli.display import show_json
    from regrow.comparison import compare
    from regrow.store.folder import ModelFolder

    folder = ModelFolder(model)
    numbers = [int(each) for each in what or [] if each.isdecimal()]
    files = [Path(each) for each in what or [] if not each.isdecimal()]
    if len(numbers) > 2 or len(files) > 1 or (out and not files):
        raise InputError("Give at most two versions and one file. --out needs the file.")
    last = numbers[1] if len(numbers) == 2 else folder.version
    if (first := numbers[0] if numbers else folder.catalog.versions[last - 1].parent) is None:
        raise InputError(f"Version {last} is the first, so there is none to compare it with.")
    found = compare(folder, (first, last))
    for file in files:
        found["differing"] = _differing(folder.path, (first, last), file, out, set_)
    (show_json if json else _show)(found)


def _differing(
    model: Path, versions: tuple[int, int], file: Path, out: Path | None, reading: list[str] | None
) -> dict[str, Any]:
    import pandas as pd

    from regrow.comparison import differing_rows
    from regrow.tables.write import write_chunks

    refuse_overwrite(out, model, file)
    before, after = (predictor_for(model, reading, each) for each in versions)
    rows = pd.concat(differing_rows(before, after, file))
    if out:
        write_chunks([rows], out)
    answers = rows.filter(regex=rf"^(line|(prediction|unknown) ({versions[0]}|{versions[1]}))$")
    return {"rows": len(rows), "first": answers[:_SHOWN_ROWS].to_dict("records")}


def _show(found: Mapping[str, Any]) -> None:
    from regrow.cli.display import say, show_table
    from regrow.cli.summaries import SCORES

    def figures(pair: Sequence[float | None], form: str = ".1%") -> list[str]:
        return ["" if each is None else f"{each:{form}}" for each in pair]

    say("From version {} to version {}.".format(*found["versions"]), "bold")
    if files := [(way, *each.values()) for way in ("added", "removed") for each in found[way]]:
        show_table(["", "batch", "file", "rows"], files)
    else:
        say("Both learned from the same rows.")
    if found["settings"]:
        show_table(
            ["setting", "before", "after"], ((name, *pair) for name, pair in found["settings"].items())
        )
    scores = [(SCORES[name][0], *figures(pair, SCORES[name][1])) for name, pair in found["score"].items()]
    show_table(["score", "before", "after"], scores)
    if found["recall"]:
        show_table(
            ["recall of", "before", "after"],
            ((name, *figures(pair)) for name, pair in found["recall"].items()),
        )
    if differing := found.get("differing"):
        say(f"\nThe two answer {counted(differing['rows'], 'row')} of the file differently.", "bold")
        if first := differing["first"]:
            show_table(list(first[0]), (each.values() for each in first))
        if differing["rows"] > len(first):
            say("These are the first; --out FILE writes them all.")
