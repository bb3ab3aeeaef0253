"""What `discover` has found in a stream of unlabelled rows."""

import re

from pydantic import BaseModel

PROPOSAL = "proposal"  # the column
PROPOSED = re.compile(r"unknown_\d+")


class Episode(BaseModel):
    """Each end is a time or, without one, a line of a file."""

    start: str
    end: str
    machine: str
    rows: int


class Proposal(BaseModel):
    name: str
    rows: int
    episodes: list[Episode]  # the longest few, longest first
    episode_count: int
    nearest: str  # the known class
    signs: list[str]  # the readings that set it apart from that class


class Discovery(BaseModel):
    version: int
    rows: int
    unknown: int  # rows
    blind: int  # rows left out, because sensors that they rest on had failed
    proposals: list[Proposal]
    drift: list[str] | None  # if healthy running has moved as a whole, the readings that show it
