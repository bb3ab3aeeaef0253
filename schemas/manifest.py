"""What a version says about itself, in manifest.json and in its ONNX file's metadata."""

from typing import Any

from pydantic import field_serializer

from regrow.schemas.facts import Columns, Encoding, Window
from regrow.schemas.gates import Gate, Method
from regrow.schemas.settings import Kind, Recipe


class Manifest(Encoding):
    version: int
    parent: int | None
    kind: Kind
    method: Method
    features: list[str]  # the columns of X, then those of X_text
    labels: list[str]  # the columns of `probabilities`
    not_learned: list[str]
    window: Window | None
    novelty_threshold: float | None
    outlier_threshold: float | None
    profile: str
    minimum_runtime: str
    gates: list[Gate]
    overruled: str | None  # why failed gates were set aside
    score: dict[str, float]
    data_hash: str
    settings_hash: str
    settings: Recipe
    columns: Columns
    forest: dict[str, Any]  # the parameters that training chose
    checksum: str = ""  # of model.onnx, whose own copy of the manifest leaves it out

    @field_serializer("settings")
    def _without_unset(self, settings: Recipe) -> dict[str, Any]:
        return settings.model_dump(exclude_none=True)
