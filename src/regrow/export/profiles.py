"""The ways to write a forest as ONNX, and the runtimes that load each."""

import re
from typing import NamedTuple

from regrow.errors import InputError


class Profile(NamedTuple):
    minimum_runtime: str
    summary: str


PROFILES = {
    "lean": Profile("1.21", "nearly as quick as fast, in under half the file"),
    "fast": Profile("1.16", "the quickest single rows"),
    "compact": Profile("1.16", "the smallest file, least memory and quickest load"),
    "batch": Profile("1.16", "the quickest batches"),
}
DEFAULT = "fast"


def profiles_for(runtime: str) -> list[str]:
    """The profiles that load on this version of onnxruntime, in the order that the pipeline tries them.

    >>> profiles_for("1.16.3"), profiles_for("1.21")[0], profiles_for("1.9")
    (['fast', 'compact', 'batch'], 'lean', [])
    """
    version = _version(runtime)
    return [name for name, profile in PROFILES.items() if _version(profile.minimum_runtime) <= version]


def _version(text: str) -> tuple[int, int]:
    if not (match := re.match(r"(\d+)\.(\d+)(\.|$)", text)):
        raise InputError(f'{text!r} is not an onnxruntime version: write it like "1.16" or "1.21.0".')
    return int(match[1]), int(match[2])
