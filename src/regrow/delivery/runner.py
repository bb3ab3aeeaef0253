"""Run a shipped regrow model on a device, and take up new versions once they prove whole.

    python runner.py MODEL_FOLDER readings.csv

As it is shipped, this file stands alone: it needs Python 3.9 or later, numpy and onnxruntime.
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import json
import logging
import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime is imported

import numpy as np
import onnxruntime

from regrow.delivery.model import Model, Row
from regrow.delivery.past import Past
from regrow.delivery.watch import Watch

onnxruntime.disable_telemetry_events()
log = logging.getLogger("regrow.runner")

POINTER = "current.json"
MODEL, MANIFEST, CASES, CHECKSUMS = "model.onnx", "manifest.json", "test_cases.json", "checksums.json"

Files = dict[str, bytes]


class DeliveryError(RuntimeError):
    """What was delivered cannot be used."""


class Runner:
    """Answers from the version that `folder` points at, or from the last good one if that is unusable.

    A copy of the last good version is kept in the folder `cache`, so that it outlives a restart. The
    pointer is read again, during a prediction, when `check_seconds` have passed.

        runner = Runner("/srv/models/pump")
        runner.predict({"pressure": 2.4, "valve": "open"})
    """

    def __init__(
        self, folder: str | Path, cache: str | Path | None = None, check_seconds: float = 10, threads: int = 1
    ) -> None:
        self.folder, self.check_seconds, self.threads = Path(folder).absolute(), check_seconds, threads
        place = _sha256(os.fsencode(self.folder))[:12]
        self.copy = Path(cache or "~/.cache/regrow").expanduser() / f"{self.folder.name}-{place}.zip"
        self.problem: str | None = None  # why the delivered version is not the one in use
        self._past, self._watch = Past(), Watch()  # they outlive a change of version
        if not self.refresh():
            self._restore()

    @property
    def version(self) -> int:
        return self.model.manifest["version"]

    def predict(self, readings: Row) -> dict[str, Any]:
        """The answer for one row of readings by column name. None stands for a missing reading."""
        return {name: values[0] for name, values in self.predict_many([readings]).items()}

    def predict_many(self, rows: Sequence[Row]) -> dict[str, list[Any]]:
        """The answers for many rows, column by column, all from one version."""
        if time.monotonic() - self._checked >= self.check_seconds:
            self.refresh()
        return self.model.answers(rows, self._past, self._watch)

    def refresh(self) -> bool:
        """Follow the pointer now, and say whether the version it names is in use."""
        self._checked = time.monotonic()
        try:
            self._follow_pointer()
            self.problem = None
        except Exception as error:  # damaged files fail in many ways, and none may stop the device
            problem = f"The delivery in {self.folder} is unusable: {_reason(error)}"
            if problem != self.problem:
                log.warning(problem)
            self.problem = problem
        return self.problem is None

    def _follow_pointer(self) -> None:
        pointer = json.loads((self.folder / POINTER).read_bytes())
        if hasattr(self, "model") and pointer == pointer_to(self.model.manifest):
            return
        bundle = self.folder / str(pointer["version"])
        files = _verified(lambda name: (bundle / name).read_bytes())
        if pointer != pointer_to(json.loads(files[MANIFEST])):
            raise DeliveryError(f"{bundle} holds another model than {POINTER} names")
        self.model: Model = _tested(files, self.threads)
        try:
            self._keep(files)
        except OSError as error:
            log.warning("Version %s is in use, but no copy is kept for a restart: %s", self.version, error)

    def _keep(self, files: Files) -> None:
        try:
            if self._kept() == files:  # spare the device's flash a write at every start
                return
        except Exception as error:
            log.debug("No usable copy yet: %s", error)
        self.copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.copy.parent) as scratch:
            fresh = Path(scratch, self.copy.name)
            with fresh.open("wb") as stream:
                with zipfile.ZipFile(stream, "w") as archive:
                    for name, content in files.items():
                        archive.writestr(name, content)
                stream.flush()
                os.fsync(stream.fileno())
            fresh.replace(self.copy)

    def _kept(self) -> Files:
        with zipfile.ZipFile(self.copy) as archive:
            return _verified(archive.read)

    def _restore(self) -> None:
        try:
            self.model = _tested(self._kept(), self.threads)
        except Exception as error:
            raise DeliveryError(f"{self.problem}. No earlier version is kept here: ship again.") from error


def pointer_to(manifest: Row) -> dict[str, Any]:
    return {"version": manifest["version"], "checksum": manifest["checksum"]}


def _verified(read: Callable[[str], bytes]) -> Files:
    files = {name: read(name) for name in (CHECKSUMS, MANIFEST, CASES, MODEL)}
    checksums = json.loads(files[CHECKSUMS])
    for name in (MANIFEST, CASES, MODEL):
        if _sha256(files[name]) != checksums[name]:
            raise DeliveryError(f"{name} does not match its checksum")
    return files


def _tested(files: Files, threads: int) -> Model:
    """The model, once it has answered the bundle's test inputs as it did where it was shipped from."""
    manifest, cases = json.loads(files[MANIFEST]), json.loads(files[CASES])
    needed, installed = manifest["minimum_runtime"], onnxruntime.__version__
    if _release(installed) < _release(needed):
        raise DeliveryError(f"it needs onnxruntime {needed}, and this device has {installed}")
    try:
        model = Model(files[MODEL], manifest, threads)
        outputs = model.outputs(cases["inputs"])
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise DeliveryError(f"onnxruntime {installed} cannot run it ({error})") from error
    for name, expected in cases["outputs"].items():
        if not _agree(outputs[name], np.array(expected)):
            raise DeliveryError(f"its {name} output is wrong on the test inputs")
    return model


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.dtype.kind != "f":
        return found.tolist() == expected.tolist()
    # Processors round sums differently.
    relative, absolute = 1e-3 if found.dtype == np.float32 else 1e-6, 1e-3 * np.ptp(expected)
    return found.shape == expected.shape and np.allclose(found, expected, relative, absolute)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, (DeliveryError, OSError)) else f"a file is damaged ({error!r})"


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a CSV of readings with the model's answers added.")
    parser.add_argument("folder", type=Path, help=f"the shipped model: the folder that holds {POINTER}")
    parser.add_argument("readings", type=Path, help="a UTF-8 CSV file with a header row")
    parser.add_argument("--cache", type=Path, help="where to keep the last good version (~/.cache/regrow)")
    arguments = parser.parse_args()
    csv.field_size_limit(2**31 - 1)  # by default, a long note in a column that nobody reads is an error
    try:
        with arguments.readings.open(newline="", encoding="utf-8-sig") as stream:
            header, *lines = [line for line in csv.reader(stream) if line] or [[]]
        if ragged := [number for number, line in enumerate(lines, 1) if len(line) != len(header)]:
            raise ValueError(
                f"Row {ragged[0]} of {arguments.readings} does not have {len(header)} cells. This script "
                "takes plain CSV: the column names first, commas between cells, and points as decimal marks."
            )
        rows = [dict(zip(map(str.strip, header), line)) for line in lines]  # noqa: B905
        runner = Runner(arguments.folder, arguments.cache)
        column = (runner.model.manifest.get("signal") or {}).get("column", "")
        for row in (
            row for row in rows if row.get(column)
        ):  # an index names its recordings from its own folder
            row[column] = str(arguments.readings.parent / row[column])
        answers = runner.predict_many(rows)
    except (DeliveryError, OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*header, *answers])
    writer.writerows([*line, *answer] for line, *answer in zip(lines, *answers.values()))  # noqa: B905


if __name__ == "__main__":
    main()
