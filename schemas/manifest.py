"""What a version says about itself, in manifest.json and in its ONNX file's metadata."""

from typing import Any, Literal

from pydantic import BaseModel, Field, field_serializer

from regrow.schemas.facts import Answering, Columns, Inputs, Waveform, Window
from regrow.schemas.settings import Recipe
from regrow.schemas.verdict import Gate, Interval, Score

Method = Literal["increment", "full training"]
BRIEF = "version", "kind", "input_type", "features", "labels", "novelty_threshold", "history", "window"


class Shrunk(BaseModel):
    """How a model was cut down to fit the device."""

    budget: dict[str, Any]  # the device settings that called for it
    trees: int
    leaves: int  # the most that a tree may have
    parameters: dict[str, Any] = {}  # the forest's others, in place of those that training chose
    dropped: list[str] = []  # inputs
    chosen_on: int = 0  # how many rows there were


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
    shrunk: Shrunk | None = None
    checksum: str = ""  # of model.onnx, whose own copy of the manifest leaves out this and the monitor

    @property
    def trees(self) -> int:
        """Those that are shipped."""
        return self.shrunk.trees if self.shrunk else self.settings.n_estimators

    def for_the_file(self, brief: bool) -> str:
        """A `brief` copy has only what it takes to call the file and read its answers."""
        if not brief:
            return self.model_dump_json(exclude={"checksum": True, "answering": {"monitor"}})
        wanted: Any = dict.fromkeys(BRIEF, True)
        wanted |= {name: {"__all__": {"name"}} for name in ("numeric_inputs", "text_inputs")}
        return self.model_dump_json(include=wanted | {"signal": set(Waveform.model_fields) - {"features"}})

    @field_serializer("settings")
    def _without_unset(self, settings: Recipe) -> dict[str, Any]:
        return settings.model_dump(exclude_none=True)
