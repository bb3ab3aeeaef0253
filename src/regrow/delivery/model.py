"""One version, loaded on a device. Like `watch`, this is shipped inside runner.py."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from regrow.delivery.past import Past, members
from regrow.delivery.recordings import SAME_RATE, flaws_of, in_windows, pooled, worst_flaw
from regrow.delivery.watch import Sensors, Watch, add_note

GAP_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
WINDOWS_AT_ONCE = 16

Row = Mapping[str, Any]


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
        """The graph's own outputs, for consecutive rows of one machine."""
        if self.manifest.get("signal"):
            return self._run_recordings(rows)[0]
        blank = np.full(len(rows), np.nan)
        return self._run(rows, self._numbers(rows), Past(), np.zeros(len(rows)), blank)

    def _numbers(self, rows: Sequence[Row]) -> np.ndarray:
        names = self.sensors.names
        try:  # numpy reads numbers and None at a tenth of the cost
            return np.array([[row[name] for name in names] for row in rows], np.float64).reshape(
                len(rows), len(names)
            )
        except (KeyError, TypeError, ValueError):
            markers = self.manifest.get("settings", {}).get("missing_markers", [])
            gaps = {*GAP_WORDS, *(each.lower() for each in markers if isinstance(each, str))}
            return _matrix(rows, self.manifest["numeric_inputs"], lambda cell: _number(cell, gaps), "float64")

    def _narrowed(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # the graph clips what float32 cannot hold
            return X.astype(self.manifest["input_type"])

    def _run(
        self, rows: Sequence[Row], X: np.ndarray, past: Past, machines: np.ndarray, times: np.ndarray
    ) -> dict[str, np.ndarray]:
        span, texts = self.manifest.get("history"), self.manifest["text_inputs"]
        X, windows = past.windows(self.sensors.names, X, machines, times, span)
        feed = {"windows": windows} if span else {}
        if self.sensors.names:
            feed["X"] = self._narrowed(X)
        if texts:
            feed["X_text"] = np.full((len(X), len(texts)), "", object)
            feed["X_text"][windows[:, 1] if span else slice(None)] = _matrix(rows, texts, _text, "object")
        return dict(zip(self.names, self.session.run(None, feed)))  # noqa: B905

    def _run_recordings(self, rows: Sequence[Row]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The outputs, with one row for each recording, and what is wrong with each."""
        manifest, signal, found, flaws = self.manifest, self.manifest["signal"], [], []
        numbers = [each for each in manifest["numeric_inputs"] if each["name"] not in signal["features"]]
        for row in rows:
            windows = in_windows(_samples(row, signal), signal["window"])
            speed = (
                _matrix([row], [{"name": signal["speed"]}], _number, "float32")[0]
                if signal["speed"]
                else np.ones(1)
            )
            flaws.append(
                worst_flaw(flaws_of(windows, speed[0])) if len(windows) else "too short for one window"
            )
            windows = windows if len(windows) else np.full((1, *windows.shape[1:]), np.nan, np.float32)
            beside = {
                "X": self._narrowed(_matrix([row], numbers, _number, "float64")),
                "X_text": _matrix([row], manifest["text_inputs"], _text, "object"),
                "speed": speed[: bool(signal["speed"])],
            }
            parts = [
                self.session.run(
                    None,
                    {
                        "samples": part,
                        **{name: each.repeat(len(part), 0) for name, each in beside.items() if each.size},
                    },
                )
                for part in np.split(windows, range(WINDOWS_AT_ONCE, len(windows), WINDOWS_AT_ONCE))
            ]
            found.append(pooled(dict(zip(self.names, map(np.concatenate, zip(*parts))))))  # noqa: B905
        return {name: np.concatenate([each[name] for each in found]) for name in found[0]}, np.array(
            flaws, object
        )

    def answers(self, rows: Sequence[Row], past: Past, watch: Watch) -> dict[str, list[Any]]:
        """The answers, column by column."""
        manifest, settings = self.manifest, self.manifest.get("settings", {})
        if rename := settings.get("rename"):
            rows = [_under_every_name(row, rename) for row in rows]
        machines, stamps = (
            np.array([_text(row.get(settings.get(role))) for row in rows]) for role in ("group", "time")
        )
        times = np.array([_seconds(stamp) for stamp in stamps.tolist()])
        if manifest.get("history"):
            _check_times(stamps, times, machines, settings.get("time"))
        if signal := manifest.get("signal"):
            if not rows:
                return {}
            outputs, flaws = self._run_recordings(rows)
            X = outputs["features"]
        else:
            outputs = self._run(rows, X := self._numbers(rows), past, machines, times)
        if "label" not in outputs:
            notes = (
                {"faulty_sensors": [each and f"{signal['column']}: {each}" for each in flaws]}
                if signal
                else {}
            )
            return {name: outputs[name].tolist() for name in ("prediction", "lower", "upper")} | notes
        labels, threshold, X = outputs["label"], manifest["novelty_threshold"], self._narrowed(X)
        unknown = outputs["novelty"].astype(np.float64) > (math.inf if threshold is None else threshold)
        for marker in settings.get("missing_markers", []):
            X = X if isinstance(marker, str) else np.where(np.array(marker, X.dtype) == X, np.nan, X)
        if signal:
            unknown |= flaws != ""
        confidence = outputs["probabilities"][np.arange(len(rows)), [self.places[each] for each in labels]]
        found = {
            "prediction": labels,
            "confidence": confidence,
            **watch.answers(self.sensors, X, labels, unknown, machines, stamps),
        }
        if signal:
            add_note(found["faulty_sensors"], flaws != "", f"{signal['column']}: " + flaws[flaws != ""])
        return {name: values.tolist() for name, values in found.items()}


def _under_every_name(row: Row, rename: Mapping[str, str]) -> Row:
    """A device need not learn a column's new name at the very moment that the model does."""
    found = dict(row)
    for old, new in list(rename.items()) * len(rename):
        if old in found or new in found:
            found[new] = found[old] = found[new if new in found else old]
    return found


def _matrix(
    rows: Sequence[Row], inputs: Sequence[Row], parse: Callable[[Any], Any], dtype: str
) -> np.ndarray:
    columns = []
    for each in inputs:
        name = each["name"]
        try:
            columns.append([parse(row[name]) for row in rows])
        except KeyError:
            raise ValueError(f"The readings have no {name!r}: add it, empty if there is none.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"A reading of {name!r} is not a number ({error}).") from None
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.array(columns, dtype).reshape(len(inputs), len(rows)).T)


def _samples(row: Row, signal: Row) -> np.ndarray:
    """A row's recording as float32 [samples, channels]: from an array, or from the path of a WAV file."""
    column, channels = signal["column"], len(signal["channels"])
    if column not in row:
        raise ValueError(f"The readings have no {column!r}: add the recording's samples under that name.")
    samples = row[column]
    if isinstance(samples, (str, Path)) and samples:
        try:
            import soundfile

            samples, rate = soundfile.read(samples, dtype="float32", always_2d=True)
        except (ImportError, RuntimeError) as error:
            raise ValueError(
                f"{row[column]} cannot be read as a WAV file, which takes soundfile: {error}"
            ) from None
        chosen = [each.replace("channel ", "") for each in signal["chosen_by"]]
        if chosen and all(each.isdecimal() and 0 < int(each) <= samples.shape[1] for each in chosen):
            samples = samples[:, [int(each) - 1 for each in chosen]]
        if abs(rate / signal["rate"] - 1) > SAME_RATE:
            raise ValueError(
                f"{row[column]} has {rate} samples a second, but the model takes {signal['rate']:g}."
            )
    samples = np.asarray(
        np.empty((0, channels)) if samples is None or not len(samples) else samples, np.float32
    )
    if samples.ndim > 2 or samples.size != len(samples) * channels:
        raise ValueError(
            f"{column!r} has the shape {samples.shape}, but the model takes (samples, {channels})."
        )
    return samples.reshape(-1, channels)


def _number(value: Any, gaps: Collection[str] = GAP_WORDS) -> float:
    if value is None or (isinstance(value, str) and value.strip().lower() in gaps):
        return math.nan
    return float(value)


def _check_times(stamps: np.ndarray, times: np.ndarray, machines: np.ndarray, column: str) -> None:
    if unread := [each for each in stamps[np.isnan(times)].tolist() if each.lower() not in GAP_WORDS]:
        raise ValueError(
            f"The time {unread[0]!r} in {column!r} cannot be read. "
            "Send a datetime, a number, or text such as 2024-01-31 08:00:00."
        )
    if (
        len(times) > 10
        and sum((np.diff(times[own]) < 0).sum() for own in members(machines).values()) > len(times) / 3
    ):
        raise ValueError(f"The rows are not in the order of {column!r}. Send the oldest first.")


def _seconds(stamp: str) -> float:
    """NaN unless it is a number or an ISO 8601 time. One with no zone counts as UTC, as in training."""
    try:
        if "-" not in stamp[1:]:
            return float(stamp)
        # Python 3.9 knows no Z, and wants six places for a fraction of a second.
        plain = re.sub(r"\.\d+", lambda fraction: fraction[0].ljust(7, "0")[:7], stamp.replace("Z", "+00:00"))
        when = datetime.fromisoformat(plain)
        return when.replace(tzinfo=when.tzinfo or timezone.utc).timestamp()  # noqa: UP017
    except ValueError:
        return math.nan


def _text(value: Any) -> str:
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if missing else str(value).strip()
