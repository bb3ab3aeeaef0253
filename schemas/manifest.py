"""What a version says about itself, in manifest.json and in its ONNX file's metadata."""

from typing import Any, Literal

from pydantic import Field, field_serializer

from regrow.schemas.facts import Answering, Columns, Inputs, Waveform, Window
from regrow.schemas.settings import Recipe
from regrow.schemas.verdict import Gate, Interval, Score

Method = Literal["increment", "full training"]


class Manifest(Inputs):
    version: int
    parent: int | None
    kind: str
    method: Method
    features: list[str]  # the columns of X, then those of X_text
    labels: list[str]  # the columns of `probabilities`
    not_learned: list[str]
    unproven: list[str] = Field(default_factory=list)
    window: Window | None
    signal: Waveform | None = None  # with only the features in use, which the graph makes from `samples`
    stages: dict[str, dict[str, Any]]
    answering: Answering = Field(default_factory=Answering)
    novelty_threshold: float | None
    outlier_threshold: float | None
    profile: str
    minimum_runtime: str
    gates: list[Gate]
    overruled: str | None  # why a person set the verdict aside
    folds: int = 0  # none in format 1
    score: dict[str, float]
    intervals: dict[str, Interval] = Field(default_factory=dict)
    on_arrival: Score | None = None
    data_hash: str
    settings_hash: str
    settings: Recipe
    columns: Columns
    forest: dict[str, Any]  # the parameters that training chose
    chosen_on: int = 0  # how many rows there were then
    checksum: str = ""  # of model.onnx, whose own copy of the manifest leaves out this and the monitor

    @field_serializer("settings")
    def _without_unset(self, settings: Recipe) -> dict[str, Any]:
        return settings.model_dump(exclude_none=True)
