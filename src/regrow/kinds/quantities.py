"""What all kinds that predict a quantity have in common."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding
from regrow.examination.screening import tells_quantity
from regrow.examination.wrong_targets import wrong_targets
from regrow.kinds.base import Examples, Kind, Outputs
from regrow.preprocessing.cells import typed
from regrow.rules import error_gates, targets
from regrow.rules.scores import error_score
from regrow.schemas.dataset import NO_FOLD, Evidence
from regrow.schemas.facts import Answering
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import Recipe, Settings
from regrow.schemas.verdict import Check, Gate, Score
from regrow.tables.cells import to_numbers

_PARITY = 1e-4  # standard deviations of the target
_BANDS = 5


class Regressor(Kind):
    predicts = "a quantity"
    forecasts = True
    evidence_factor = 5  # its one "class" has to cover the whole range of the target

    def agrees(
        self, forest: Any, examples: Examples, labels: list[str], answering: Answering, outputs: Outputs
    ) -> np.ndarray:
        expected = forest.predict(examples.X)
        return np.isclose(outputs["prediction"], expected, rtol=1e-12, atol=_PARITY * examples.y.std())

    def text_columns(self, recipe: Recipe) -> list[str]:
        return []

    def entries(self, cells: pd.Series) -> dict[str, Any]:
        return {"label": "", "value": to_numbers(cells)}

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        if recipe.normal or recipe.alarm_after > 1 or recipe.relations is True:
            raise InputError(
                f"`normal`, `alarm_after` and `relations` are for classes, not the kind {recipe.kind}. "
                "Remove them."
            )

    def check_targets(self, cells: pd.Series, known: set[str], settings: Settings, file: str) -> None:
        targets.check_quantity(cells, settings, file)

    def check_learnable(self, classes: pd.Series, settings: Settings) -> None:
        targets.check_enough_rows(len(classes), settings)

    def targets(self, rows: pd.DataFrame, classes: pd.Series) -> pd.Series:
        return rows["value"]

    def labels(self, targets: pd.Series, known: list[str]) -> list[str]:
        return []

    def coded(self, targets: pd.Series, labels: list[str]) -> np.ndarray:
        return targets.to_numpy()

    def leak(self, cells: pd.Series, y: np.ndarray, labels: list[str]) -> str | None:
        return "the target" if tells_quantity(cells, y) else None

    def judge(
        self, forest: Any, examples: Examples, labels: list[str], settings: Settings, monitored: bool
    ) -> tuple[pd.DataFrame, Answering]:
        """A fold's intervals are set on the other folds, or their coverage would be right by construction."""
        folds = examples.rows["fold"].to_numpy()
        predicted, spread = forest.calibrate_interval(coverage=settings.coverage).predict_out_of_fold(
            examples.X, folds
        )
        sizes, factors = (
            np.abs(examples.y - predicted) / spread,
            np.full(len(folds), forest.calibration_.factor),
        )
        for fold in set(folds) - {NO_FOLD} if len(set(folds)) > 1 else ():
            factors[folds == fold] = np.quantile(sizes[folds != fold], settings.coverage)
        outputs = {
            "prediction": predicted,
            "lower": predicted - factors * spread,
            "upper": predicted + factors * spread,
        }
        return _answers(outputs, examples.rows["target"]), Answering()

    def on_arrival(self, outputs: Outputs, actual: pd.Series, manifest: Manifest) -> pd.DataFrame:
        return _answers(outputs, actual)

    def errors(self, answers: pd.DataFrame) -> np.ndarray:
        return np.abs(answers["predicted"] - answers["actual"]).to_numpy()

    def score(self, evidence: Evidence) -> Score:
        return error_score(evidence)

    def first_gates(self, evidence: Evidence) -> list[Gate]:
        return [error_gates.first_version_gate(evidence)]

    def gates(
        self,
        before: Evidence,
        after: Evidence,
        arrivals: Evidence,
        settings: Settings,
        overlaps: Collection[tuple[str, str]],
    ) -> list[Gate]:
        limits = settings.gates
        if not (settings.time and len(arrivals)):
            return [error_gates.update_gate(Check.ERROR, before, after, limits.error_rise)]
        # The latest rows count too, since processes drift, but cannot excuse a collapse on the rest.
        with_latest = before.joined(arrivals.of(arrivals.answers.index.difference(before.answers.index)))
        return [
            error_gates.update_gate(Check.ERROR, with_latest, after, limits.error_rise),
            error_gates.update_gate(Check.ERROR_ON_EARLIER_ROWS, before, after, limits.earlier_error_rise),
        ]

    def bands(self, targets: pd.Series, evidence: Evidence) -> np.ndarray:
        return np.quantile(evidence.answers["actual"], np.arange(1, _BANDS) / _BANDS).searchsorted(targets)

    def dispute(
        self, around: Surroundings, evidence: pd.DataFrame, earlier: pd.DataFrame, settings: Settings
    ) -> tuple[Finding | None, pd.Series]:
        return wrong_targets(around, evidence, earlier, in_time=bool(settings.time))

    def predictions(self, outputs: Outputs, manifest: Manifest, actual: np.ndarray | None) -> dict[str, Any]:
        if actual is None:
            return outputs
        reach = (outputs["upper"] - outputs["lower"]) / 2 * (manifest.outlier_threshold or np.inf)
        return outputs | {"outlier": np.abs(actual - outputs["prediction"]) > reach}

    def differ(self, before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
        """Nearly every answer moves a little, so one counts if it leaves the earlier interval."""
        return ~after["prediction"].between(before["lower"], before["upper"])

    def actual(self, raw: pd.DataFrame, manifest: Manifest) -> pd.Series:
        recipe = manifest.settings
        values = typed(raw, [recipe.target], [], recipe.missing_markers)[recipe.target]
        return values.where(np.isfinite(values))

    def evaluation(self, answers: pd.DataFrame, manifest: Manifest) -> dict[str, Any]:
        table = answers.rename(columns={"prediction": "predicted"}).assign(stretch=answers.index)
        return error_score(Evidence(table)).values


def _answers(outputs: Outputs, actual: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"actual": actual, **outputs}, actual.index).rename(
        columns={"prediction": "predicted"}
    )
