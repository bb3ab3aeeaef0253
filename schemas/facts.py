"""What training learned about the table's columns."""

import math
from collections.abc import Container
from typing import Literal

from pydantic import BaseModel

from regrow.schemas.settings import Roles

# Ten thousand rows checked against ten thousand more should not meet a twin by chance.
_NEGLIGIBLE_COINCIDENCE = 1e-9


class Reading(BaseModel):
    """A column that helps to tell one row from another."""

    coincidence: float  # the chance that two rows agree in it
    continuous: bool = False
    wide: bool = False  # float32 is too coarse for it
    centre: float = 0
    spread: float = 1


class Survey(BaseModel):
    """What the first rows showed. It holds for the life of the model folder."""

    roles: Roles
    is_regression: bool
    wide_target: bool
    numbered_time: bool  # the time column holds plain numbers, not dates
    types: dict[str, Literal["number", "text"]]
    identifiers: dict[str, str]  # column -> what it looks like
    readings: dict[str, Reading]
    key_columns: list[str]  # the id or time, with the group, where these tell rows apart

    @property
    def continuous(self) -> bool:
        return any(each.continuous for each in self.readings.values())

    def coincidence(self, columns: Container[str]) -> float:
        return math.prod(each.coincidence for name, each in self.readings.items() if name in columns)

    def identifies(self, columns: Container[str]) -> bool:
        """Whether two rows that agree in these columns must be one row. Equal codes can be two cases."""
        telling = any(
            each.continuous or name in self.identifiers
            for name, each in self.readings.items()
            if name in columns
        )
        return telling and self.coincidence(columns) < _NEGLIGIBLE_COINCIDENCE


class Columns(BaseModel):
    """The columns that labelled rows are validated on."""

    numbers: list[str]
    texts: list[str]
    optional: list[str] = []  # dropped by elimination, so a file may lack them
    left_out: dict[str, str] = {}  # column -> why

    @property
    def names(self) -> list[str]:
        return self.numbers + self.texts


class Steps(BaseModel):
    """A reading above `k` of the edges becomes `levels[k]`: bins, or the nearest known value."""

    edges: list[float]
    levels: list[float]

    @property
    def reach(self) -> float:
        """Further than this from its level, a reading is left as it is, for novelty to see."""
        return 10 * (self.levels[-1] - self.levels[0])


class NumberInput(BaseModel):
    name: str
    low: float  # the typical range, rounded
    high: float
    fill: float
    precision: int | None  # the decimal places that training rows had
    digits: int  # and the significant digits
    decimals: int | None  # the decimal places that readings are rounded to
    values: list[float] | None  # all those known, for a discrete column
    steps: Steps | None


class TextInput(BaseModel):
    name: str
    categories: list[str]
    fallback: int  # the commonest category, which stands in for gaps and unseen ones
    one_hot: bool


class Encoding(BaseModel):
    """How raw readings become features, in numpy and in the graph alike."""

    input_type: Literal["float32", "float64"]
    numeric_inputs: list[NumberInput]
    text_inputs: list[TextInput]
    missing_markers: list[float]

    @property
    def input_names(self) -> list[str]:
        return [each.name for each in self.numeric_inputs] + [each.name for each in self.text_inputs]

    @property
    def feature_inputs(self) -> list[NumberInput | TextInput]:
        """The input behind each feature. A one-hot input stands behind several."""
        inputs = self._inputs_as_sent()
        return [inputs[place] for place in self.feature_order]

    @property
    def feature_order(self) -> list[int]:
        """The forest sees features by name, so that the order of a file's columns makes no difference."""
        names = [each.name.casefold() for each in self._inputs_as_sent()]
        return sorted(range(len(names)), key=names.__getitem__)

    def _inputs_as_sent(self) -> list[NumberInput | TextInput]:
        texts = [
            each for each in self.text_inputs for _ in range(len(each.categories) if each.one_hot else 1)
        ]
        return [*self.numeric_inputs, *texts]


class Window(BaseModel):
    """The past that a forecast needs: input `NAME[t-k]` is column NAME, `k` steps before the latest row."""

    step: float  # in seconds, or in the time column's own units
    horizon: int
    lags: dict[str, int]
