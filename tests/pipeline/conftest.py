import shutil

import pytest

from tests.plant import Plant, first_rows


@pytest.fixture(autouse=True)
def _files_settle_at_once(monkeypatch):
    monkeypatch.setattr("regrow.store.inbox.SETTLE_SECONDS", 0)


@pytest.fixture
def plant(tmp_path):
    """No model yet."""
    return Plant(tmp_path)


@pytest.fixture(scope="session")
def _first_version(tmp_path_factory):
    plant = Plant(tmp_path_factory.mktemp("first"))
    plant.train(plant.save(first_rows(), "first.csv"))
    return plant.model


@pytest.fixture
def trained(plant, _first_version):
    """Version 1, which knows normal, bearing and gear from 150 rows each. Being a copy, it has been moved."""
    shutil.copytree(_first_version, plant.model)
    return plant
