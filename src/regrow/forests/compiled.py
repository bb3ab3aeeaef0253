"""How kernels are compiled, and the random numbers they draw."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# A cast that keeps literals and narrow integers from compiling a helper once more. To mypy it gives an int.
int64 = cast(type[int], np.int64)

# numba notices a change only in a kernel's own file, not in the helpers, types and constants of others.
_SOURCES = sorted(Path(__file__).parent.rglob("[!.]*.py"))
_STAMP = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]


def _cached(function: F, **options: Any) -> F:
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    name = function.__qualname__
    function.__qualname__ = f"{name}-{_STAMP}"  # the cache's files are named after it
    with suppress(RuntimeError, AttributeError):  # no folder is writable, or NUMBA_DISABLE_JIT is set
        compiled.enable_caching()
        _delete_stale(Path(compiled.stats.cache_path))
    function.__qualname__ = name
    return cast(F, compiled)


@cache
def _delete_stale(folder: Path) -> None:
    for path in folder.glob("*.nb[ic]"):
        if _STAMP not in path.name:
            with suppress(OSError):
                path.unlink()


def kernel(function: F) -> F:
    """Compile on first call, keep the machine code on disk, and release the GIL."""
    return _cached(function)


def bare_kernel(function: F) -> F:
    """A kernel that allocates nothing, so that neither it nor its helpers count references to arrays."""
    return _cached(function, _nrt=False)


def subroutine(function: F) -> F:
    """Like `inlined`, for bare kernels only. Python cannot call it, which makes it quicker to compile."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, forceinline=True, error_model="numpy", **options))


def inlined(function: F) -> F:
    """A small helper that LLVM folds into the kernels that call it."""
    return cast(F, numba.njit(function, forceinline=True, error_model="numpy"))


@inlined
def random_bits(state: np.ndarray) -> np.uint64:
    """SplitMix64. `state` is a one-element uint64 array that belongs to one tree."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def random_fraction(state: np.ndarray) -> np.float64:
    """Uniform on [0, 1)."""
    return np.float64(random_bits(state) >> np.uint64(11)) * 2.0**-53


@inlined
def random_below(state: np.ndarray, limit: int) -> np.int64:
    return np.int64(((random_bits(state) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


class _CompileNotice(event.Listener):
    """Explains the one long wait after an install."""

    given = False

    def on_start(self, started: Any) -> None:
        compiled = started.data["dispatcher"]
        if not self.given and str(compiled.py_func.__module__).startswith("regrow."):
            self.given = True
            kept = "later runs reuse them"
            lost = "to keep them for later runs, set NUMBA_CACHE_DIR to a writable folder"
            logging.getLogger(__name__).warning(
                "Compiling regrow's kernels; %s.", kept if compiled.stats.cache_path else lost
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
