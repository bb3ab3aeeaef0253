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
    from regrow.estimators import (
        HistoryFeatures,
        ID3ForestClassifier,
        IncrementalExtraTreesClassifier,
        NonlinearForestRegressor,
        OOBFeatureSelector,
        RelationFeatures,
    )
    from regrow.export.convert import to_onnx
    from regrow.forests.shapley import shap_values

__all__ = [
    "HistoryFeatures",
    "ID3ForestClassifier",
    "IncrementalExtraTreesClassifier",
    "NonlinearForestRegressor",
    "OOBFeatureSelector",
    "RelationFeatures",
    "shap_values",
    "to_onnx",
]
_HOMES = {"shap_values": "regrow.forests.shapley", "to_onnx": "regrow.export.convert"}


def __getattr__(name: str) -> Any:
    """Load on first use, so that `regrow status` and `regrow predict` never pay for numba."""
    if name not in __all__:
        raise AttributeError(f"module 'regrow' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "regrow.estimators")), name)


def __dir__() -> list[str]:
    return __all__
