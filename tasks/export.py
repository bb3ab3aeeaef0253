"""Write a model as ONNX, in the first profile that fits the device."""

from dataclasses import replace
from typing import NamedTuple

from regrow.errors import InputError
from regrow.export.graph import Graph
from regrow.export.profiles import PROFILES, profiles_for
from regrow.export.runtime import measure
from regrow.prediction import run_onnx
from regrow.rules.class_gates import result_of
from regrow.schemas.dataset import Dataset
from regrow.schemas.settings import DeviceSettings
from regrow.schemas.verdict import Check, Gate
from regrow.stages.inputs import graph_inputs
from regrow.tasks.model import Model
from regrow.tasks.step import task
from regrow.wording import listed

_CHECKED_ROWS = 2000


class Candidate(NamedTuple):
    """A model with its file, not yet judged."""

    dataset: Dataset
    model: Model
    onnx: bytes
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
    for profile in device_profiles(model.settings.device):
        graph = Graph()
        model.kind.to_onnx(graph, forest, model.chain, profile, model.labels, model.answering)
        content = graph.model().SerializeToString()
        gates = _device_gates(model, some, content, profile)
        load = max(((gate.after or 0) / (gate.before or 1) for gate in gates), default=0)
        tried.append(Candidate(dataset, model, content, profile, gates, load))
        if load <= 1:
            break
    best = min(tried, key=lambda each: each.load)
    outputs = run_onnx(best.onnx, some.sent, model.chain.inputs)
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


def _device_gates(model: Model, some: Dataset, content: bytes, profile: str) -> list[Gate]:
    device = model.settings.device
    if not device.has_budget:
        return []
    footprint = measure(
        content, graph_inputs(some.sent, model.chain.inputs), memory=bool(device.max_memory_mb)
    )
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
        *[dataset.columns] * 2,
        model.settings,
        model.answering.model_copy(update={"monitor": None}),
    ]
    described = sum(len(part.model_dump_json().encode()) for part in parts)
    labels = "".join(model.labels).encode()
    return (1.5 * described + 4 * len(labels) + 350 * len(model.labels) + 4000) / 1e6
