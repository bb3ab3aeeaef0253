"""Running the schedule from an installed package."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import prefect
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from regrow.errors import InputError
from regrow.flows.train import train
from regrow.flows.update import update

_STARTUP_SECONDS = 120
_POLL_SECONDS = 2

log = logging.getLogger(__name__)


def serve(model: Path, every: float, port: int) -> None:
    """Register both deployments for one model folder, and run them until stopped."""
    configured = get_current_settings().api.url
    with nullcontext(configured) if configured else _own_server(port) as url:
        shared: dict[str, Any] = {
            "name": model.name,
            "parameters": {"model": str(model)},
            "entrypoint_type": EntrypointType.MODULE_PATH,
        }
        deployments: list[Any] = [
            train.to_deployment(**shared),
            update.to_deployment(interval=every, **shared),
        ]
        log.info(
            "Looking in %s every %g s. Runs are at %s. Stop with Ctrl-C.",
            model / "inbox",
            every,
            url.removesuffix("/api"),
        )
        # One at a time, as the folder's lock would have it; a limit on the server would outlive a crash.
        prefect.serve(*deployments, limit=1, query_seconds=_POLL_SECONDS, print_starting_message=False)


@contextmanager
def _own_server(port: int) -> Iterator[str]:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise InputError(
                f"Port {port} is in use. Choose another with --port, or set PREFECT_API_URL to use it."
            )
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    log.info("Starting a Prefect server on this machine.")
    environment = os.environ | {"PREFECT_API_URL": url}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as server:
        try:
            with temporary_settings({PREFECT_API_URL: url}):
                _wait_for(server)
                yield url
        finally:
            server.terminate()


def _wait_for(server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _STARTUP_SECONDS
    with get_client(sync_client=True) as client:
        while client.api_healthcheck():
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError("The Prefect server did not start. Run `prefect server start` to see why.")
            time.sleep(0.3)
