"""Running an exported model, and measuring what it will cost a device."""

import time

import numpy as np
import onnxruntime

from regrow.export.session import open_session

__all__ = ["latency_ms", "open_session"]

_TIMED_CALLS = 200
_TIMED_SECONDS = 0.25


def latency_ms(session: onnxruntime.InferenceSession, inputs: dict[str, np.ndarray]) -> float:
    """The median time for one of these rows."""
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
