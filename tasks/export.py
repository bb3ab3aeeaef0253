"""Write a model as ONNX, in the first profile that fits the device."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regrow.errors import InputError
from regrow.export.graph import Graph
from regrow.export.profiles import PROFILES, profiles_for
from regrow.export.runtime import measure
from regrow.prediction import run_onnx
from regrow.rules.class_gates import result_of
from regrow.schemas.dataset import Dataset
from regrow.schemas.facts import Waveform
from regrow.schemas.settings import DeviceSettings
from regrow.schemas.verdict import Check, Gate
from regrow.signals.front import add_front, in_use, sent_numbers
from regrow.stages.inputs import graph_inputs
from regrow.tasks.model import Model
from regrow.tasks.step import task
from regrow.wording import listed

_CHECKED_ROWS, _NOISE_WINDOWS = 2000, 8


class Candidate(NamedTuple):
    """A model with its file, not yet judged."""

    dataset: Dataset
    model: Model
    onnx: bytes
    from_features: bytes  # the same, but for recordings without its front, so that it can answer stored rows
    profile: str
    gates: list[Gate]  # of the file: its agreement with the forest, and each budget that the user has set
    load: float  # how many times over its tightest budget the file is


def device_profiles(device: DeviceSettings) -> list[str]:
    profiles = profiles_for(device.runtime)
    if not profiles:
        raise InputError(
            f"No ONNX profile loads on onnxruntime {device.runtime}. Upgrade it, and device.runtime."
        )
    if device.profile and device.profile not in profiles:
        problem = (
            f"does not load on onnxruntime {device.runtime}"
            if device.profile in PROFILES
            else "does not exist"
        )
        raise InputError(
            f"The profile {device.profile!r} {problem}. Set device.profile to one of {listed(profiles)}."
        )
    return [device.profile] if device.profile else profiles


@task(name="Exporting")
def export(dataset: Dataset, model: Model) -> Candidate:
    """If no profile fits, the one that comes nearest."""
    model = replace(
        model,
        answering=model.kind.watching(model.answering, model.forest, model.chain, dataset, model.labels),
    )
    some, forest, tried = dataset.sample(_CHECKED_ROWS), model.shipped, []
    signal = dataset.signal and in_use(dataset.signal, model.chain.inputs)
    for profile in device_profiles(model.settings.device):
        plain = _file(model, forest, profile, None)
        content = _file(model, forest, profile, signal) if signal else plain
        gates = _device_gates(model, some, content, profile)
        load = max(((gate.after or 0) / (gate.before or 1) for gate in gates), default=0)
        tried.append(Candidate(dataset, model, content, plain, profile, gates, load))
        if load <= 1:
            break
    best = min(tried, key=lambda each: each.load)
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
    return best._replace(gates=[parity, *best.gates])


def _file(model: Model, forest: Any, profile: str, signal: Waveform | None) -> bytes:
    graph, inputs = Graph(), model.chain.inputs
    features = add_front(graph, signal, inputs) if signal else None
    model.kind.to_onnx(graph, forest, model.chain, profile, model.labels, model.answering)
    if features:
        graph.output("features", features, inputs.input_type, ["rows", len(inputs.numeric_inputs)])
    return graph.model().SerializeToString()


def _feed(model: Model, some: Dataset) -> dict[str, np.ndarray]:
    """What a device would send. No samples are stored, so noise stands in for them."""
    inputs, signal = model.chain.inputs, some.signal
    if not signal:
        return graph_inputs(some.sent, inputs)
    some, sent = some.sample(_NOISE_WINDOWS), sent_numbers(signal, inputs)
    feed = graph_inputs(some.sent, inputs) | {"X": some.inputs[sent].to_numpy(inputs.input_type)}
    shape = len(some.rows), signal.window, len(signal.channels)
    feed |= {"samples": np.random.default_rng(0).standard_normal(shape, np.float32)}
    feed |= {"speed": np.full(shape[: bool(signal.speed)] or 0, 1500, np.float32)}
    return {name: each for name, each in feed.items() if each.size}


def _device_gates(model: Model, some: Dataset, content: bytes, profile: str) -> list[Gate]:
    device = model.settings.device
    if not device.has_budget:
        return []
    footprint = measure(content, _feed(model, some), memory=bool(device.max_memory_mb))
    figures = {
        Check.DEVICE_SIZE: (
            device.max_size_mb,
            footprint.size_mb + _manifest_allowance_mb(model, some),
            "MB",
        ),
        Check.DEVICE_MEMORY: (device.max_memory_mb, footprint.memory_mb or 0, "MB"),
        Check.DEVICE_LATENCY: (device.max_latency_ms, footprint.latency_ms, "ms a row"),
    }
    return [
        Gate(
            code=code,
            result=result_of(figure > budget, True),
            before=budget,
            after=figure,
            is_share=False,
            detail=f"budget and figure in {unit}; profile {profile}",
        )
        for code, (budget, figure, unit) in figures.items()
        if budget
    ]


def _manifest_allowance_mb(model: Model, dataset: Dataset) -> float:
    """The manifest joins the file after the gates, because it records them. This is more than it takes."""
    parts = [
        model.chain.inputs,
        *(each for each in model.chain.stages.values() if not each.for_the_forest),
        *[dataset.columns] * (3 if dataset.signal else 2),
        model.settings,
        model.answering.model_copy(update={"monitor": None}),
    ]
    described = sum(len(part.model_dump_json().encode()) for part in parts)
    labels = "".join(model.labels).encode()
    return (1.5 * described + 4 * len(labels) + 350 * len(model.labels) + 4000) / 1e6
