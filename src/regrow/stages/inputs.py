"""What a device sends: the columns, what training saw in each, and the graph's inputs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from regrow.categories import codes_of, with_new
from regrow.digits import MOST_DISCRETE_VALUES, digits_of, discrete_values, precision_of
from regrow.precision import column_offsets
from regrow.sampling import thinned
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Inputs, NumberInput, Span, TextInput
from regrow.stages.base import SAMPLE_ROWS, Departure, Tensors, with_numbers

if TYPE_CHECKING:
    from regrow.export.graph import Graph


def fit_inputs(table: pd.DataFrame, span: Span | None) -> Inputs:
    numbers = table.select_dtypes("number")
    some = numbers.iloc[thinned(len(table), SAMPLE_ROWS)]
    some = some.where(np.isfinite(some))
    is_wide = column_offsets(some.fillna(some.median()).fillna(0).to_numpy(np.float64)).any()
    return Inputs(
        input_type="float64" if is_wide else "float32",
        history=span,
        numeric_inputs=[_describe(name, cells.to_numpy()) for name, cells in numbers.items()],
        text_inputs=[
            TextInput(name=name, categories=categories_in(cells, []))
            for name, cells in table.items()
            if name not in numbers
        ],
    )


def extend_inputs(inputs: Inputs, table: pd.DataFrame) -> Inputs:
    """With the categories and discrete values that these rows bring."""

    def values(number: NumberInput) -> list[float] | None:
        known = np.union1d(number.values or [], table[number.name].dropna())
        return known.tolist() if len(known) <= MOST_DISCRETE_VALUES else None

    return Inputs(
        input_type=inputs.input_type,
        history=inputs.history,
        numeric_inputs=[
            each.model_copy(update={"values": values(each)}) if each.values else each
            for each in inputs.numeric_inputs
        ],
        text_inputs=[
            TextInput(name=each.name, categories=categories_in(table[each.name], each.categories))
            for each in inputs.text_inputs
        ],
    )


def categories_in(cells: pd.Series, known: list[str]) -> list[str]:
    """`known`, then the new ones. A gap is no category, unless the column holds nothing else."""
    return with_new(known, [cell for cell in cells.unique() if cell]) or [""]


def narrowed(table: pd.DataFrame, inputs: Inputs) -> np.ndarray:
    """The input `X`."""
    with np.errstate(over="ignore"):
        return table[[each.name for each in inputs.numeric_inputs]].to_numpy(inputs.input_type)


def windows_of(readings: Readings) -> np.ndarray:
    alone = np.arange(len(readings.table)).repeat(2).reshape(-1, 2)
    return alone if readings.windows is None else readings.windows


def as_sent(table: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """The readings as the graph's first operator gives them: narrowed to the input type, then widened."""
    names, numbers = [each.name for each in inputs.numeric_inputs], narrowed(table, inputs).astype(np.float64)
    return with_numbers(table[[each.name for each in inputs.text_inputs]], names, numbers)


def graph_inputs(readings: Readings, inputs: Inputs) -> dict[str, np.ndarray]:
    """Typed rows as the tensors that a device would send. A known category goes in its known spelling."""
    table, tensors = readings.table, {"windows": windows_of(readings)} if inputs.history else {}
    if inputs.numeric_inputs:
        tensors["X"] = np.ascontiguousarray(narrowed(table, inputs))
    if texts := inputs.text_inputs:
        spelt = [np.array([*each.categories, ""], object) for each in texts]
        codes = [codes_of(table[each.name], each.categories) for each in texts]
        tensors["X_text"] = np.column_stack([words[at] for words, at in zip(spelt, codes, strict=True)])
    return tensors


def declare_inputs(graph: "Graph", inputs: Inputs) -> Tensors:
    names, numbers, texts = [each.name for each in inputs.numeric_inputs], "", {}
    rows = "recorded" if inputs.history else "rows"
    if names:
        numbers = graph.cast(graph.input("X", inputs.input_type, [rows, len(names)]), np.float64)
    if inputs.text_inputs:
        words = graph.input("X_text", object, [rows, len(inputs.text_inputs)])
        texts = {
            each.name: graph.op("Gather", words, np.array([place], np.int64), axis=1)
            for place, each in enumerate(inputs.text_inputs)
        }
    windows = graph.input("windows", np.int64, ["rows", 2]) if inputs.history else ""
    return Tensors(graph, numbers, names, texts, windows=windows)


def unseen_values(readings: pd.DataFrame, inputs: Inputs) -> Iterator[Departure]:
    for number in inputs.numeric_inputs:
        if number.values:
            values = readings[number.name].to_numpy()
            unseen = np.isfinite(values) & ~np.isin(values, number.values)
            yield Departure(number.name, "unseen value", None, unseen)


def _describe(name: str, values: np.ndarray) -> NumberInput:
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    some, known = values[thinned(len(values), SAMPLE_ROWS)], discrete_values(values)
    low, high = _typical_range(np.sort(some))
    return NumberInput(
        name=name,
        low=low,
        high=high,
        precision=precision_of(some),
        digits=digits_of(some),
        values=None if known is None else known.tolist(),
    )


def _typical_range(ordered: np.ndarray) -> tuple[float, float]:
    """Rounded outwards, because the manifest leaves the plant and should quote no one's reading."""
    low, high = ordered[[len(ordered) // 100, -1 - len(ordered) // 100]]
    places = 1 - int(np.floor(np.log10(high - low or abs(high) or 1)))
    scale = 10.0**places
    return round(np.floor(low * scale) / scale, places), round(np.ceil(high * scale) / scale, places)
