import json
import os
import subprocess
from functools import cache

import numpy as np
import onnx
import pytest

from regrow.export.graph import ML
from regrow.export.packing import packed
from regrow.export.profiles import profiles_for
from regrow.export.runtime import open_session

RUNTIMES = [path for path in os.environ.get("REGROW_RUNTIMES", "").split(os.pathsep) if path]
RUN_ELSEWHERE = """
import json, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
names = [output.name for output in session.get_outputs()]
def run(feed):
    feed = {name: numpy.array(values, dtype).reshape(shape) for name, (values, dtype, shape) in feed.items()}
    return dict(zip(names, map(pack, session.run(None, feed))))
def pack(array):
    return array.tolist(), str(array.dtype), array.shape
json.dump([run(feed) for feed in json.load(sys.stdin)], sys.stdout)
"""


@cache
def runtime_of(python):
    script = "from importlib.metadata import version; print(version('onnxruntime'))"
    return subprocess.check_output([python, "-c", script], text=True).strip()


@pytest.fixture(params=RUNTIMES or [None], ids=lambda path: path or "none")
def other_python(request):
    """An interpreter with only numpy and some onnxruntime, from REGROW_RUNTIMES."""
    return request.param or pytest.skip("REGROW_RUNTIMES is not set")


@pytest.fixture
def run():
    """Check a model against the ONNX standard, and give its outputs by name."""

    def run(model, threads=None, **feed):
        onnx.checker.check_model(model, full_check=True)
        outputs = open_session(model.SerializeToString(), threads).run(None, feed)
        return dict(zip([output.name for output in model.graph.output], outputs, strict=True))

    return run


@pytest.fixture
def run_elsewhere(other_python, tmp_path):
    """Give a model's outputs by name for each feed, on another onnxruntime."""

    def run(model, feeds):
        is_lean = any((each.domain, each.version) == (ML, 5) for each in model.opset_import)
        if is_lean and "lean" not in profiles_for(runtime_of(other_python)):
            pytest.skip("the runtime is older than the profile")
        (tmp_path / "model.onnx").write_bytes(packed(model))
        sent = [{name: (a.tolist(), str(a.dtype), a.shape) for name, a in feed.items()} for feed in feeds]
        command = [other_python, "-c", RUN_ELSEWHERE, tmp_path / "model.onnx"]
        done = subprocess.run(command, input=json.dumps(sent), stdout=subprocess.PIPE, text=True, check=True)
        return [
            {name: np.array(values, dtype).reshape(shape) for name, (values, dtype, shape) in outputs.items()}
            for outputs in json.loads(done.stdout)
        ]

    return run
