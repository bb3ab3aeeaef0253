"""The file `current`: what is published, and what else the model folder holds."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from regrow.schemas.facts import Survey
from regrow.urls import has_secret

FORMAT = 2
STATES = ["accepted", "quarantined", "held", "superseded", "withdrawn", "rolled_back"]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")


class Source(BaseModel):
    """Enough about a file to know it again, grown or relabelled."""

    name: str
    unordered_digest: int  # of the readings with their labels
    origin: int  # the batch that the first of its forms became


class Batch(BaseModel):
    number: int
    first_row: int
    rows: int
    source: Source
    path: str = ""  # where its file was
    holdout: bool = False  # given with --holdout
    received: str = Field(default_factory=now)
    checksum: str = ""


class Version(BaseModel):
    number: int
    parent: int | None
    score: dict[str, float]
    classes: int
    corrections: dict[str, int] = {}  # by class, since a person last approved any
    overlaps: list[tuple[str, str]] = []  # pairs of classes whose confusion a person has accepted
    checksums: dict[str, str] = {}  # empty once the version's files have been deleted


class Event(BaseModel):
    time: str = Field(default_factory=now)
    kind: Literal["published", "rejected", "waiting", "rolled back", "withdrawn", "unusable"]
    user: str = ""
    command: str = ""
    text: str
    version: int | None = None
    rejection: int | None = None  # the number of its report
    in_full: bool = False  # whether its candidate came from a full training
    gated: str | None = None  # a hash of the settings under which the gates ran
    batches: list[int] = []
    settings: dict[str, Any] = {}  # those that a rejected candidate had from the command line

    @field_validator("settings")
    @classmethod
    def _without_secrets(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if not has_secret(value)}


class InboxFile(BaseModel):
    size: int
    modified: int
    error: str | None = None


class Waiting(BaseModel):
    label: str
    rows: int
    reason: str


class Catalog(BaseModel):
    format: int = FORMAT
    version: int | None = None
    shipped: str | None = None  # a hash of the version and destination last shipped
    settings_hash: str | None = None  # of the settings that rows were last tried under
    survey: Survey | None = None
    ledger_start: int = 0  # what lies before it is in an earlier format
    ledger_bytes: int = 0
    ledger_crc: int = 0
    rows: dict[str, int] = dict.fromkeys(STATES, 0)
    untried: int = 0
    waiting: list[Waiting] = []
    inbox: dict[str, InboxFile] = {}
    batches: list[Batch] = []
    versions: list[Version] = []
    history: list[Event] = []
