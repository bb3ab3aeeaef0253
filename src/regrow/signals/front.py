"""The front of a published graph, which makes the rest's input `X` from a window's samples."""

from typing import TYPE_CHECKING

import numpy as np

from regrow.errors import InputError
from regrow.schemas.facts import Inputs, Waveform
from regrow.signals.features import add_features

if TYPE_CHECKING:
    from regrow.export.graph import Graph


def in_use(signal: Waveform, inputs: Inputs) -> Waveform:
    """With only the features that are among these inputs."""
    used = set(inputs.input_names)
    return signal.model_copy(update={"features": [name for name in signal.features if name in used]})


def sent_numbers(signal: Waveform, inputs: Inputs) -> list[str]:
    """The columns of the `X` that a device sends beside its samples."""
    made = set(signal.features)
    return [each.name for each in inputs.numeric_inputs if each.name not in made]


def add_front(graph: "Graph", signal: Waveform, inputs: Inputs) -> str:
    """Gives the features. They are an output too, from which a runner can say which of them are off."""
    sent, names = sent_numbers(signal, inputs), [each.name for each in inputs.numeric_inputs]
    if not signal.features:
        raise InputError("No feature of the recordings is in use. Take some out of `ignore`.")
    X = graph.cast(add_features(graph, signal, signal.features), inputs.input_type)
    if sent:
        X = graph.op("Concat", X, graph.input("X", inputs.input_type, ["rows", len(sent)]), axis=1)
    if (order := [*signal.features, *sent]) != names:
        X = graph.op("Gather", X, np.array([order.index(name) for name in names]), axis=1)
    graph.made["X"] = X
    return X
