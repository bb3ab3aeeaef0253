"""The `regrow` command. Each command imports what it needs as it runs, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import shutil
import sys
import tempfile

import typer

from regrow.cli import comparing, demo, inspecting, operating, training
from regrow.cli.options import BAD_INPUT
from regrow.errors import InputError

app = typer.Typer(
    help="Grow a fault classifier as new faults arrive, prove the old ones survived, and ship it as ONNX.",
    epilog="Exit status: 0 done or nothing to do, 2 bad input or settings, 3 rejected by a gate.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    training.train,
    training.update,
    inspecting.predict,
    inspecting.evaluate,
    training.discover,
    inspecting.status,
    inspecting.explain,
    comparing.diff,
    training.promote,
    training.rollback,
    training.withdraw,
    operating.ship,
    operating.serve,
    operating.fleet,
):
    app.command()(command)


def main() -> None:
    # The libraries make a million lasting objects. Searching them for garbage took a third of an update.
    gc.set_threshold(3_000_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("regrow")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")  # each step already says that it has begun
    os.environ.setdefault(
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180"
    )  # 20 s fails a busy machine
    _lend_prefect_a_home()
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except OSError as error:
        print(f"Error: {error}. Nothing was lost: put that right and run the command again.", file=sys.stderr)
        sys.exit(1)


def _lend_prefect_a_home() -> None:
    """A service account may have no home in which Prefect could make its folder."""
    home = os.path.expanduser("~")  # noqa: PTH111 (Path.home() raises where there is none)
    is_writable = os.access(f"{home}/.", os.W_OK)
    if not (is_writable or "PREFECT_HOME" in os.environ or os.access(f"{home}/.prefect", os.R_OK)):
        os.environ["PREFECT_HOME"] = lent = tempfile.mkdtemp(prefix="regrow-prefect-")
        atexit.register(shutil.rmtree, lent, ignore_errors=True)
