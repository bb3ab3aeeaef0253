"""The stages in order, fitted: all that lies between a device's readings and the forest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from regrow.categories import spellings
from regrow.errors import InputError
from regrow.schemas.facts import Inputs
from regrow.schemas.manifest import Manifest
from regrow.stages.base import Departure, Stage, Tensors, Training, origin
from regrow.stages.bins import Bins
from regrow.stages.codes import Codes
from regrow.stages.inputs import as_sent, declare_inputs, extend_inputs, fit_inputs, unseen_values
from regrow.stages.repairs import Repairs
from regrow.stages.rounding import Rounding

if TYPE_CHECKING:
    from regrow.export.graph import Graph

# Every stage inside the graph, in the order that they run, under its name in the manifest.
STAGES: dict[str, type[Stage]] = {"repairs": Repairs, "rounding": Rounding, "bins": Bins, "codes": Codes}

_ROWS_AT_ONCE = 2**17  # bounds the memory of the tables between stages


@dataclass(frozen=True)
class Chain:
    inputs: Inputs
    stages: dict[str, Stage]

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self:
        inputs, stages = fit_inputs(table), {}
        training = training._replace(precisions={each.name: each.precision for each in inputs.numeric_inputs})
        table = as_sent(table, inputs)
        for name, kind in STAGES.items():
            if stage := kind.fit(table, training):
                stages[name], table = stage, stage.transform(table)
        return cls(inputs, stages)

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        if strangers := [name for name in manifest.stages if name not in STAGES]:
            raise InputError(
                f"Version {manifest.version} uses the stage {strangers[0]!r}. Register it first."
            )
        inputs = Inputs(**{name: getattr(manifest, name) for name in Inputs.model_fields})
        return cls(inputs, {name: STAGES[name](**fitted) for name, fitted in manifest.stages.items()})

    def saved(self) -> dict[str, Any]:
        """The manifest's fields that `of` reads."""
        stages = {name: stage.model_dump() for name, stage in self.stages.items()}
        return dict(self.inputs) | {"stages": stages}

    def extended(self, table: pd.DataFrame) -> Self:
        inputs, stages = extend_inputs(self.inputs, table), {}
        table = as_sent(table, inputs)
        for name, stage in self.stages.items():
            stages[name] = stage.extended(table)
            table = stages[name].transform(table)
        return type(self)(inputs, stages)

    @cached_property
    def features(self) -> list[str]:
        """In the forest's order: by name, so that the order of a file's columns makes no difference."""
        numbers = {each.name: np.empty(0) for each in self.inputs.numeric_inputs}
        texts = {each.name: pd.array([], "str") for each in self.inputs.text_inputs}
        names = self._through_stages(pd.DataFrame(numbers | texts))
        return sorted(names, key=lambda name: origin(name)[0].casefold())

    @property
    def sources(self) -> list[str]:
        """The input behind each feature."""
        return [origin(name)[0] for name in self.features]

    def by_input(self, values: np.ndarray) -> pd.Series:
        """A figure for each feature, summed over the features of each input."""
        return pd.Series(values).groupby(self.sources, sort=False).sum()

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        """Typed rows as the matrix that a forest learns from."""
        matrix = np.empty((len(self.features), len(table)))
        for first in range(0, len(table), _ROWS_AT_ONCE):
            part = self._through_stages(table.iloc[first : first + _ROWS_AT_ONCE])
            matrix[:, first : first + len(part)] = part[self.features].to_numpy().T
        return matrix.T

    def to_onnx(self, graph: "Graph") -> Tensors:
        """Declare the inputs `X` and `X_text`, and give the features, beside the text as it was sent."""
        tensors = sent = declare_inputs(graph, self.inputs)
        for stage in self.stages.values():
            tensors = stage.to_onnx(tensors)
        return replace(tensors, numbers=tensors.take(self.features), names=self.features, texts=sent.texts)

    def gaps_to_onnx(self, tensors: Tensors) -> str:
        """Float32 [rows, inputs], with 1 for a missing reading or an unseen category."""
        graph, parts = tensors.graph, list(tensors.gaps)
        for each in self.inputs.text_inputs:
            parts.append(
                graph.look_up(tensors.texts[each.name], dict.fromkeys(spellings(each.categories), 0), 1)
            )
        parts = [graph.cast(each, np.float32) for each in parts]
        return parts[0] if len(parts) == 1 else graph.op("Concat", *parts, axis=1)

    def departures(self, readings: pd.DataFrame) -> list[Departure]:
        found = [*unseen_values(readings, self.inputs)]
        found += [each for stage in self.stages.values() for each in stage.departures(readings)]
        mended_last = {(each.column, each.what): each for each in found}
        return [each for each in mended_last.values() if each.rows.any()]

    def _through_stages(self, table: pd.DataFrame) -> pd.DataFrame:
        table = as_sent(table, self.inputs)
        for stage in self.stages.values():
            table = stage.transform(table)
        return table
