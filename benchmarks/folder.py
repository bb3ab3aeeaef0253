"""A model folder that is driven through the command line, within this process."""

import io
import json
from pathlib import Path
from typing import Any

import pandas as pd
from typer.testing import CliRunner

from regrow.cli.main import app

_REJECTED = 3


class Folder:
    def __init__(self, home: Path) -> None:
        home.mkdir(parents=True)
        self.home, self.files = home, 0

    def run(self, command: str, *arguments: str | Path | pd.DataFrame) -> tuple[bool, str]:
        """Whether the gates passed, and what was printed. Tables are saved as files first."""
        words = [str(self.saved(each) if isinstance(each, pd.DataFrame) else each) for each in arguments]
        result = CliRunner().invoke(
            app, [command, *words, "--model", str(self.home / "model")], catch_exceptions=False
        )
        if result.exit_code not in (0, _REJECTED):
            raise RuntimeError(result.output)
        return result.exit_code == 0, result.stdout

    def saved(self, table: pd.DataFrame) -> Path:
        self.files += 1
        table.to_parquet(path := self.home / f"{self.files}.parquet", index=False)
        return path

    def train(self, table: pd.DataFrame, *options: str) -> None:
        """A first version that does not beat chance is published all the same, to be scored."""
        if not self.run("train", table, "--target", "target", *options)[0]:
            self.run("promote", "--reason", "To be scored")

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        answers = io.StringIO(self.run("predict", table)[1])
        return pd.read_csv(answers, dtype={"target": "str", "prediction": "str"}, low_memory=False)

    def evaluate(self, table: pd.DataFrame) -> dict[str, Any]:
        return json.loads(self.run("evaluate", table, "--json")[1])
