"""Who may call a Prefect server that regrow starts, and what to say when a server will not answer."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import prefect.settings
from prefect.client.orchestration import get_client
from prefect.settings import get_current_settings, temporary_settings

from regrow.errors import InputError
from regrow.files import replacing

_LOOPBACK = ("127.0.0.1", "localhost")
# Prefect keeps one temporary server for the life of a process.
_TEMPORARY_SECRET = f"regrow:{secrets.token_urlsafe()}"


def closed_server(secret: str, port: int | None = None) -> dict[str, str]:
    """Settings for a server and its clients. The API runs code, and by default any web page may call it."""
    return {
        "PREFECT_API_AUTH_STRING": secret,
        "PREFECT_SERVER_API_AUTH_STRING": secret,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": ",".join(
            f"http://{each}:{port}" for each in _LOOPBACK if port
        ),
    }


def secret_path(port: int) -> Path:
    return get_current_settings().home / f"regrow-{port}.secret"


def kept_secret(port: int) -> str:
    """It lasts across restarts, so that browsers and scripts stay signed in."""
    path, chosen = secret_path(port), get_current_settings().server.api.auth_string
    kept = path.read_text().strip() if path.exists() else ""
    secret = chosen.get_secret_value() if chosen else kept or f"regrow:{secrets.token_urlsafe()}"
    with replacing(path) as scratch:
        scratch.touch(mode=0o600)
        scratch.chmod(0o600)
        scratch.write_text(secret)
    return secret


def prefect_home() -> Path:
    """Where a server that regrow starts has its database."""
    home = get_current_settings().home
    if not (home.is_dir() and os.access(home, os.W_OK)):
        raise InputError(f"Prefect cannot write to {home}. Set PREFECT_HOME to a writable folder.")
    return home


@contextmanager
def connected(variables: Mapping[str, str] | None = None) -> Iterator[None]:
    """Use the server of these settings, or else the configured one, or else a temporary one."""
    chosen = _defaults() if variables is None else variables
    with temporary_settings({getattr(prefect.settings, name): value for name, value in chosen.items()}):
        require_answer()
        try:
            yield
        except InputError:
            raise
        except Exception:
            require_answer()  # Prefect reports a lost server in many ways
            raise


def _defaults() -> dict[str, str]:
    api = get_current_settings().api
    if not api.url:
        prefect_home()
        return closed_server(_TEMPORARY_SECRET)
    address = urlsplit(api.url)
    if address.hostname in _LOOPBACK and address.port and not api.auth_string:
        path = secret_path(address.port)
        if os.access(path, os.R_OK):  # this user's own `regrow serve`
            return {"PREFECT_API_AUTH_STRING": path.read_text().strip()}
    return {}


def require_answer() -> None:
    if not (url := get_current_settings().api.url):
        return
    try:
        with get_client(sync_client=True) as client:
            client.request("POST", "/flows/count")  # the health check asks for no password
    except httpx.HTTPStatusError as error:
        if (status := error.response.status_code) in (401, 403):
            raise InputError(
                f"The Prefect server at {url} refuses the password. Set PREFECT_API_AUTH_STRING to its "
                "secret, or PREFECT_API_KEY for Prefect Cloud."
            ) from None
        raise InputError(
            f"The Prefect server at {url} answers with status {status}. Check PREFECT_API_URL, which "
            "usually ends in /api."
        ) from None
    except httpx.HTTPError as error:
        raise InputError(
            f"The Prefect server at {url} does not answer ({str(error) or type(error).__name__}). Start it, "
            "or unset PREFECT_API_URL to run without it."
        ) from None
