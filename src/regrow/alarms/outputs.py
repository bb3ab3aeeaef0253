"""A classifier's outputs in the graph."""

from typing import TYPE_CHECKING

import numpy as np

from regrow.alarms.confidence import add_sharpened
from regrow.alarms.margins import add_faulty
from regrow.alarms.monitor import add_distance
from regrow.alarms.unknown import add_scaled
from regrow.schemas.facts import Answering
from regrow.stages.chain import InGraph

if TYPE_CHECKING:
    from regrow.export.graph import Graph

_BLIND = np.float32(1000)  # added to the novelty of a row that lacks sensors; any threshold is far below it


def add_outputs(
    graph: "Graph",
    shares: str,
    novelty: str,
    sent: InGraph,
    labels: list[str],
    answering: Answering,
    threshold: float,
) -> None:
    place = graph.op("ArgMax", shares, axis=1, keepdims=0)
    novelty = add_scaled(graph, novelty, place, answering.novelty_scales)
    if answering.margins:
        healthy = labels.index(answering.healthy or "")
        faulty = add_faulty(graph, shares, healthy, np.array(answering.margins, np.float32))
        place = graph.op("Where", faulty, place, np.int64(healthy))
        if monitor := answering.monitor:  # it alone judges the rows that no fault explains
            distance = add_distance(graph, monitor, sent.numbers, sent.missing_numbers)
            scaled = graph.cast(graph.op("Mul", distance, np.float64(threshold / monitor.limit)), np.float32)
            novelty = graph.op("Where", faulty, novelty, scaled)
    missing = graph.op("MatMul", sent.gaps, np.array(list(answering.reliance.values()), np.float32))
    novelty = graph.op("Add", novelty, graph.op("Mul", graph.op("Floor", missing), _BLIND))
    graph.output("label", graph.op("Gather", np.array(labels, object), place), object, ["rows"])
    probabilities = graph.rename_last(add_sharpened(graph, shares, answering.power), "probabilities")
    graph.output("probabilities", probabilities, np.float32, ["rows", len(labels)])
    graph.output("novelty", novelty, np.float32, ["rows"])
    if answering.margins:
        unknown = graph.op("Greater", graph.cast(novelty, np.float64), np.float64(threshold))
        graph.output("alarm", graph.op("Or", faulty, unknown), bool, ["rows"])
