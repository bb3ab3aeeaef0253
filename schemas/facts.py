"""What training learned about the table's columns."""

from typing import Literal

from pydantic import BaseModel

from regrow.schemas.settings import Roles


class Survey(BaseModel):
    """What the first rows showed. It holds for the life of the model folder."""

    roles: Roles
    is_regression: bool
    types: dict[str, Literal["number", "text"]]
    identifiers: dict[str, str]  # column -> what it looks like
    reading_columns: list[str]  # hashed to recognise a row that comes again
    wide_columns: list[str]  # of those, the ones that float32 is too coarse for
    key_columns: list[str]  # the id or time, with the group, where these tell rows apart
    readings_identify: bool  # equal readings are too unlikely to be two cases
    continuous: bool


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
        texts = [
            each for each in self.text_inputs for _ in range(len(each.categories) if each.one_hot else 1)
        ]
        return [*self.numeric_inputs, *texts]


class Window(BaseModel):
    """The past that a forecast needs: input `NAME[t-k]` is column NAME, `k` steps before the latest row."""

    step: float  # in seconds, or in the time column's own units
    horizon: int
    lags: dict[str, int]
