"""Forests that learn new faults, and the pipeline that ships them as ONNX."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Prefect and onnxruntime report out unless told not to before they are imported.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")

if TYPE_CHECKING:
    from regrow.export.convert import to_onnx
    from regrow.forests.extra_trees.classifier import IncrementalExtraTreesClassifier
    from regrow.forests.id3.classifier import ID3ForestClassifier
    from regrow.forests.nonlinear.regressor import NonlinearForestRegressor
    from regrow.forests.selection import OOBFeatureSelector

__all__ = [
    "ID3ForestClassifier",
    "IncrementalExtraTreesClassifier",
    "NonlinearForestRegressor",
    "OOBFeatureSelector",
    "to_onnx",
]

# Loaded on first use, so that `regrow status` and `regrow predict` never pay for numba.
_HOMES = {
    "ID3ForestClassifier": "regrow.forests.id3.classifier",
    "IncrementalExtraTreesClassifier": "regrow.forests.extra_trees.classifier",
    "NonlinearForestRegressor": "regrow.forests.nonlinear.regressor",
    "OOBFeatureSelector": "regrow.forests.selection",
    "to_onnx": "regrow.export.convert",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'regrow' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
