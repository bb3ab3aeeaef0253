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


class Waveform(BaseModel):
    """The recordings that a model folder takes, and how they are cut into windows."""

    column: str  # of an index, which names them
    speed: str | None
    rate: float
    window: int
    channels: list[str]
    chosen_by: list[str] = []  # the setting `signal.channels`, if they had to be chosen
    scale: str = ""  # as in `signals.formats.Recording`
    features: list[str] = []  # that are made from a window


class Survey(BaseModel):
    """What the first rows showed. It holds for the life of the model folder, which may only add columns."""

    roles: Roles
    predicts: str  # as the kind says: classes, or a quantity
    wide_target: bool
    numbered_time: bool  # the time column holds plain numbers, not dates
    day_first: bool | None = None  # in its dates, if they showed it
    types: dict[str, Literal["number", "text"]]
    identifiers: dict[str, str]  # column -> what it looks like
    readings: dict[str, Reading]
    signal: Waveform | None = None
    later: list[str] = []  # those of `types` that the first rows did not have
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
    later: list[str] = []  # new sensors, which earlier files do not have
    left_out: dict[str, str] = {}  # column -> why

    @property
    def names(self) -> list[str]:
        return self.numbers + self.texts


class NumberInput(BaseModel):
    name: str
    low: float  # the typical range, rounded
    high: float
    precision: int | None  # the decimal places that training rows had
    digits: int  # and the significant digits
    values: list[float] | None  # all those known, for a discrete column


class TextInput(BaseModel):
    name: str
    categories: list[str]


class Span(BaseModel):
    """The rows that each answer is judged with, under the setting `history`."""

    rows: int
    longest_step: float | None = None  # between two rows' times; after a longer one, a window starts afresh


class Inputs(BaseModel):
    """What a device sends, with what training saw in each column."""

    input_type: Literal["float32", "float64"]
    numeric_inputs: list[NumberInput]
    text_inputs: list[TextInput]
    history: Span | None = None

    @property
    def input_names(self) -> list[str]:
        return [each.name for each in self.numeric_inputs] + [each.name for each in self.text_inputs]


class Window(BaseModel):
    """The past that a forecast needs: input `NAME[t-k]` is column NAME, `k` steps before the latest row."""

    step: float  # in seconds, or in the time column's own units
    horizon: int
    lags: dict[str, int]


class Monitor(BaseModel):
    """What healthy rows are like, in each of their operating modes."""

    modes: list[dict[str, str]]  # as `delivery.distance.Mode.packed` writes them
    limit: float  # a row further than this from every mode is not healthy
    usual: float  # nine healthy rows in ten are nearer than this


class Answering(BaseModel):
    """How a classifier's votes become its answer."""

    healthy: str | None = None  # the label that raises no alarm
    margins: list[float] = []  # by class, under a budget: its least lead in votes over the healthy label
    budget: float | None = None  # the share of healthy rows that may raise an alarm
    novelty_scales: list[float] = []  # by the class with most votes: what its rows' novelty is multiplied by
    usual_novelty: float | None = None  # that nine in ten known rows stay below
    monitor: Monitor | None = None
    power: float = 1  # that turns vote shares into probabilities
    reliance: dict[str, float] = {}  # by input: a row is unknown if its missing ones' add up to 1
    frozen_after: dict[str, int] = {}  # by input: this many equal readings count as missing
    steady_in: dict[str, list[str]] = {}  # by input: except in a row of these classes
