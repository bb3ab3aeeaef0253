"""Write a model as ONNX, in the first profile that fits the device."""

from dataclasses import replace
from typing import NamedTuple

from regrow.export.graph import Graph
from regrow.export.packing import packed
from regrow.prediction import run_onnx
from regrow.rules.class_gates import result_of
from regrow.schemas.dataset import Dataset
from regrow.schemas.facts import Waveform
from regrow.schemas.verdict import Check, Gate
from regrow.signals.front import add_front, in_use
from regrow.tasks.device import device_gates, device_profiles, load_of
from regrow.tasks.model import Model
from regrow.tasks.step import task

_CHECKED_ROWS = 2000


class Candidate(NamedTuple):
    """A model with its file, not yet judged."""

    dataset: Dataset
    model: Model
    onnx: bytes
    from_features: bytes  # the same, but for recordings without its front, so that it can answer stored rows
    profile: str
    gates: list[Gate]  # of the file: its agreement with the forest, and each budget that the user has set
    load: float  # how many times over its tightest budget the file is


@task(name="Exporting")
def export(dataset: Dataset, model: Model) -> Candidate:
    """If no profile fits, the one that comes nearest."""
    model, some, tried = watching(dataset, model), dataset.sample(_CHECKED_ROWS), []
    for profile in device_profiles(model.settings.device):
        tried.append(written(some, model, profile))
        if tried[-1].load <= 1:
            break
    best, forest = min(tried, key=lambda each: each.load), model.shipped
    best = best._replace(from_features=_file(model, best.profile, None)) if dataset.signal else best
    outputs = run_onnx(best.from_features, some.sent, model.chain.inputs)
    agree = model.kind.agrees(forest, model.examples(some), model.labels, model.answering, outputs)
    detail = "the ONNX file agrees with its forest"
    parity = Gate(
        code=Check.EXPORT,
        result=result_of(not agree.all(), True),
        after=agree.mean(),
        rows=len(agree),
        detail=detail,
    )
    return best._replace(dataset=dataset, gates=[parity, *best.gates])


def watching(dataset: Dataset, model: Model) -> Model:
    answering = model.kind.watching(model.answering, model.forest, model.chain, dataset, model.labels)
    return replace(model, answering=answering)


def written(some: Dataset, model: Model, profile: str) -> Candidate:
    """The file in this profile, measured on `some` rows against the budgets."""
    content = _file(model, profile, some.signal and in_use(some.signal, model.chain.inputs))
    gates = device_gates(model, some, content, profile)
    return Candidate(some, model, content, content, profile, gates, load_of(gates))


def _file(model: Model, profile: str, signal: Waveform | None) -> bytes:
    graph, inputs = Graph(), model.chain.inputs
    features = add_front(graph, signal, inputs) if signal else None
    model.kind.to_onnx(graph, model.shipped, model.chain, profile, model.labels, model.answering)
    if features:
        graph.output("features", features, inputs.input_type, ["rows", len(inputs.numeric_inputs)])
    return packed(graph.model())
