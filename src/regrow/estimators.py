"""The public estimators: forests and transformers, with the methods by which skl2onnx converts them."""

from collections.abc import Callable
from types import ModuleType

from regrow import transformers
from regrow.forests import selection
from regrow.forests.extra_trees import classifier as extra_trees
from regrow.forests.id3 import classifier as id3
from regrow.forests.nonlinear import regressor as nonlinear


def _pipelines() -> ModuleType:
    from regrow.export import pipelines  # only a conversion pays for importing skl2onnx

    return pipelines


class Convertible:
    """An estimator that skl2onnx converts without having been told of it."""

    def onnx_parser(self) -> Callable:
        return _pipelines().parser_for(self)

    def onnx_shape_calculator(self) -> Callable:
        return _pipelines().keep_shapes

    def onnx_converter(self) -> Callable:
        return _pipelines().convert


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
