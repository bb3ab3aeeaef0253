"""Scores on a labelled file."""

from pathlib import Path
from typing import Any

import pandas as pd

from regrow.errors import InputError
from regrow.prediction import Predictor


def evaluate(predictor: Predictor, path: Path) -> dict[str, Any]:
    """Rows without a target, or without a whole window, are counted as skipped."""
    manifest, scored, windows, received = predictor.manifest, [], [], 0
    for chunk, answers in predictor.answered(path, labelled=True):
        actual = predictor.kind.actual(chunk.raw, manifest)
        answers = answers.assign(actual=actual)
        if "alarm" in answers and (seconds := predictor.seconds(chunk.raw)) is not None:
            answers = answers.assign(seconds=seconds, machine=predictor.machines(chunk.raw))
        scored.append(answers[actual.notna() & chunk.whole])
        if chunk.windows and manifest.labels:
            found = predictor.kind.predictions(predictor.session.run(chunk.windows.sent), manifest, None)
            windows.append(
                pd.DataFrame(found)
                .assign(alarm=False, actual=actual.where(chunk.whole).array[chunk.owners])
                .dropna(subset="actual")
            )
        received += len(chunk.raw)
    answers = pd.concat(scored, ignore_index=True)
    if answers.empty:
        raise InputError(
            f"{path} has no row with a usable {manifest.settings.target!r} to score. Check the file."
        )
    counts = {"version": manifest.version, "rows": len(answers), "skipped": received - len(answers)}
    if windows:
        counts["window_accuracy"] = predictor.kind.evaluation(
            pd.concat(windows, ignore_index=True), manifest
        )["accuracy"]
    return counts | predictor.kind.evaluation(answers, manifest)
