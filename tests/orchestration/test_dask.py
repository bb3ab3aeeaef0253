import os
import shutil
import signal
import subprocess
import sys

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

from regrow import ID3ForestClassifier, IncrementalExtraTreesClassifier, NonlinearForestRegressor
from tests.orchestration.conftest import wait_for
from tests.plant import SENSORS, Plant, curve, first_rows, rows

pytestmark = pytest.mark.xdist_group("server")
SITES = int(os.environ.get("REGROW_SITES", "8"))


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client


def test_a_fleet_survives_a_broken_folder_and_a_killed_worker(server, client, plant):
    plant.drop(rows("cavitation"), "new.csv")
    fleet = [Plant(plant.home / f"site{number}") for number in range(SITES + 1)]
    for member in fleet:
        shutil.copytree(plant.model, member.model)
    broken = fleet.pop(3)
    (broken.model / "ledger").write_bytes(b"")
    models = [member.model for member in [broken, *fleet]]
    command = [sys.executable, "-m", "regrow", "fleet", *models, "--scheduler", client.scheduler.address]
    victim = next(iter(client.run(os.getpid).values()))

    def done():
        return sum(member.folder.version == 2 for member in fleet)

    with subprocess.Popen(command, env=server.environment, stdout=subprocess.PIPE, text=True) as run:
        wait_for(lambda: done() >= 2 or run.poll() is not None)
        os.kill(victim, signal.SIGKILL)
        assert done() < SITES
        output = run.communicate(timeout=400)[0]
    assert run.returncode == 2 and f"{broken.model / 'ledger'} is damaged" in output
    assert [(member.status["version"], member.status["rows"]["accepted"]) for member in fleet] == [
        (2, 600)
    ] * SITES


@pytest.mark.parametrize(
    ("kind", "table"),
    [
        (IncrementalExtraTreesClassifier, first_rows()),
        (ID3ForestClassifier, first_rows()),
        (NonlinearForestRegressor, curve()),
    ],
)
def test_trees_grown_across_workers_make_the_same_forest(client, kind, table):
    X, y = table.filter(SENSORS), table["fault"]
    alone = kind(n_estimators=8, random_state=0).fit(X, y)
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        spread = kind(n_estimators=8, n_jobs=-1, random_state=0).fit(X, y)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > before
    np.testing.assert_array_equal(spread.trees_.nodes, alone.trees_.nodes)
    np.testing.assert_array_equal(spread.predict(X), alone.predict(X))
