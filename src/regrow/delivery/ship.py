"""Delivering a version to a folder or an fsspec URL."""

import json
import re
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from regrow.delivery.bundle import as_json, bundle_files
from regrow.delivery.runner import CHECKSUMS, MANIFEST, MODEL, POINTER, pointer_to
from regrow.errors import InputError
from regrow.files import checksum, write_atomically


class _Folder:
    """A folder of any fsspec file system."""

    def __init__(self, url: str) -> None:
        self.system, self.path = fsspec.core.url_to_fs(url)
        self.system.invalidate_cache()

    def read(self, name: str) -> bytes:
        """A file's content, which is empty if there is no such file."""
        try:
            return self.system.cat_file(f"{self.path}/{name}")
        except FileNotFoundError:
            return b""

    def read_json(self, name: str) -> dict[str, Any]:
        """A file's object, which is empty if the file is missing or damaged."""
        try:
            return dict(json.loads(self.read(name)))
        except (TypeError, ValueError):
            return {}

    def write(self, name: str, content: bytes) -> None:
        """Give a file this content, unless it has it already."""
        if self.read(name) == content:
            return
        path = f"{self.path}/{name}"
        self.system.makedirs(path.rpartition("/")[0], exist_ok=True)
        if isinstance(self.system, LocalFileSystem):
            write_atomically(Path(path), content)
        else:
            self.system.pipe_file(path, content)


def ship(model: bytes, manifest: dict[str, Any], destination: str, name: str) -> str:
    """Put a version at `destination/name/VERSION`, point devices at it, and say where it is.

    Shipping a version again repairs what is missing or damaged, and changes nothing else but the pointer.
    """
    if name in ("", ".", "..") or re.search(r"[/\\]", name):
        raise InputError(f"The model's name {name!r} cannot be a folder's: choose one without slashes.")
    if checksum(model) != manifest["checksum"]:
        raise InputError(f"{MODEL} of version {manifest['version']} is damaged: roll back, or train again.")
    shown = re.sub(r"://[^/]*@", "://", destination).rstrip("/")  # without a login
    version = f"{name}/{manifest['version']}"
    try:
        folder = _Folder(destination)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"Cannot ship to {shown}: {error}. Name a folder or an fsspec URL.") from error
    try:
        _refuse_another_model(folder, version, manifest, shown)
        if not _is_whole(folder, version):
            for file, content in bundle_files(model, manifest).items():
                folder.write(f"{version}/{file}", content)
        folder.write(f"{name}/{POINTER}", as_json(pointer_to(manifest)))
    except (NotImplementedError, OSError) as error:
        raise InputError(f"Cannot write to {shown}: {error!r}. Ship again once it is writable.") from error
    return f"{shown}/{version}"


def _refuse_another_model(folder: _Folder, version: str, manifest: dict[str, Any], shown: str) -> None:
    claims = {
        folder.read_json(f"{version}/{CHECKSUMS}").get(MODEL),
        folder.read_json(f"{version}/{MANIFEST}").get("checksum"),
    } - {None}
    # One claim is enough: the other file may be the damaged one.
    if claims and manifest["checksum"] not in claims:
        raise InputError(
            f"{shown}/{version} already holds a different model, and a shipped version never changes: "
            "ship under another name, or to another place."
        )


def _is_whole(folder: _Folder, version: str) -> bool:
    checksums = folder.read_json(f"{version}/{CHECKSUMS}")
    return MODEL in checksums and all(
        checksum(folder.read(f"{version}/{file}")) == expected for file, expected in checksums.items()
    )
