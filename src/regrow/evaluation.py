"""Scores for predictions whose right answers are known."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.prediction import Predictor
from regrow.preprocessing.labels import renamed, respelt


def class_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    if not len(truth):
        return {}
    right = pd.Series(truth == predicted)
    return {"accuracy": float(right.mean()), "balanced_accuracy": float(right.groupby(truth).mean().mean())}


def error_scores(actual: np.ndarray, answers: Any) -> dict[str, float]:
    """`answers` has `prediction`, `lower` and `upper`."""
    if not len(actual):
        return {}
    errors = answers["prediction"] - actual
    return {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mae": float(np.mean(np.abs(errors))),
        "r2": float(1 - np.mean(errors**2) / actual.var()) if actual.var() else 0.0,
        "interval_coverage": float(np.mean((answers["lower"] <= actual) & (actual <= answers["upper"]))),
    }


def evaluate(predictor: Predictor, path: Path) -> dict[str, Any]:
    """Scores on a labelled file. Rows without a target, or without a whole window, are counted as skipped."""
    manifest, recipe = predictor.manifest, predictor.manifest.settings
    scored, received = [], 0
    for chunk in predictor.read(path, labelled=True):
        actual = predictor.actual(chunk.raw) if recipe.is_regression else chunk.raw[recipe.target]
        usable = np.isfinite(actual) if recipe.is_regression else actual != ""
        scored.append(predictor.answer(chunk).assign(actual=actual)[usable & chunk.whole])
        received += len(chunk.raw)
    answers = pd.concat(scored, ignore_index=True)
    if answers.empty:
        raise InputError(f"{path} has no row with a usable {recipe.target!r} to score. Check the file.")
    counts = {"version": manifest.version, "rows": len(answers), "skipped": received - len(answers)}
    if recipe.is_regression:
        return counts | error_scores(answers["actual"].to_numpy(), answers)
    truth = respelt(renamed(answers["actual"], recipe.labels), manifest.labels)
    right, known = truth == answers["prediction"], truth.isin(manifest.labels)
    confusion = pd.crosstab(truth, answers["prediction"])
    return (
        counts
        | class_scores(truth.to_numpy(), answers["prediction"].to_numpy())
        | {
            "accuracy_on_known_classes": float(right[known].mean()) if known.any() else None,
            "flagged_unknown": float(answers["unknown"].mean()),
            "unlearned_classes": sorted(truth[~known].unique()),
            "recall": right.groupby(truth).mean().to_dict(),
            "confusion": {label: row[row > 0].to_dict() for label, row in confusion.iterrows()},
        }
    )
