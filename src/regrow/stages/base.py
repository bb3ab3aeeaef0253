"""What a stage is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Span
from regrow.schemas.settings import Recipe

if TYPE_CHECKING:
    from regrow.export.graph import Graph

_DERIVED = "\x1f"
SAMPLE_ROWS = 50_000  # enough to fit a stage on


def derived(column: str, detail: str) -> str:
    """The name of a feature made from `column`. Importances and explanations credit it to that column.

    A feature that is made from many has "" for its column, and its stage says how they `blend`.
    """
    return f"{column}{_DERIVED}{detail}"


def origin(feature: str) -> tuple[str, str]:
    """The column and the detail that `derived` was given. A plain column has no detail."""
    column, _, detail = feature.partition(_DERIVED)
    return column, detail


def details(feature: str) -> list[str]:
    """What each stage in turn made of the feature's column."""
    return feature.split(_DERIVED)[1:]


def with_columns(table: pd.DataFrame, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """`table.assign`, without its copies, and for any column name."""
    return pd.DataFrame({**dict(table.items()), **columns}, table.index, copy=False)


def with_numbers(table: pd.DataFrame, names: list[str], values: np.ndarray) -> pd.DataFrame:
    """The same for many columns at once, which pandas would otherwise handle one by one."""
    numbers = pd.DataFrame(values, table.index, names, copy=False)
    return pd.concat([numbers, table.drop(columns=names, errors="ignore")], axis=1)


class Training(NamedTuple):
    """What a stage may know as it is fitted, besides its table."""

    recipe: Recipe
    targets: np.ndarray
    precisions: dict[str, int | None]  # the decimal places that each column of numbers came with
    nearest_values: bool = False  # the forest knows only the values that a discrete column has had
    one_hot: bool = False  # the forest computes with its features, so a category's code would mislead it
    span: Span | None = None
    folds: np.ndarray | None = None
    healthy: int | None = None  # among the `targets`
    relations: tuple[str, ...] = ()  # the parts of that stage to fit
    later: tuple[str, ...] = ()  # sensors with stand-ins, which must not be told from true readings


class Departure(NamedTuple):
    """Cells that are unlike the training rows, and what the graph does about them."""

    column: str
    what: str
    repair: str | None
    rows: np.ndarray  # a mask


@dataclass(frozen=True)
class Tensors:
    """A table inside a graph."""

    graph: "Graph"
    numbers: str  # float64 [rows, names]
    names: list[str]
    texts: dict[str, str]  # string [rows, 1], by name
    gaps: str = ""  # bool [rows, gap_names]: where a number had no reading
    gap_names: list[str] = field(default_factory=list)
    windows: str = ""  # int64 [answers, 2], under `history`

    def take(self, names: list[str]) -> str:
        """Some columns of numbers, as float64 [rows, names]."""
        if names == self.names:
            return self.numbers
        places = np.array([self.names.index(name) for name in names], np.int64)
        return self.graph.op("Gather", self.numbers, places, axis=1)

    def beside(self, numbers: str, names: list[str]) -> Self:
        """Another table in the same graph."""
        return replace(self, numbers=numbers, names=names)

    def with_numbers(self, names: list[str], parts: list[str]) -> Self:
        """With these columns added, or put in place of those of the same name. `parts` go side by side."""
        kept = [name for name in self.names if name not in names]
        parts = [self.take(kept), *parts] if kept else parts
        joined = parts[0] if len(parts) == 1 else self.graph.op("Concat", *parts, axis=1)
        return replace(self, numbers=joined, names=[*kept, *names])


class Stage(BaseModel):
    """One step from readings to features. Its fields are what it learned, and are saved in the manifest.

    `transform` and `to_onnx` must agree bit for bit, or rows would cross thresholds on the device.
    """

    model_config = ConfigDict(frozen=True)
    # Such a stage only adds features, and is too large for the manifest. It is saved with the forest.
    for_the_forest: ClassVar[bool] = False

    @classmethod
    def fit(cls, table: pd.DataFrame, training: Training) -> Self | None:
        """Learn from the training rows as earlier stages left them. None if there is nothing to do."""
        raise NotImplementedError

    def transform(self, table: pd.DataFrame, sent: Readings) -> pd.DataFrame:
        """`table` is `sent` as the earlier stages have left it."""
        raise NotImplementedError

    def to_onnx(self, tensors: Tensors) -> Tensors:
        raise NotImplementedError

    def extended(self, table: pd.DataFrame) -> Self:
        """After an increment's rows. Nothing that the trees rely on may move."""
        return self

    def without(self, fold: int) -> Self:
        """As it would be, had it never seen this fold. What has learned from labels must not flatter them."""
        return self

    def blend(self, detail: str) -> dict[str, float]:
        """Each column's share in a feature that is made from many."""
        return {}

    def describe(self, subject: str, detail: str) -> str | None:
        """In a user's words, the feature that this stage made of `subject`."""
        return None

    def departures(self, readings: pd.DataFrame) -> Iterator[Departure]:
        """What this stage would mend in these raw readings."""
        return iter(())
