"""Scores on a labelled file."""

from pathlib import Path
from typing import Any

import pandas as pd

from regrow.errors import InputError
from regrow.prediction import Predictor


def evaluate(predictor: Predictor, path: Path) -> dict[str, Any]:
    """Rows without a target, or without a whole window, are counted as skipped."""
    manifest, scored, received = predictor.manifest, [], 0
    for chunk in predictor.read(path, labelled=True):
        actual = predictor.kind.actual(chunk.raw, manifest)
        answers = predictor.answer(chunk).assign(actual=actual)
        if "alarm" in answers and (seconds := predictor.seconds(chunk.raw)) is not None:
            answers = answers.assign(seconds=seconds, machine=predictor.machines(chunk.raw))
        scored.append(answers[actual.notna() & chunk.whole])
        received += len(chunk.raw)
    answers = pd.concat(scored, ignore_index=True)
    if answers.empty:
        raise InputError(
            f"{path} has no row with a usable {manifest.settings.target!r} to score. Check the file."
        )
    counts = {"version": manifest.version, "rows": len(answers), "skipped": received - len(answers)}
    return counts | predictor.kind.evaluation(answers, manifest)
