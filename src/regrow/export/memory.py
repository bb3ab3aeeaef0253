"""The memory that a model takes, measured in a process of its own."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from regrow.export.session import open_session


class Memory(NamedTuple):
    """Resident bytes: what onnxruntime takes for its first session of any kind, and what the model adds."""

    runtime: int
    model: int


def memory_after_load(model: bytes) -> Memory:
    child = subprocess.run([sys.executable, "-m", __name__], input=model, stdout=subprocess.PIPE, check=True)
    runtime, added = map(int, child.stdout.split())
    # A small model may fit in memory that the process had already freed.
    return Memory(runtime, max(added, len(model)))


def _load_and_report() -> None:
    import psutil
    from onnxruntime.datasets import get_example

    sessions = []
    for read in (Path(get_example("sigmoid.onnx")).read_bytes, sys.stdin.buffer.read):
        before = psutil.Process().memory_info().rss
        sessions.append(open_session(read(), threads=1))
        print(psutil.Process().memory_info().rss - before)


if __name__ == "__main__":
    _load_and_report()
