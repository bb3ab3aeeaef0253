"""The regression forest as ONNX operators: the leaves' models, their mean, and the interval around it."""

from collections.abc import Callable

import numpy as np

from regrow.errors import InputError
from regrow.export.chunks import in_chunks
from regrow.export.graph import Graph
from regrow.export.readings import add_readings
from regrow.export.soft import add_starts, with_directions
from regrow.forests.nodes import Trees
from regrow.forests.nonlinear.answers import Lines
from regrow.forests.nonlinear.inputs import Inputs
from regrow.forests.nonlinear.intervals import DISAGREEMENT, LEAST_SPREAD
from regrow.forests.nonlinear.models import Networks, Regressors, storage_for
from regrow.forests.nonlinear.regressor import NonlinearForestRegressor
from regrow.forests.nonlinear.scaling import narrowed
from regrow.forests.nonlinear.soft import REACH

# The weights gathered for one chunk of rows: few enough to stay in the processor's cache.
_WEIGHTS_A_CHUNK = 2**18
_MOST_ROWS_A_CHUNK = 256
# float32 is quicker, and will do if no leaf's terms add up to more than this many of the target's deviations.
_LARGEST_FOR_FLOAT32 = 100
_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "relu": "Relu", "tanh": "Tanh"}


def check_exportable(estimator: NonlinearForestRegressor) -> None:
    """Refuse settings that have no ONNX form. The estimator need not be fitted."""
    if storage_for(estimator.leaf_model) is Regressors:
        raise InputError(
            f"{type(estimator.leaf_model).__name__} leaves cannot be exported, as the ONNX file holds only "
            "a fixed set of weights for each leaf: use ridge, linear or MLP leaves."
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
        return _mean_and_spread(
            body, *_answers(body, estimator, add_readings(body, estimator, rows), find_leaves)
        )

    soft, n_trees = estimator.soft_trees_, len(estimator.trees_.starts) - 1
    weights_a_row = estimator.leaf_models_[0].shape[1] * n_trees + soft.weights[:, :, 0].size
    summary = in_chunks(
        graph, [features], summarise, rows=min(_WEIGHTS_A_CHUNK // weights_a_row + 1, _MOST_ROWS_A_CHUNK)
    )
    scaled = graph.op(
        "Mul",
        graph.cast(summary, np.float64),
        estimator.target_scale_ * np.array([1, estimator.calibration_.factor]),
    )
    mean, half_width = (graph.op("Gather", scaled, np.int64(column), axis=1) for column in (0, 1))
    prediction = graph.op("Add", mean, np.float64(estimator.target_centre_))
    graph.output("prediction", prediction, np.float64, ["rows"])
    graph.output("lower", graph.op("Sub", prediction, half_width), np.float64, ["rows"])
    graph.output("upper", graph.op("Add", prediction, half_width), np.float64, ["rows"])


def _answers(
    graph: Graph,
    estimator: NonlinearForestRegressor,
    readings: str,
    find_leaves: Callable[[Graph, Trees, str], str],
) -> tuple[str, str]:
    """Each tree's answer and its leaf's noise, as float32 [rows, trees]."""
    soft, trees, compared, terms = estimator.soft_trees_, estimator.trees_, readings, []
    if soft.n_splits:
        soft_inputs = _inputs(graph, estimator.inputs_of(soft.columns), readings)
        soft_inputs = graph.op("Min", graph.op("Max", soft_inputs, np.float64(-REACH)), np.float64(REACH))
    if soft.n_directions:
        trees, compared = with_directions(
            graph, soft, trees, readings, len(estimator.scaling_.centres), soft_inputs
        )
    if soft.share:
        terms.append(add_starts(graph, soft, soft_inputs, len(trees.starts) - 1))
    leaves = find_leaves(graph, trees, compared)
    listed, shape = graph.op("Flatten", leaves, axis=0), np.array([-1, len(trees.starts) - 1])

    def look_up(table: np.ndarray) -> str:
        """GatherElements is several times as quick as Gather at single numbers."""
        found = graph.op("GatherElements", narrowed(table)[None], listed, axis=1)
        return graph.op("Reshape", graph.cast(found, np.float32), shape)

    models = estimator.leaf_models_
    if len(estimator.leaf_columns_):
        values = _inputs(graph, estimator.inputs_of(estimator.leaf_columns_), readings)
        if isinstance(models, Networks):
            answers = _run_networks(graph, models, leaves, values)
        else:
            assert isinstance(models, Lines)
            answers = _run_lines(graph, models, leaves, values, look_up(models.intercepts))
        low, high = map(look_up, estimator.leaves_[:2])
        terms.append(graph.op("Min", graph.op("Max", answers, low), high))
    elif isinstance(models, Lines):
        terms.append(look_up(models.intercepts.clip(*estimator.leaves_[:2])))
    return graph.op("Sum", *terms), look_up(estimator.leaves_.noise)


def _inputs(graph: Graph, inputs: Inputs, readings: str) -> str:
    """As `Inputs.read`, in float64."""
    columns, scaling, logarithms = inputs
    values = graph.cast(graph.op("Gather", readings, columns, axis=1), np.float64)
    values = graph.op("Min", graph.op("Max", values, scaling.low), scaling.high)
    values = graph.op("Div", graph.op("Sub", values, scaling.centres), scaling.scales)
    if not len(logarithms.columns):
        return values
    skewed = graph.op("Gather", values, logarithms.columns, axis=1)
    distances = graph.op("Div", graph.op("Sub", skewed, logarithms.origins), logarithms.widths)
    sizes = graph.op("Log", graph.op("Add", graph.op("Abs", distances), np.float64(1)))
    centred = graph.op("Sub", graph.op("Mul", graph.op("Sign", distances), sizes), logarithms.centres)
    return graph.op("Concat", values, graph.op("Div", centred, logarithms.scales), axis=1)


def _mean_and_spread(graph: Graph, answers: str, noise: str) -> str:
    """As [rows, 2]."""
    mean, noise = _over_trees(graph, answers), _over_trees(graph, noise)
    apart = graph.op("Sub", answers, mean)
    scatter = graph.op("Mul", _over_trees(graph, graph.op("Mul", apart, apart)), np.float32(DISAGREEMENT))
    variance = graph.op("Add", scatter, graph.op("Mul", noise, noise))
    spread = graph.op("Sqrt", graph.op("Max", variance, np.float32(LEAST_SPREAD**2)))
    return graph.op("Concat", mean, spread, axis=1)


def _run_lines(graph: Graph, lines: Lines, leaves: str, inputs: str, intercepts: str) -> str:
    """Steep slopes on collinear columns nearly cancel, which only float64 can follow."""
    dtype = np.float32 if abs(lines.slopes).sum(axis=1).max() < _LARGEST_FOR_FLOAT32 else np.float64
    row = graph.op("Unsqueeze", graph.cast(inputs, dtype), np.array([2]))
    # Widening after the look-up keeps the table narrow in memory too.
    products = graph.op("MatMul", graph.cast(graph.op("Gather", narrowed(lines.slopes), leaves), dtype), row)
    sums = graph.op("Add", graph.op("Flatten", products, axis=1), graph.cast(intercepts, dtype))
    return graph.cast(sums, np.float32)


def _run_networks(graph: Graph, networks: Networks, leaves: str, inputs: str) -> str:
    # Older runtimes have activations for float32 only.
    values = graph.op("Unsqueeze", graph.cast(inputs, np.float32), np.array([1, 2]))
    for depth, (matrices, biases) in enumerate(networks.layers()):
        if depth:
            values = graph.op(_ACTIVATIONS[networks.activation], values)
        products = graph.op("MatMul", values, graph.op("Gather", matrices, leaves))
        values = graph.op("Add", products, graph.op("Gather", biases, leaves))
    return graph.op("Flatten", values, axis=1)


def _over_trees(graph: Graph, values: str) -> str:
    return graph.op("ReduceMean", values, axes=[1])
