"""Running the schedule from an installed package."""

import asyncio
import logging
import os
import re
import shlex
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from regrow.errors import InputError
from regrow.files import checksum
from regrow.flows.access import (
    closed_server,
    connected,
    kept_secret,
    prefect_home,
    require_answer,
    secret_path,
)
from regrow.flows.discover import discover
from regrow.flows.pruning import pruning
from regrow.flows.server import HOST, own_server
from regrow.flows.train import train
from regrow.flows.update import update
from regrow.store.folder import ModelFolder
from regrow.store.settings_file import read_settings
from regrow.urls import shown

_POLL_SECONDS = 2
_LEAST_DISCOVERY_SECONDS = 60  # runs take turns, and this one must not crowd out the updates
_CHECK_SECONDS = 15
_OUTAGE_SECONDS = 80  # time enough for a server to restart

log = logging.getLogger(__name__)


def serve(model: Path, every: float, port: int) -> None:
    """Register the deployments for one model folder, and run them until stopped."""
    is_own = not get_current_settings().api.url
    with suppress(KeyboardInterrupt, TerminationSignal), ExitStack() as stack:
        # Two that start together, as at boot, must not both set up the database or take one name.
        with FileLock(prefect_home() / "regrow-serve.lock"):
            stack.enter_context(connected(_start_server(port, stack) if is_own else None))
            name = deployment_name(model)
            shared: dict[str, Any] = {
                "name": name,
                "parameters": {"model": str(model)},
                "entrypoint_type": EntrypointType.MODULE_PATH,
            }
            deployments: list[Any] = [
                train.to_deployment(**shared),
                update.to_deployment(interval=every, **shared),
                discover.to_deployment(interval=max(every, _LEAST_DISCOVERY_SECONDS), **shared),
            ]
            # One at a time, as the folder's lock would have it; a limit on the server would outlive a crash.
            runner: Any = Runner(limit=1, query_seconds=_POLL_SECONDS)
            stack.enter_context(pruning([runner.add_deployment(each) for each in deployments]))
        (model / "unlabelled").mkdir(exist_ok=True)
        log.info("Looking in %s every %g s. Stop with Ctrl-C.", model / "inbox", every)
        if url := read_settings(ModelFolder(model).settings_path).source.url:
            log.info("New rows are also taken from %s.", shown(url))
        log.info("Unlabelled files in %s are searched for new faults.", model / "unlabelled")
        log.info(_directions(name, secret_path(port) if is_own else None))
        asyncio.run(_run_while_answered(runner))


async def _run_while_answered(runner: Runner) -> None:
    """Left alone, a runner that has lost its server says nothing for minutes, then prints tracebacks."""
    logging.getLogger("prefect.FlowRunCancellingObserver").setLevel(logging.ERROR)
    running, answered = asyncio.create_task(runner.start()), time.monotonic()
    while not (await asyncio.wait([running], timeout=_CHECK_SECONDS))[0]:
        try:
            await asyncio.to_thread(require_answer)
            answered = time.monotonic()
        except InputError:
            if time.monotonic() - answered > _OUTAGE_SECONDS:
                runner.pause_on_shutdown = False
                raise
            log.warning("The Prefect server does not answer. Waiting for it.")
    running.result()


def deployment_name(model: Path) -> str:
    """The folder's name, with a mark of its path if another folder has that name on this server."""
    plain = re.sub(r"[%&<>]|\.(?=py$)", "-", model.name)  # Prefect refuses the first and cuts off the second
    marked = f"{plain}-{checksum(bytes(model))[:6]}"
    names: Any = {"any_": [plain, marked]}
    flows: Any = {"any_": [update.name]}
    with get_client(sync_client=True) as client:
        found = client.read_deployments(
            flow_filter=FlowFilter(name=flows), deployment_filter=DeploymentFilter(name=names)
        )
    for each in found:
        owner = Path(each.parameters.get("model", ""))
        has_gone = each.paused and not os.path.exists(owner)  # noqa: PTH110 (it may be another user's)
        if each.name == marked or (owner != model and not has_gone):
            return marked
    return plain


def _start_server(port: int, stack: ExitStack) -> dict[str, str]:
    """Give the settings that reach it."""
    variables = closed_server(kept_secret(port), port) | {"PREFECT_API_URL": f"http://{HOST}:{port}/api"}
    # "orphans" are the logs and artifacts of deleted runs.
    vacuum = get_current_settings().server.services.db_vacuum.enabled_vacuum_types | {"orphans"}
    log.info("Starting a Prefect server on this machine.")
    stack.enter_context(
        own_server(port, variables | {"PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": ",".join(vacuum)})
    )
    return variables


def _directions(name: str, secret: Path | None) -> str:
    """The secret itself stays out of this, since a service's output goes to shared logs."""
    url, run = (
        shown(get_current_settings().api.url or ""),
        f"prefect deployment run {shlex.quote(f'update/{name}')}",
    )
    if not secret:
        return f"Runs are at {url.removesuffix('/api')}. To look now:\n    {run}"
    return (
        f"Runs are at {url.removesuffix('/api')}. Its password is the line in {secret}. To look now:\n"
        f'    PREFECT_API_URL={url} PREFECT_API_AUTH_STRING="$(cat {shlex.quote(str(secret))})" {run}'
    )
