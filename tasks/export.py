"""Write the candidate as ONNX, in the first profile that fits the device."""

from typing import NamedTuple

from regrow.errors import InputError
from regrow.export.columns import add_encoding
from regrow.export.convert import add_estimator
from regrow.export.graph import Graph
from regrow.export.profiles import PROFILES, profiles_for
from regrow.export.runtime import measure
from regrow.preprocessing.cells import thinned
from regrow.preprocessing.encode import graph_inputs
from regrow.schemas.gates import Gate
from regrow.schemas.settings import DeviceSettings
from regrow.tasks.plan import Candidate
from regrow.tasks.step import step
from regrow.wording import listed

_TIMED_ROWS = 200


class Export(NamedTuple):
    model: bytes
    profile: str
    gates: list[Gate]  # one for each budget that the user has set
    advice: str = ""

    @property
    def load(self) -> float:
        """How many times over its tightest budget the file is."""
        return max(((gate.after or 0) / (gate.before or 1) for gate in self.gates), default=0)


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


@step("Exporting")
def export(candidate: Candidate) -> Export:
    settings, tried = candidate.plan.settings, []
    for profile in device_profiles(settings.device):
        graph = Graph()
        features = add_encoding(graph, candidate.encoding)
        add_estimator(graph, candidate.forest, features, profile, candidate.labels or None)
        model = graph.model().SerializeToString()
        tried.append(Export(model, profile, _device_gates(candidate, model, profile)))
        if tried[-1].load <= 1:
            return tried[-1]
    nearest = min(tried, key=lambda each: each.load)
    # A tenth is spared, because part of the cost does not shrink with the trees.
    trees = int(0.9 * settings.n_estimators / nearest.load)
    advice = (
        f"About {trees} trees would fit: set n_estimators = {trees}."
        if trees
        else "Not even one tree fits: set max_depth."
    )
    return nearest._replace(advice=advice)


def _device_gates(candidate: Candidate, model: bytes, profile: str) -> list[Gate]:
    device = candidate.plan.settings.device
    if not (device.max_size_mb or device.max_memory_mb or device.max_latency_ms):
        return []
    plan = candidate.plan
    # Different rows, since one row over and over would stay in the cache.
    some = candidate.trained[thinned(len(candidate.trained), _TIMED_ROWS)]
    rows = plan.inputs(some, plan.columns, plan.window)
    footprint = measure(model, graph_inputs(rows, candidate.encoding), memory=bool(device.max_memory_mb))
    figures = {
        "size": (device.max_size_mb, footprint.size_mb + _manifest_allowance_mb(candidate), "MB"),
        "memory": (device.max_memory_mb, footprint.memory_mb or 0, "MB"),
        "latency": (device.max_latency_ms, footprint.latency_ms, "ms a row"),
    }
    return [
        Gate(
            name=f"device {name}",
            result="pass" if figure <= budget else "fail",
            before=budget,
            after=figure,
            detail=f"budget and figure in {unit}; profile {profile}",
        )
        for name, (budget, figure, unit) in figures.items()
        if budget
    ]


def _manifest_allowance_mb(candidate: Candidate) -> float:
    """The manifest joins the file after the gates, because it records them. This is more than it takes."""
    plan, labels = candidate.plan, "".join(candidate.labels).encode()
    parts = (candidate.encoding, plan.columns, plan.columns, plan.settings)
    described = sum(len(part.model_dump_json().encode()) for part in parts)
    return (2 * described + 3 * len(labels) + 250 * len(candidate.labels) + 3000) / 1e6
