"""A folder of any fsspec file system, which may be slow, down or mistyped."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from regrow.files import write_atomically

T = TypeVar("T")


class Unreachable(Exception):
    """What a file system raised. Each has errors of its own, and few are an OSError."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {' '.join(str(cause).split()).rstrip('.')}")
        self.cause = cause


class Destination:
    def __init__(self, url: str, seconds: float) -> None:
        """`seconds` is how long any one step may take."""
        self.seconds = seconds
        # A file system that fsspec has kept may have a stale listing or a dead connection.
        self.system, self.path = self._call(lambda: fsspec.core.url_to_fs(url, skip_instance_cache=True))

    def read(self, name: str) -> bytes:
        """A file's content, which is empty if there is no such file."""
        return self._call(lambda: self._read(f"{self.path}/{name}"))

    def read_json(self, name: str) -> dict[str, Any]:
        """A file's object, which is empty if the file is missing or damaged."""
        try:
            return dict(json.loads(self.read(name)))
        except (TypeError, ValueError):
            return {}

    def write(self, name: str, content: bytes) -> None:
        """Give a file this content, unless it has it already."""
        if self.read(name) != content:
            self._call(lambda: self._write(f"{self.path}/{name}", content))

    def _read(self, path: str) -> bytes:
        try:
            return self.system.cat_file(path)
        except FileNotFoundError:
            return b""

    def _write(self, path: str, content: bytes) -> None:
        is_local = isinstance(self.system, LocalFileSystem)
        # An object store's paths begin with a bucket. It needs no folders, and would make a mistyped bucket.
        if is_local or path.startswith("/"):
            self.system.makedirs(path.rpartition("/")[0], exist_ok=True)
        if is_local:
            write_atomically(Path(path), content)
        else:
            self.system.pipe_file(path, content)

    def _call(self, step: Callable[[], T]) -> T:
        """In a thread that can be left behind: file systems wait for minutes, or for ever."""
        result: Future[T] = Future()

        def work() -> None:
            try:
                result.set_result(step())
            except Exception as error:
                result.set_exception(Unreachable(error))

        threading.Thread(target=work, daemon=True).start()
        if not wait([result], self.seconds).done:
            raise Unreachable(TimeoutError(f"no answer in {self.seconds:.0f} s"))
        return result.result()
