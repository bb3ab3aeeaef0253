"""What a device receives for one version."""

import json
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
    cases = {"inputs": inputs, "outputs": {name: values.tolist() for name, values in outputs.items()}}
    files = {
        runner.MANIFEST: as_json(manifest),
        runner.MODEL: model,
        runner.CASES: as_json(cases, indent=None),
        "runner.py": Path(runner.__file__).read_bytes(),
    }
    return files | {runner.CHECKSUMS: as_json({name: checksum(content) for name, content in files.items()})}


def as_json(content: Any, indent: int | None = 2) -> bytes:
    return json.dumps(content, indent=indent).encode() + b"\n"


def _test_inputs(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """Rows drawn from the manifest alone, so that no training row leaves. The last is all gaps."""
    random = np.random.default_rng(0)
    columns = {}
    for each in manifest["numeric_inputs"]:
        columns[each["name"]] = random.uniform(each["low"], each["high"], _CASES - 1).tolist()
    for each in manifest["text_inputs"]:
        columns[each["name"]] = random.choice([*each["categories"], "(unseen)"], _CASES - 1).tolist()
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return [*rows, dict.fromkeys(columns)]
