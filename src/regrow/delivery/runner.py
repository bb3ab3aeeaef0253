"""Run a shipped regrow model on a device, and take up new versions once they prove whole.

    python runner.py MODEL_FOLDER readings.csv

This file stands alone: it needs Python 3.9 or later, numpy and onnxruntime.
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import json
import logging
import math
import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime is imported

import numpy as np
import onnxruntime

onnxruntime.disable_telemetry_events()
log = logging.getLogger("regrow.runner")

POINTER = "current.json"
MODEL, MANIFEST, CASES, CHECKSUMS = "model.onnx", "manifest.json", "test_cases.json", "checksums.json"
GAP_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
FAR_OUTSIDE = 10  # times a sensor's usual range

Row = Mapping[str, Any]
Files = dict[str, bytes]


class DeliveryError(RuntimeError):
    """What was delivered cannot be used."""


class Sensors:
    """What a version expects of its numeric inputs, as arrays."""

    def __init__(self, manifest: Row) -> None:
        rules, inputs = manifest.get("answering") or {}, manifest["numeric_inputs"]
        self.names = [each["name"] for each in inputs]
        self.healthy, self.alarm_after = (
            rules.get("healthy"),
            manifest.get("settings", {}).get("alarm_after", 1),
        )
        self.weights = np.array([rules.get("reliance", {}).get(name, 0) for name in self.names])
        self.frozen_after = np.array(
            [rules.get("frozen_after", {}).get(name, math.inf) for name in self.names]
        )
        self.steady_in = [rules.get("steady_in", {}).get(name, []) for name in self.names]
        low, high = (np.array([each[end] for each in inputs]) for end in ("low", "high"))
        reach = np.where(high > low, FAR_OUTSIDE * (high - low), math.inf)
        self.least, self.most = low - reach, high + reach

    def faults(self, X: np.ndarray, runs: np.ndarray, labels: np.ndarray) -> tuple[Any, np.ndarray]:
        """Whether each row's answer rests on failed sensors, and a note that names them."""
        notes, frozen = np.full(len(X), "", object), runs >= self.frozen_after
        if ((self.least <= X) & (self.most >= X) & ~frozen).all():
            return False, notes
        for place in np.flatnonzero(frozen.any(axis=0)).tolist():
            frozen[:, place] &= ~np.isin(labels, self.steady_in[place])
        kinds = {
            "missing": np.isnan(X),
            "frozen": frozen,
            "far out of range": (self.least > X) | (self.most < X),
        }
        for what, cells in kinds.items():
            for place in np.flatnonzero(cells.any(axis=0)).tolist():
                rows = cells[:, place]
                notes[rows] += (
                    np.where(notes[rows] == "", "", "; ").astype(object) + f"{self.names[place]}: {what}"
                )
        return (frozen | np.isnan(X)) @ self.weights >= 1, notes


class Watch:
    """What a row cannot show by itself: a sensor that has frozen, and an alarm that has lasted.

    It remembers each machine's latest row, so rows may come one at a time or many together.
    """

    def __init__(self) -> None:
        self._latest: dict[Any, tuple[list[str], np.ndarray, np.ndarray, Any]] = {}
        self._alarming: dict[Any, int] = {}

    def answers(
        self,
        sensors: Sensors,
        X: np.ndarray,
        labels: np.ndarray,
        unknown: np.ndarray,
        machines: np.ndarray,
        stamps: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """`X` has the numeric inputs, with NaN for gaps. `labels` and `unknown` are the graph's.

        `machines` and `stamps` have each row's group and time, or anything constant.
        """
        members, runs = _members(machines), np.empty(X.shape, np.int64)
        for machine, rows in members.items():
            runs[rows] = 1 + self._repeats(machine, sensors.names, X[rows], stamps[rows])
        blind, notes = sensors.faults(X, runs, labels)
        found = {"unknown": unknown | blind, "faulty_sensors": notes}
        if sensors.healthy is not None:
            calm, lasted = (labels == sensors.healthy) & ~found["unknown"], np.empty(len(X), np.int64)
            for machine, rows in members.items():
                lasted[rows] = own = _since(
                    calm[rows], self._alarming.get(machine, 0), np.ones(len(X), bool)[rows]
                )
                self._alarming[machine] = own[-1]
            found["alarm"] = lasted >= sensors.alarm_after
        return found

    def _repeats(self, machine: Any, names: list[str], X: np.ndarray, stamps: np.ndarray) -> np.ndarray:
        """How often each reading has come again. A whole row with no later time is one row, read twice."""
        known, values, repeats, stamp = self._latest.get(machine, (None, X[0], 0, stamps[0]))
        later = stamps != np.concatenate([[stamp], stamps[:-1]])
        before, gaps = np.concatenate([(values if known == names else X[0])[None], X[:-1]]), np.isnan(X)
        moved = (before != X) & ~(np.isnan(before) & gaps)
        repeats = _since(moved | gaps, repeats if known == names else 0, (moved.any(axis=1) | later)[:, None])
        self._latest[machine] = names, X[-1].copy(), repeats[-1].copy(), stamps[-1]
        return repeats


def _members(machines: np.ndarray) -> dict[Any, Any]:
    """Each machine's rows."""
    if len(machines) == 1:
        return {machines[0]: slice(None)}
    names, places = np.unique(machines, return_inverse=True)
    return dict(zip(names, np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum())))  # noqa: B905


def _since(marks: np.ndarray, before: Any, counted: np.ndarray) -> np.ndarray:
    """For each cell, the counted rows since the last mark above it. `before` is the count so far."""
    clock = counted.cumsum(axis=0)
    return clock - np.maximum.accumulate(np.where(marks, clock, -before), axis=0)


class Model:
    """One version, loaded."""

    def __init__(self, content: bytes, manifest: Row, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3  # errors only
        self.session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.manifest, self.sensors = manifest, Sensors(manifest)
        self.places = {label: place for place, label in enumerate(manifest.get("labels", []))}
        self.names = [output.name for output in self.session.get_outputs()]

    def outputs(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        """The graph's own outputs."""
        return self._run(self._feed(rows))

    def _feed(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        feed = {}
        if inputs := self.manifest["numeric_inputs"]:
            with np.errstate(over="ignore"):  # the graph clips what float32 cannot hold
                feed["X"] = _matrix(rows, inputs, _number, self.manifest["input_type"])
        if inputs := self.manifest["text_inputs"]:
            feed["X_text"] = _matrix(rows, inputs, _text, "object")
        return feed

    def _run(self, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.session.run(None, feed)))  # noqa: B905

    def answers(self, rows: Sequence[Row], watch: Watch) -> dict[str, list[Any]]:
        """The answers, column by column."""
        manifest, outputs = self.manifest, self._run(feed := self._feed(rows))
        if "label" not in outputs:
            return {name: outputs[name].tolist() for name in ("prediction", "lower", "upper")}
        labels, threshold, settings = (
            outputs["label"],
            manifest["novelty_threshold"],
            manifest.get("settings", {}),
        )
        unknown = outputs["novelty"].astype(np.float64) > (math.inf if threshold is None else threshold)
        X = feed.get("X", np.empty((len(rows), 0)))
        for marker in settings.get("missing_markers", []):
            X = np.where(np.array(marker, X.dtype) == X, np.nan, X)
        machines, stamps = (
            np.array([_text(row.get(settings.get(role))) for row in rows]) for role in ("group", "time")
        )
        confidence = outputs["probabilities"][np.arange(len(rows)), [self.places[each] for each in labels]]
        found = {
            "prediction": labels,
            "confidence": confidence,
            **watch.answers(self.sensors, X, labels, unknown, machines, stamps),
        }
        return {name: values.tolist() for name, values in found.items()}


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
        self._watch = Watch()  # it outlives a change of version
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
        return self.model.answers(rows, self._watch)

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


def _matrix(
    rows: Sequence[Row], inputs: Sequence[Row], parse: Callable[[Any], Any], dtype: str
) -> np.ndarray:
    matrix = np.empty((len(rows), len(inputs)), dtype)
    for place, each in enumerate(inputs):
        name = each["name"]
        try:
            matrix[:, place] = [parse(row[name]) for row in rows]
        except KeyError:
            raise ValueError(f"The readings have no {name!r}: add it, empty if there is none.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"A reading of {name!r} is not a number ({error}).") from None
    return matrix


def _number(value: Any) -> float:
    if value is None or (isinstance(value, str) and value.strip().lower() in GAP_WORDS):
        return math.nan
    return float(value)


def _text(value: Any) -> str:
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if missing else str(value).strip()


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
            raise ValueError(f"Row {ragged[0]} of {arguments.readings} does not have {len(header)} cells.")
        rows = [dict(zip(map(str.strip, header), line)) for line in lines]  # noqa: B905
        answers = Runner(arguments.folder, arguments.cache).predict_many(rows)
    except (DeliveryError, OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*header, *answers])
    writer.writerows([*line, *answer] for line, *answer in zip(lines, *answers.values()))  # noqa: B905


if __name__ == "__main__":
    main()
