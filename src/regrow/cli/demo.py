"""`regrow demo`: the whole story on generated data."""

import shlex
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from regrow.errors import InputError

_FIRST = ["normal", "bearing_outer_race", "gear_wear"]
_LATER = ["bearing_inner_race", "gear_broken_tooth"]


def demo(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where its files go.")] = Path(
        "artifacts/demo"
    ),
) -> None:
    """Run the whole story on generated data."""
    import pandas as pd

    from regrow.cli.display import say, show_outcome
    from regrow.flows.tracking import run_tracked
    from regrow.flows.train import train
    from regrow.flows.update import update
    from regrow.machines import readings

    home = _fresh_home(directory)
    model = str(home / "model")

    def saved(name: str, table: pd.DataFrame) -> list[str]:
        table.to_csv(home / name, index=False)
        return [str(home / name)]

    say(
        "1. Three conditions are known, and 1% of normal rows may raise a false alarm. "
        "(Prefect's embedded server takes a few seconds to start.)",
        "bold cyan",
    )
    first = pd.concat(
        readings(name, 1500 if name == "normal" else 600, seed) for seed, name in enumerate(_FIRST)
    )
    show_outcome(
        run_tracked(train, model=model, files=saved("first.csv", first), target="condition", normal="normal")
    )
    for number, name in enumerate(_LATER, 2):
        say(f"\n{number}. A new fault arrives: {name}.", "bold cyan")
        show_outcome(
            run_tracked(update, model=model, files=saved(f"{name}.csv", readings(name, 400, 10 + number)))
        )
    say(
        "\n4. Normal running arrives, wrongly labelled as a new fault. The gates should refuse it.",
        "bold cyan",
    )
    mislabelled = readings("normal", 600, 20).assign(condition="shaft_crack")
    show_outcome(run_tracked(update, model=model, files=saved("mislabelled.csv", mislabelled)))
    say("\n5. The published ONNX file, run on new readings.", "bold cyan")
    unseen = pd.concat(readings(name, 1, 30 + seed) for seed, name in enumerate([*_FIRST, *_LATER, "normal"]))
    unseen.iloc[-1, unseen.columns.get_indexer(["bearing_temp_c", "condition"])] = [
        90.0,
        "(overheating, never seen)",
    ]
    _show_answers(model, Path(saved("readings.csv", unseen)[0]))
    say(f"\nNext: regrow status --model {shlex.quote(model)}")


def _fresh_home(directory: Path) -> Path:
    """Each run starts afresh and deletes nothing: in a folder that is not empty, it makes one of its own."""
    home = directory.expanduser().absolute()
    if home.is_file():
        raise InputError(f"{home} is a file. Give the demo a folder.")
    if home.exists() and any(home.iterdir()):
        home = next(path for number in count(2) if not (path := home / f"run-{number}").exists())
    home.mkdir(parents=True, exist_ok=True)
    return home


def _show_answers(model: str, path: Path) -> None:
    from regrow.cli.display import show_table
    from regrow.prediction import Predictor
    from regrow.store.folder import ModelFolder
    from regrow.tables.options import ReadOptions

    answers = next(Predictor(ModelFolder(model), ReadOptions()).predict(path))
    shown = ["condition", "prediction", "confidence", "unknown", "alarm", "off_readings"]
    show_table(shown, answers[shown].to_numpy().tolist())
