"""A Prefect server on loopback that asks for a secret, and cannot outlive the process that started it."""

import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from regrow.errors import InputError

HOST = "127.0.0.1"
_STARTUP_SECONDS = 120
_SHUTDOWN_SECONDS = 10


@contextmanager
def own_server(port: int, variables: Mapping[str, str]) -> Iterator[None]:
    """`variables` are Prefect settings. Unlike a command line, an environment is hidden from other users."""
    if _is_listening(port):
        raise InputError(
            f"Port {port} is in use. Choose another with --port, or set PREFECT_API_URL to use it."
        )
    with subprocess.Popen(
        [sys.executable, "-m", __name__, "server", "start", "--host", HOST, "--port", str(port)],
        env={**os.environ, **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of Ctrl-C, since stopping the schedule needs the server
    ) as server:
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not _is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError("The Prefect server did not start. Run `prefect server start` to see why.")
            time.sleep(0.2)
        yield


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _end_with_parent() -> None:
    """The system closes the pipe to standard input however the parent ends, even by SIGKILL."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SHUTDOWN_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    runpy.run_module("prefect", run_name="__main__")
