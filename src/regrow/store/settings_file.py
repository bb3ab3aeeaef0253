"""Reading, changing and writing regrow.toml."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

import tomlkit
from pydantic import BaseModel, ValidationError

from regrow.errors import InputError
from regrow.files import write_atomically
from regrow.schemas.settings import (
    AlarmSettings,
    DataSettings,
    DeviceSettings,
    ForestSettings,
    GateSettings,
    Roles,
    Settings,
    SignalSettings,
    SourceSettings,
)
from regrow.tables.options import ReadOptions
from regrow.urls import masked
from regrow.wording import suggestion

_TABLES: dict[str, type[BaseModel]] = {
    "gates": GateSettings,
    "device": DeviceSettings,
    "files": ReadOptions,
    "signal": SignalSettings,
    "source": SourceSettings,
}
FIELDS = {name: field for name, field in Settings.model_fields.items() if name not in _TABLES} | {
    f"{table}.{name}": field for table, model in _TABLES.items() for name, field in model.model_fields.items()
}
_HEADINGS = {
    "What the rows mean. Fixed once the folder has rows": list(Roles.model_fields),
    "Columns and cells. A change makes the next training a full one": list(DataSettings.model_fields),
    "The forest. A change makes the next training a full one": ["kind", *ForestSettings.model_fields],
    "Alarms. A change makes the next training a full one": list(AlarmSettings.model_fields),
}


def read_settings(path: Path, changes: Mapping[str, Any] | None = None) -> Settings:
    """The file's settings, if it exists, with `changes` (dotted names) laid over them."""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}. Correct it and run again.") from None
    for name, value in (changes or {}).items():
        *tables, key = _path_of(name)
        place = values
        for table in tables:
            place = place.setdefault(table, {})
        place[key] = value
    try:
        return Settings(**values)
    except ValidationError as error:
        raise InputError(_explain(error, path, changes or {})) from None


def read_options(path: Path, changes: Mapping[str, Any] | None) -> ReadOptions:
    """How to read files, for commands that change no other setting."""
    for name in changes or {}:
        if _path_of(name)[0] != "files":
            raise InputError(f"Here --set takes only files.* settings, not {name!r}. Change that in {path}.")
    return read_settings(path, changes).files


def parse_assignment(text: str) -> tuple[str, Any]:
    """Read `--set KEY=VALUE`. The value is TOML, but text and lists need no quotes or brackets.

    >>> parse_assignment("missing_markers=-200"), parse_assignment("runtime=1.20")
    (('missing_markers', [-200]), ('device.runtime', '1.20'))
    """
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set {text} has no value. Write it as --set KEY=VALUE.")
    name = ".".join(_path_of(name))
    field = FIELDS.get(name)
    if field and get_origin(field.annotation) is list and not value.startswith("["):
        return name, [_parse_value(part.strip()) for part in value.split(",") if part.strip()]
    if name == "device.runtime":  # as a number, 1.20 would be 1.2
        return name, value.strip("\"'")
    return name, _parse_value(value)


def write_settings(path: Path, changes: Mapping[str, Any]) -> None:
    """Save `changes`, keeping the user's comments and layout."""
    settings = read_settings(path, changes)
    if not path.exists():
        write_atomically(path, template(settings).encode())
        return
    document = tomlkit.parse(path.read_text("utf-8-sig"))
    before, after = _flatten(read_settings(path, {"target": settings.target})), _flatten(settings)
    changed = {name: value for name, value in after.items() if value != before[name]}
    if "target" not in document:
        changed["target"] = settings.target
    for name, value in changed.items():
        table, _, key = name.rpartition(".")
        place = document.setdefault(table, tomlkit.table()) if table else document
        if value is None:
            del place[key]
        else:
            place[key] = _toml(value)
    if changed:
        write_atomically(path, tomlkit.dumps(document).encode())


def template(settings: Settings) -> str:
    """A whole regrow.toml, with every setting explained."""
    values = _flatten(settings)
    grouped = {name for names in _HEADINGS.values() for name in names}
    sections = {f"## {heading}.": names for heading, names in _HEADINGS.items()}
    sections["## Folds and housekeeping."] = [
        name for name in values if "." not in name and name not in grouped
    ]
    sections |= {f"[{table}]": [name for name in values if name.startswith(f"{table}.")] for table in _TABLES}
    lines = []
    for heading, names in sections.items():
        lines += [heading, ""]
        for name in names:
            key, value = name.rpartition(".")[2], values[name]
            assignment = f"# {key} =" if value is None else f"{key} = {_toml(value).as_string()}"
            lines += [f"# {FIELDS[name].description}", assignment, ""]
    return "\n".join(lines)


def _path_of(name: str) -> list[str]:
    """A setting in a table may go by its own name, where that is not ambiguous."""
    matches = [full for full in FIELDS if full.endswith(f".{name}")]
    return (matches[0] if name not in FIELDS and len(matches) == 1 else name).split(".", 1)


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text or None


def _flatten(settings: Settings) -> dict[str, Any]:
    values = settings.model_dump()
    for table in _TABLES:
        values |= {f"{table}.{key}": value for key, value in values.pop(table).items()}
    return values


def _toml(value: Any) -> tomlkit.items.Item:
    if not isinstance(value, dict):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _explain(error: ValidationError, path: Path, changes: Mapping[str, Any]) -> str:
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"][: 2 if problem["loc"][0] in _TABLES else 1]))
    where = "on the command line" if any(each.startswith(name) for each in changes) else f"in {path}"
    if problem["type"] == "missing":
        return "No target column is named. Name it with --target COLUMN."
    if problem["type"] == "extra_forbidden":
        hint = suggestion(name, FIELDS) or suggestion(name.rpartition(".")[2], FIELDS)
        return f"There is no setting {name!r} ({where}).{hint or ' Remove it.'}"
    given = masked(problem["input"])
    return f"The setting {name} = {given!r} ({where}) is not valid: {problem['msg']}. Correct it."
