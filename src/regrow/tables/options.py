"""The settings that settle what a file leaves in doubt."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

PLAIN_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".arff")
SUFFIXES = (*PLAIN_TEXT, ".gz", ".xlsx", ".xlsm", ".xls", ".parquet")


class ReadOptions(BaseModel):
    """The [files] table of regrow.toml. What is left unset is worked out from each file."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    encoding: str = Field(default="utf-8", description="Of text files, such as gb18030, cp1252 or utf-16.")
    separator: str | None = Field(default=None, description='Between cells: a character, "tab" or "space".')
    decimal: Literal[".", ","] | None = Field(default=None, description='The decimal mark: "." or ",".')
    sheet: str | None = Field(default=None, description="Name of the sheet to read from a workbook.")
    header_row: int | None = Field(default=None, ge=1, description="The row of column names, from 1.")
    columns: tuple[str, ...] = Field(default=(), description="Names, in order, for files with no header.")
    day_first: bool | None = Field(default=None, description="Whether 01/02/2024 is 1 February.")
    time_format: str | None = Field(default=None, description="How times are spelt, as in %d/%m/%Y %Hh%M.")

    @field_validator("time_format")
    @classmethod
    def _known_codes(cls, form: str | None) -> str | None:
        if form and not ("%" in form and datetime.strptime(datetime.now(UTC).strftime(form), form)):
            raise ValueError("must have the codes of Python's strptime, as in %d/%m/%Y %Hh%M")
        return form

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("is not an encoding; try utf-8, gb18030, cp1252 or utf-16") from None
        return name

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise ValueError('must be one ASCII character, "tab" or "space"')
        return separator

    @field_validator("columns", mode="before")
    @classmethod
    def _split_names(cls, names: object) -> object:
        if isinstance(names, str):
            return [name.strip() for name in names.split(",")] if names else []
        return names
