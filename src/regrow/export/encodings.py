"""The module that writes the trees of each profile."""

from types import ModuleType

from regrow.errors import InputError
from regrow.export import batch, compact, fast, lean

_ENCODINGS = {"lean": lean, "fast": fast, "compact": compact, "batch": batch}


def encoding(profile: str) -> ModuleType:
    if profile not in _ENCODINGS:
        raise InputError(f"There is no export profile {profile!r}: choose one of {', '.join(_ENCODINGS)}.")
    return _ENCODINGS[profile]
