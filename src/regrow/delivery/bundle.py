"""What a device receives for one version."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from regrow.delivery import runner
from regrow.files import checksum

_CASES = 32


def bundle_files(model: bytes, manifest: dict[str, Any]) -> dict[str, bytes]:
    """The files in writing order: the manifest claims the version, and the checksums complete it."""
    inputs = _test_inputs(manifest)
    outputs = runner.Model(model, manifest).outputs(inputs)
    if manifest.get("signal"):  # transforms differ in their last digits, which may move one tree's vote
        outputs = {"features": outputs["features"]}
    cases = {"inputs": inputs, "outputs": {name: values.tolist() for name, values in outputs.items()}}
    files = {
        runner.MANIFEST: as_json(manifest),
        runner.MODEL: model,
        runner.CASES: as_json(cases, indent=None),
        "runner.py": runner_script().encode(),
    }
    return files | {runner.CHECKSUMS: as_json({name: checksum(content) for name, content in files.items()})}


def runner_script() -> str:
    """The runner as one file: each module that it imports from regrow stands in place of its first import."""
    done = set()

    def inlined(name: str) -> str:
        source = Path(runner.__file__).with_name(f"{name}.py").read_text("utf-8")
        return re.sub(r"from regrow\.delivery\.(\w+) import .*", body, source)

    def body(found: re.Match[str]) -> str:
        if found[1] in done:
            return ""
        done.add(found[1])
        return inlined(found[1]).partition("from __future__ import annotations\n")[2]

    return inlined("runner")


def as_json(content: Any, indent: int | None = 2) -> bytes:
    return json.dumps(content, indent=indent).encode() + b"\n"


def _test_inputs(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """Rows drawn from the manifest alone, so that no training row leaves. The last is all gaps."""
    random = np.random.default_rng(0)
    columns, signal = {}, manifest.get("signal") or {"features": []}
    for each in [each for each in manifest["numeric_inputs"] if each["name"] not in signal["features"]]:
        columns[each["name"]] = random.uniform(each["low"], each["high"], _CASES - 1).tolist()
    for each in manifest["text_inputs"]:
        columns[each["name"]] = random.choice([*each["categories"], "(unseen)"], _CASES - 1).tolist()
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    if column := signal.get("column"):
        samples = random.normal(size=(signal["window"], len(signal["channels"]))).round(2).tolist()
        return [
            (rows[0] if rows else {})
            | {column: samples}
            | ({signal["speed"]: 1500} if signal["speed"] else {})
        ]
    return [*rows, dict.fromkeys(columns)]
