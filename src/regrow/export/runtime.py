"""Running an exported model, and measuring what it will cost a device."""

import time
from typing import NamedTuple

import numpy as np
import onnxruntime

from regrow.export.memory import memory_after_load
from regrow.export.session import open_session

__all__ = ["Footprint", "latency_ms", "measure", "open_session"]

_MB = 1e6
_TIMED_CALLS = 200
_TIMED_SECONDS = 0.25


class Footprint(NamedTuple):
    size_mb: float
    memory_mb: float | None
    latency_ms: float


def measure(model: bytes, inputs: dict[str, np.ndarray], memory: bool) -> Footprint:
    """The file's size, the median time for one of these rows on one thread and, if asked, the memory."""
    memory_mb = memory_after_load(model).model / _MB if memory else None
    return Footprint(len(model) / _MB, memory_mb, latency_ms(open_session(model, threads=1), inputs))


def latency_ms(session: onnxruntime.InferenceSession, inputs: dict[str, np.ndarray]) -> float:
    windows = inputs.get("windows")
    count = len(next(iter(inputs.values())) if windows is None else windows)
    seconds: list[float] = []
    # Different rows, since one row repeated would find its whole path in the processor's cache.
    for row in np.arange(_TIMED_CALLS) % count:
        first, last = (row, row) if windows is None else windows[row]
        feed = {name: values[first : last + 1] for name, values in inputs.items()}
        if windows is not None:
            feed["windows"] = windows[row : row + 1] - first
        began = time.perf_counter()
        session.run(None, feed)
        seconds.append(time.perf_counter() - began)
        if sum(seconds[1:]) > _TIMED_SECONDS:
            break
    return 1000 * float(np.median(seconds))
