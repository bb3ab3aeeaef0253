"""The regression forest as ONNX operators: the leaves' models, their mean, and the interval around it."""

from collections.abc import Callable

import numpy as np

from regrow.errors import InputError
from regrow.export.chunks import in_chunks
from regrow.export.graph import Graph
from regrow.forests.nodes import Trees
from regrow.forests.nonlinear.answers import Lines
from regrow.forests.nonlinear.ensemble import narrowed
from regrow.forests.nonlinear.intervals import DISAGREEMENT, LEAST_SPREAD
from regrow.forests.nonlinear.models import Networks, Regressors, storage_for
from regrow.forests.nonlinear.regressor import NonlinearForestRegressor

# The weights gathered for one chunk of rows: few enough to stay in the processor's cache.
_WEIGHTS_A_CHUNK = 2**18
_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "relu": "Relu", "tanh": "Tanh"}


def check_exportable(estimator: NonlinearForestRegressor) -> None:
    """Refuse settings that have no ONNX form. The estimator need not be fitted."""
    if storage_for(estimator.leaf_model) is Regressors:
        raise InputError(
            f"{type(estimator.leaf_model).__name__} leaves cannot be exported, as the ONNX file holds only "
            "a fixed set of weights for each leaf: use ridge, linear or MLP leaves."
        )
    if getattr(estimator, "softness_", estimator.softness):
        raise InputError(
            "Soft splits cannot be exported, as ONNX trees send a row to one leaf only: set softness to 0."
        )


def add_regressor(
    graph: Graph,
    estimator: NonlinearForestRegressor,
    features: str,
    find_leaves: Callable[[Graph, Trees, str], str],
) -> None:
    """Add the outputs `prediction`, `lower` and `upper`. `features` is raw float64 [rows, features]."""
    check_exportable(estimator)

    def summarise(body: Graph, rows: str) -> str:
        readings = body.cast(body.op("Sub", rows, estimator.offsets_), np.float32)
        leaves = find_leaves(body, estimator.trees_, readings)
        return _mean_and_spread(body, estimator, leaves, _leaf_inputs(body, estimator, readings))

    weights_a_row = estimator.leaf_models_[0].shape[1] * (len(estimator.trees_.starts) - 1)
    summary = in_chunks(graph, [features], summarise, rows=min(_WEIGHTS_A_CHUNK // weights_a_row + 1, 128))
    scaled = graph.op("Mul", summary, estimator.target_scale_ * np.array([1, estimator.calibration_.factor]))
    mean, half_width = (graph.op("Gather", scaled, np.int64(column), axis=1) for column in (0, 1))
    prediction = graph.op("Add", mean, np.float64(estimator.target_centre_))
    graph.output("prediction", prediction, np.float64, ["rows"])
    graph.output("lower", graph.op("Sub", prediction, half_width), np.float64, ["rows"])
    graph.output("upper", graph.op("Add", prediction, half_width), np.float64, ["rows"])


def _leaf_inputs(graph: Graph, estimator: NonlinearForestRegressor, readings: str) -> str:
    scaling = estimator.scaling_.select(estimator.leaf_columns_)
    values = graph.cast(graph.op("Gather", readings, estimator.leaf_columns_, axis=1), np.float64)
    values = graph.op("Min", graph.op("Max", values, scaling.low), scaling.high)
    return graph.op("Div", graph.op("Sub", values, scaling.centres), scaling.scales)


def _mean_and_spread(graph: Graph, estimator: NonlinearForestRegressor, leaves: str, inputs: str) -> str:
    """From leaves [rows, trees] and inputs [rows, columns] to [rows, 2]."""
    models = estimator.leaf_models_
    if isinstance(models, Networks):
        answers = _run_networks(graph, models, leaves, inputs)
    else:
        assert isinstance(models, Lines)
        answers = _run_lines(graph, models, leaves, inputs)
    low, high, noise = (_look_up(graph, table, leaves) for table in estimator.leaves_)
    answers = graph.op("Min", graph.op("Max", answers, low), high)
    mean, noise = _over_trees(graph, answers), _over_trees(graph, noise)
    apart = graph.op("Sub", answers, mean)
    scatter = graph.op("Mul", _over_trees(graph, graph.op("Mul", apart, apart)), np.float64(DISAGREEMENT))
    variance = graph.op("Add", scatter, graph.op("Mul", noise, noise))
    spread = graph.op("Sqrt", graph.op("Max", variance, np.float64(LEAST_SPREAD**2)))
    return graph.op("Concat", mean, spread, axis=1)


def _run_lines(graph: Graph, lines: Lines, leaves: str, inputs: str) -> str:
    column = graph.op("Unsqueeze", inputs, np.array([2]))
    products = graph.op("MatMul", _look_up(graph, lines.slopes, leaves), column)
    return graph.op("Add", graph.op("Flatten", products, axis=1), _look_up(graph, lines.intercepts, leaves))


def _run_networks(graph: Graph, networks: Networks, leaves: str, inputs: str) -> str:
    # Older runtimes have activations for float32 only.
    values = graph.op("Unsqueeze", graph.cast(inputs, np.float32), np.array([1, 2]))
    for depth, (matrices, biases) in enumerate(networks.layers()):
        if depth:
            values = graph.op(_ACTIVATIONS[networks.activation], values)
        products = graph.op("MatMul", values, graph.op("Gather", matrices, leaves))
        values = graph.op("Add", products, graph.op("Gather", biases, leaves))
    return graph.cast(graph.op("Flatten", values, axis=1), np.float64)


def _look_up(graph: Graph, table: np.ndarray, leaves: str) -> str:
    """Each leaf's entry, as float64. Widening after the look-up keeps the table narrow in memory too."""
    return graph.cast(graph.op("Gather", narrowed(table), leaves), np.float64)


def _over_trees(graph: Graph, values: str) -> str:
    return graph.op("ReduceMean", values, axes=[1])
