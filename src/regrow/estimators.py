"""The public estimators: forests and transformers, which skl2onnx can convert."""

from functools import partial
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from regrow import transformers
from regrow.forests import selection
from regrow.forests.extra_trees import classifier as extra_trees
from regrow.forests.id3 import classifier as id3
from regrow.forests.nonlinear import regressor as nonlinear


def _register(kind: type, skl2onnx: ModuleType) -> None:
    from regrow.export import pipelines

    pipelines.register(kind)


class Convertible:
    """An estimator that is registered with skl2onnx as soon as both are imported, in either order.

    Wrappers such as VotingClassifier convert only registered types, and skl2onnx takes seconds to import.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_post_import_hook(partial(_register, cls), "skl2onnx")


class IncrementalExtraTreesClassifier(Convertible, extra_trees.IncrementalExtraTreesClassifier):
    __doc__ = extra_trees.IncrementalExtraTreesClassifier.__doc__


class ID3ForestClassifier(Convertible, id3.ID3ForestClassifier):
    __doc__ = id3.ID3ForestClassifier.__doc__


class NonlinearForestRegressor(Convertible, nonlinear.NonlinearForestRegressor):
    __doc__ = nonlinear.NonlinearForestRegressor.__doc__


class OOBFeatureSelector(Convertible, selection.OOBFeatureSelector):
    __doc__ = selection.OOBFeatureSelector.__doc__


class RelationFeatures(Convertible, transformers.RelationFeatures):
    __doc__ = transformers.RelationFeatures.__doc__


class HistoryFeatures(Convertible, transformers.HistoryFeatures):
    __doc__ = transformers.HistoryFeatures.__doc__
