"""What a file would cost the device, against its budgets."""

import json

import numpy as np

from regrow.errors import InputError
from regrow.export.memory import memory_after_load
from regrow.export.profiles import PROFILES, profiles_for
from regrow.export.runtime import latency_ms, open_session
from regrow.rules.class_gates import result_of
from regrow.schemas.dataset import Dataset
from regrow.schemas.settings import DeviceSettings
from regrow.schemas.verdict import Check, Gate
from regrow.signals.front import sent_numbers
from regrow.stages.inputs import graph_inputs
from regrow.tasks.model import Model
from regrow.wording import listed

_MB, _NOISE_WINDOWS = 1e6, 8
_MOST_FOR_THE_MANIFEST = 0.05  # of the budget for size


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


def device_gates(model: Model, some: Dataset, content: bytes, profile: str) -> list[Gate]:
    device = model.settings.device

    def size() -> float:
        return len(content) / _MB + _manifest_mb(model, some, has_brief_manifest(model, some))

    checks = {
        Check.DEVICE_SIZE: (device.max_size_mb, "MB", size),
        Check.DEVICE_MEMORY: (device.max_memory_mb, "MB", lambda: memory_after_load(content).model / _MB),
        Check.DEVICE_LATENCY: (
            device.max_latency_ms,
            "ms a row",
            lambda: latency_ms(open_session(content, threads=1), _feed(model, some)),
        ),
    }
    return [
        Gate(
            code=code,
            result=result_of((figure := measure()) > budget, True),
            before=budget,
            after=figure,
            is_share=False,
            detail=f"budget and figure in {unit}; profile {profile}",
        )
        for code, (budget, unit, measure) in checks.items()
        if budget
    ]


def load_of(gates: list[Gate]) -> float:
    """How many times its tightest budget a file takes."""
    return max(((gate.after or 0) / (gate.before or 1) for gate in gates), default=0)


def has_brief_manifest(model: Model, dataset: Dataset) -> bool:
    budget = model.settings.device.max_size_mb
    return bool(budget and _manifest_mb(model, dataset, brief=False) > _MOST_FOR_THE_MANIFEST * budget)


def _manifest_mb(model: Model, dataset: Dataset, brief: bool) -> float:
    """The manifest joins the file after the gates, because it records them. This is more than it takes."""
    inputs, signal = model.chain.inputs, dataset.signal
    if brief:
        sent = [name for name in inputs.input_names if not (signal and name in signal.features)]
        lists: list[object] = [[{"name": name} for name in inputs.input_names], sent, model.labels]
        lists += [dataset.window and dataset.window.lags, signal and signal.model_dump(exclude={"features"})]
        return (len(json.dumps(lists, separators=(",", ":"))) + 400) / _MB
    parts = [
        inputs,
        *(each for each in model.chain.stages.values() if not each.for_the_forest),
        *[dataset.columns] * (3 if signal else 2),
        model.settings,
        model.answering.model_copy(update={"monitor": None}),
    ]
    described = sum(len(part.model_dump_json().encode()) for part in parts)
    labels = "".join(model.labels).encode()
    return (1.5 * described + 4 * len(labels) + 350 * len(model.labels) + 4000) / _MB
