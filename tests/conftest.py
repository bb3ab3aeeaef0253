import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# The tests must not find, or write to, the developer's own Prefect server.
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="regrow-prefect-")
os.environ.pop("PREFECT_API_URL", None)

# Tests run side by side, and on their small matrices more threads only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import regrow  # noqa: F401  (turns off telemetry before a test imports Prefect or onnxruntime)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets named by REGROW_DATA. Tests that need it skip without it."""
    folder = os.environ.get("REGROW_DATA")
    if not folder:
        pytest.skip("REGROW_DATA is not set")
    return Path(folder).resolve()
