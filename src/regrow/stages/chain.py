"""The stages in order, fitted: all that lies between a device's readings and the forest."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from regrow.categories import spellings
from regrow.errors import InputError
from regrow.sampling import thinned, thinned_by_class
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Inputs
from regrow.schemas.manifest import Manifest
from regrow.stages.base import SAMPLE_ROWS, Departure, Stage, Training, details, origin
from regrow.stages.bins import Bins
from regrow.stages.codes import Codes
from regrow.stages.history import History
from regrow.stages.inputs import as_sent, declare_inputs, extend_inputs, fit_inputs, unseen_values
from regrow.stages.relations import Relations
from regrow.stages.repairs import Repairs
from regrow.stages.rounding import Rounding

if TYPE_CHECKING:
    from regrow.export.graph import Graph

# Every stage inside the graph, in the order that they run, under the name that it is saved by.
STAGES: dict[str, type[Stage]] = {
    "repairs": Repairs,
    "rounding": Rounding,
    "bins": Bins,
    "codes": Codes,
    "relations": Relations,
    "history": History,
}

_CELLS_AT_ONCE = 2**22  # bounds the memory of the tables between stages


@dataclass(frozen=True)
class Chain:
    inputs: Inputs
    stages: dict[str, Stage]

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self:
        """The stages that are not `for_the_forest`. `enriched` adds those."""
        return cls(fit_inputs(table, training.span), {})._with_stages(table, training, for_the_forest=False)

    def enriched(self, table: pd.DataFrame, training: Training) -> Self:
        """These stages learn from samples, so a large table need not go whole through the earlier ones."""
        if len(table) > 2 * SAMPLE_ROWS:
            some = thinned(len(table), SAMPLE_ROWS)
            if training.relations:  # every class takes part in those
                some = np.union1d(some, thinned_by_class(training.targets, SAMPLE_ROWS, 100))
            folds = None if training.folds is None else training.folds[some]
            table, training = table.iloc[some], training._replace(targets=training.targets[some], folds=folds)
        return self._with_stages(table, training, for_the_forest=True)

    def _with_stages(self, table: pd.DataFrame, training: Training, for_the_forest: bool) -> Self:
        precisions = {each.name: each.precision for each in self.inputs.numeric_inputs}
        precisions = {
            name: each for name, each in precisions.items() if not (for_the_forest and name in training.later)
        }
        sent, stages = (
            Readings(as_sent(table, self.inputs)),
            {name: each for name, each in self.stages.items() if not each.for_the_forest},
        )
        table, due = sent.table, list(stages.values())
        for name, kind in STAGES.items():
            if kind.for_the_forest == for_the_forest:
                while due:
                    table = due.pop(0).transform(table, sent)
                if stage := kind.fit(table, training._replace(precisions=precisions)):
                    stages[name], due = stage, [stage]
        return type(self)(self.inputs, stages)

    @classmethod
    def of(cls, manifest: Manifest, more: str = "{}") -> Self:
        """Without `more`, from `saved_with_the_forest`, the features are only the user's own columns."""
        stages = manifest.stages | json.loads(more)
        if strangers := [name for name in stages if name not in STAGES]:
            raise InputError(
                f"Version {manifest.version} uses the stage {strangers[0]!r}. Register it first."
            )
        inputs = Inputs(**{name: getattr(manifest, name) for name in Inputs.model_fields})
        return cls(inputs, {name: STAGES[name](**fitted) for name, fitted in stages.items()})

    def saved(self) -> dict[str, Any]:
        """The manifest's fields that `of` reads."""
        stages = {name: each.model_dump() for name, each in self.stages.items() if not each.for_the_forest}
        return dict(self.inputs) | {"stages": stages}

    def saved_with_the_forest(self) -> str:
        return json.dumps(
            {name: each.model_dump() for name, each in self.stages.items() if each.for_the_forest}
        )

    def extended(self, table: pd.DataFrame) -> Self:
        inputs, stages = extend_inputs(self.inputs, table), {}
        sent = Readings(table := as_sent(table, inputs))
        for name, stage in self.stages.items():
            stages[name] = stage.extended(table)
            table = stages[name].transform(table, sent)
        return type(self)(inputs, stages)

    @cached_property
    def features(self) -> list[str]:
        """In the forest's order: by name, so that the order of a file's columns makes no difference."""
        numbers = {each.name: np.empty(0) for each in self.inputs.numeric_inputs}
        texts = {each.name: pd.array([], "str") for each in self.inputs.text_inputs}
        names = _through(self.stages.values(), self.inputs, Readings(pd.DataFrame(numbers | texts)))
        return sorted(names, key=lambda name: origin(name)[0].casefold())

    @property
    def sources(self) -> list[str]:
        """The input behind each feature; "" where there are many."""
        return [origin(name)[0] for name in self.features]

    def by_input(self, values: np.ndarray) -> pd.Series:
        """A figure for each feature, summed over the features of each input, or its share in them."""
        totals: dict[str, float] = dict.fromkeys(filter(None, self.sources), 0)
        for feature, source, value in zip(self.features, self.sources, values, strict=True):
            blends = (each.blend(details(feature)[0]) for each in self.stages.values())
            for name, share in ({source: 1.0} if source else next(filter(None, blends))).items():
                totals[name] += share * value
        return pd.Series(totals)

    def describe(self, feature: str) -> str:
        """In the user's words."""
        words = origin(feature)[0]
        for detail in details(feature):
            said = (stage.describe(words, detail) for stage in self.stages.values())
            words = next(filter(None, said), f"{words} {detail}")
        return words

    def transform(self, readings: Readings) -> np.ndarray:
        """Typed rows as the matrix that a forest learns from."""
        matrix, size = (
            np.empty((len(self.features), readings.answers)).T,
            _CELLS_AT_ONCE // len(self.features),
        )
        for number, piece in enumerate(readings.pieces(size)):
            features = _through(self.stages.values(), self.inputs, piece)[self.features]
            matrix[number * size : (number + 1) * size] = features.to_numpy()
        return matrix

    def transform_out_of_fold(self, readings: Readings, folds: np.ndarray) -> np.ndarray:
        """The same, with each row through stages that never saw its fold."""
        if all(each.without(0) is each for each in self.stages.values()):
            return self.transform(readings)
        matrix = np.empty((len(folds), len(self.features)))
        for fold, rows in pd.Series(folds).groupby(folds).indices.items():
            blind = replace(self, stages={name: each.without(fold) for name, each in self.stages.items()})
            vars(blind)["features"] = self.features  # the same, and slow to work out
            matrix[rows] = blind.transform(readings.at(rows))
        return matrix

    def to_onnx(self, graph: "Graph") -> "InGraph":
        """Declare the inputs, and give one row for each answer."""
        tensors = sent = declare_inputs(graph, self.inputs)
        for stage in self.stages.values():
            tensors = stage.to_onnx(tensors)
        gaps = [graph.cast(tensors.gaps, np.float32)] if tensors.gaps else []
        for each in self.inputs.text_inputs:
            unseen = graph.look_up(sent.texts[each.name], dict.fromkeys(spellings(each.categories), 0), 1)
            gaps.append(graph.cast(unseen, np.float32))

        def answered(rows: str) -> str:
            if not (rows and sent.windows):
                return rows
            return graph.op("Gather", rows, graph.op("Gather", sent.windows, np.int64(1), axis=1))

        joined = gaps[0] if len(gaps) == 1 else graph.op("Concat", *gaps, axis=1)
        return InGraph(tensors.take(self.features), *map(answered, (sent.numbers, tensors.gaps, joined)))

    def departures(self, readings: pd.DataFrame) -> list[Departure]:
        found = [*unseen_values(readings, self.inputs)]
        found += [each for stage in self.stages.values() for each in stage.departures(readings)]
        mended_last = {(each.column, each.what): each for each in found}
        return [each for each in mended_last.values() if each.rows.any()]


class InGraph(NamedTuple):
    features: str  # float64
    numbers: str  # float64, as they were sent
    missing_numbers: str  # bool
    gaps: str  # float32 [answers, inputs], with 1 for a missing reading or an unseen category


def _through(stages: Iterable[Stage], inputs: Inputs, readings: Readings) -> pd.DataFrame:
    sent = readings._replace(table=as_sent(readings.table, inputs))
    table = sent.table
    for stage in stages:
        table = stage.transform(table, sent)
    return table
