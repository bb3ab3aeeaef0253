"""Delivering a version to a folder or an fsspec URL."""

import logging
import re
import time
from typing import Any

from regrow.delivery.bundle import as_json, bundle_files
from regrow.delivery.destination import Destination, Unreachable
from regrow.delivery.runner import CHECKSUMS, MANIFEST, MODEL, POINTER, pointer_to
from regrow.errors import InputError
from regrow.files import checksum
from regrow.urls import shown, without_secrets

RETRY_SECONDS = (2, 4)
ANSWER_SECONDS = 30
_SLOWEST_BYTES_A_SECOND = 20_000

# Failures that another try would only repeat.
_ADVICE: dict[Any, str] = {
    FileNotFoundError: "Check that the bucket or share exists: regrow never creates one",
    PermissionError: "Check the login and its permissions",
    FileExistsError | NotADirectoryError | IsADirectoryError: "A file or folder is in the way",
    ImportError | NotImplementedError | TypeError | ValueError: "Name a folder or an fsspec URL",
}


def ship(model: bytes, manifest: dict[str, Any], destination: str, name: str) -> str:
    """Put a version at `destination/name/VERSION`, point devices at it, and say where it is.

    Shipping a version again repairs what is missing or damaged, and changes nothing else but the pointer.
    """
    if name in ("", ".", "..") or re.search(r"[/\\]", name):
        raise InputError(f"The model's name {name!r} cannot be a folder's: choose one without slashes.")
    if checksum(model) != manifest["checksum"]:
        raise InputError(f"{MODEL} of version {manifest['version']} is damaged: roll back, or train again.")
    place, waits = shown(destination).rstrip("/"), list(RETRY_SECONDS)
    seconds = ANSWER_SECONDS + len(model) / _SLOWEST_BYTES_A_SECOND
    while True:
        try:
            return _deliver(Destination(destination, seconds), model, manifest, name, place)
        except Unreachable as error:
            problem = f"Cannot ship to {place}: {without_secrets(str(error), destination)}."
            advice = next((text for kind, text in _ADVICE.items() if isinstance(error.cause, kind)), None)
        if advice or not waits:  # raised out here, so that no traceback has the library's own words
            raise InputError(f"{problem} {advice or 'Ship again once it answers'}.")
        logging.getLogger(__name__).warning("%s Trying again in %g s.", problem, waits[0])
        time.sleep(waits.pop(0))


def _deliver(folder: Destination, model: bytes, manifest: dict[str, Any], name: str, place: str) -> str:
    version = f"{name}/{manifest['version']}"
    _refuse_another_model(folder, version, manifest, place)
    if not _is_whole(folder, version):
        for file, content in bundle_files(model, manifest).items():
            folder.write(f"{version}/{file}", content)
    folder.write(f"{name}/{POINTER}", as_json(pointer_to(manifest)))
    return f"{place}/{version}"


def _refuse_another_model(folder: Destination, version: str, manifest: dict[str, Any], place: str) -> None:
    claims = {
        folder.read_json(f"{version}/{CHECKSUMS}").get(MODEL),
        folder.read_json(f"{version}/{MANIFEST}").get("checksum"),
    } - {None}
    # One claim is enough: the other file may be the damaged one.
    if claims and manifest["checksum"] not in claims:
        raise InputError(
            f"{place}/{version} already holds a different model, and a shipped version never changes: "
            "ship under another name, or to another place."
        )


def _is_whole(folder: Destination, version: str) -> bool:
    checksums = folder.read_json(f"{version}/{CHECKSUMS}")
    return MODEL in checksums and all(
        checksum(folder.read(f"{version}/{file}")) == expected for file, expected in checksums.items()
    )
