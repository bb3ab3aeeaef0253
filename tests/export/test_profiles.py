import subprocess
import sys

import numpy as np
import pytest

from regrow.errors import InputError
from regrow.export import compact, fast
from regrow.export.graph import Graph
from regrow.export.memory import memory_after_load
from regrow.export.profiles import DEFAULT, PROFILES, profiles_for
from regrow.export.runtime import latency_ms, open_session
from tests.export.random_forests import N_FEATURES, random_trees, rows_at_thresholds


@pytest.mark.parametrize("runtime", ["1.16", "1.16.3", "1.20.1"])
def test_the_oldest_runtimes_get_the_default_first(runtime):
    assert profiles_for(runtime)[0] == DEFAULT
    assert set(profiles_for(runtime)) == set(PROFILES) - {"lean"}


@pytest.mark.parametrize("runtime", ["1.21.0", "1.100", "2.0"])
def test_newer_runtimes_get_the_newer_operator_first(runtime):
    assert profiles_for(runtime) == ["lean", *profiles_for("1.16")]


@pytest.mark.parametrize("runtime", ["1.15.1", "1.9", "0.20"])
def test_older_runtimes_get_nothing(runtime):
    assert profiles_for(runtime) == []


@pytest.mark.parametrize("runtime", ["", "latest", "1", "1.16x"])
def test_a_malformed_version_is_explained(runtime):
    with pytest.raises(InputError, match="not an onnxruntime version"):
        profiles_for(runtime)


@pytest.mark.parametrize(
    "module", ["regrow.export.profiles", "regrow.export.runtime", "regrow.delivery.ship"]
)
def test_what_the_commands_import_is_light(module):
    script = f"import sys, {module}; print(*{{'numba', 'onnx', 'sklearn', 'pandas'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_the_footprint_tells_the_profiles_apart():
    random = np.random.default_rng(0)
    trees = random_trees(random, [2000] * 15)
    inputs = {"X": rows_at_thresholds(random, trees, 3)}
    models = []
    for encoding in (fast, compact):
        graph = Graph()
        leaves = encoding.find_leaves(graph, trees, graph.input("X", np.float32, ["rows", N_FEATURES]))
        graph.output("leaves", leaves, np.int64, ["rows", 15])
        models.append(graph.model().SerializeToString())
    large, small = (memory_after_load(model).model for model in models)
    assert large > 3 * small >= 3 * len(models[1])
    assert latency_ms(open_session(models[0]), inputs) > 0
