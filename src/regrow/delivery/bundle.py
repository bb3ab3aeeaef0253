"""What a device receives for one version."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from regrow.delivery import runner, watch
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
        "runner.py": runner_script().encode(),
    }
    return files | {runner.CHECKSUMS: as_json({name: checksum(content) for name, content in files.items()})}


def runner_script() -> str:
    """The runner as one file, with the code of `watch` in place of its import."""
    script, shared = (Path(str(each.__file__)).read_text("utf-8") for each in (runner, watch))
    body = shared.partition("from __future__ import annotations\n")[2]
    return re.sub(rf"from {watch.__name__} import .*", lambda _: body, script)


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
