"""Format 1's catalog and manifests, as today's. Its versions are never rewritten, only read this way."""

from contextlib import suppress
from typing import Any

from regrow.schemas.verdict import Check


def upgraded_catalog(values: dict[str, Any]) -> dict[str, Any]:
    """It keeps `format` 1 until the ledger has been written again, by the folder's next commit."""
    if survey := values["survey"]:
        survey["predicts"] = "a quantity" if survey["is_regression"] else "classes"
    return values


def upgraded_manifest(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept what each stage had learned beside the input that it applied to."""
    numbers, texts = values["numeric_inputs"], values["text_inputs"]
    decimals = {each["name"]: each["decimals"] for each in numbers if each["decimals"] is not None}
    steps = {
        each["name"]: each["steps"] | {"nearest": each["steps"]["levels"] == each["values"]}
        for each in numbers
        if each["steps"]
    }
    stages = {
        "repairs": numbers
        and {"fills": {each["name"]: each["fill"] for each in numbers}, "markers": values["missing_markers"]},
        "rounding": decimals and {"decimals": decimals},
        "bins": steps and {"steps": steps},
        "codes": texts and {"columns": {each["name"]: each for each in texts}},
    }
    gates = []
    for gate in values["gates"]:
        with suppress(ValueError):  # a gate that there no longer is
            code, result = Check(gate["name"].replace(" ", "_")), gate["result"]
            gate["is_share"] = not gate["name"].startswith(("error", "device"))
            gates.append(gate | {"code": code, "result": "unproven" if result == "too few rows" else result})
    return values | {"stages": {name: fitted for name, fitted in stages.items() if fitted}, "gates": gates}
