"""Turn text into numbers: a code for each category, or a column for each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from regrow.categories import codes_of, spellings
from regrow.schemas.dataset import Readings
from regrow.stages.base import Departure, Stage, Tensors, Training, derived, with_columns
from regrow.stages.inputs import categories_in

_MOST_ONE_HOT = 16


class Coding(BaseModel):
    categories: list[str]
    fallback: int  # the commonest category, which stands in for gaps and unseen ones
    one_hot: bool

    def features(self, name: str) -> list[str]:
        return [derived(name, each) for each in self.categories] if self.one_hot else [name]


class Codes(Stage):
    columns: dict[str, Coding]

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        columns = {}
        for name, cells in table.select_dtypes(exclude="number").items():
            categories = categories_in(cells, [])
            codes = codes_of(cells, categories)
            columns[name] = Coding(
                categories=categories,
                fallback=int(np.bincount(codes[codes >= 0], minlength=1).argmax()),
                one_hot=training.one_hot and 2 < len(categories) <= _MOST_ONE_HOT,
            )
        return cls(columns=columns) if columns else None

    def extended(self, table: pd.DataFrame) -> Self:
        """New categories get new codes. New columns would be more than the trees were grown on."""
        grown = {
            name: coding.model_copy(update={"categories": categories_in(table[name], coding.categories)})
            for name, coding in self.columns.items()
            if not coding.one_hot
        }
        return type(self)(columns=self.columns | grown)

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        features: dict[str, np.ndarray] = {}
        for name, coding in self.columns.items():
            codes = codes_of(table[name], coding.categories, coding.fallback)[None]
            values = codes == np.arange(len(coding.categories))[:, None] if coding.one_hot else codes
            features |= dict(zip(coding.features(name), values.astype(np.float64), strict=True))
        return with_columns(table.drop(columns=list(self.columns)), features)

    def to_onnx(self, tensors: Tensors) -> Tensors:
        graph, names, parts = tensors.graph, [], []
        for name, coding in self.columns.items():
            codes = graph.look_up(tensors.texts[name], spellings(coding.categories), coding.fallback)
            if coding.one_hot:
                every = np.arange(len(coding.categories), dtype=np.float64)
                codes = graph.cast(graph.op("Equal", codes, every), np.float64)
            names += coding.features(name)
            parts.append(codes)
        return replace(tensors, texts={}).with_numbers(names, parts)

    def departures(self, readings: pd.DataFrame) -> Iterator[Departure]:
        for name, coding in self.columns.items():
            repair = f"read as {coding.categories[coding.fallback]!r}"
            empty, unknown = (
                (readings[name] == "").to_numpy(),
                codes_of(readings[name], coding.categories) < 0,
            )
            yield Departure(name, "empty", repair, empty)
            yield Departure(name, "unseen category", repair, unknown & ~empty)
