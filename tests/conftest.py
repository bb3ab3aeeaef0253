import os
from pathlib import Path

import pytest
from hypothesis import settings

import regrow  # noqa: F401  (turns off telemetry before a test imports Prefect or onnxruntime)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets named by REGROW_DATA. Tests that need it skip without it."""
    folder = os.environ.get("REGROW_DATA")
    if not folder:
        pytest.skip("REGROW_DATA is not set")
    return Path(folder)
