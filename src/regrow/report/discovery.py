"""What `discover` has found, in words and as a page."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.report.charts import Chart, Series, axis
from regrow.report.opening import steps_in
from regrow.report.page import templates
from regrow.sampling import thinned
from regrow.schemas.discovery import Discovery, Proposal
from regrow.wording import counted, shortened

_DOTS = 250


class Picture(NamedTuple):
    """A group's readings and its nearest class's, in the two sensors that set it apart best."""

    group: pd.DataFrame
    nearest: pd.DataFrame


def summary(found: Discovery) -> str:
    said = f"Version {found.version} finds {found.unknown:,} of {counted(found.rows, 'row')} unknown"
    groups = counted(len(found.proposals), "new fault") if found.proposals else "no new fault"
    said = f"{said}, and proposes {groups}."
    if found.blind:
        said += f" It left out {counted(found.blind, 'row')} with missing or frozen sensors."
    return said


def drift_in_words(found: Discovery) -> str:
    if found.drift is None:
        return ""
    shown = f" ({'; '.join(found.drift)})" if found.drift else ""
    return (
        f"Healthy running has drifted as a whole{shown}. That is not a new fault, unless the plant was "
        "faulty throughout. If it was healthy, label these rows so, send them to `regrow update`, "
        "and promote them."
    )


def in_words(proposal: Proposal) -> str:
    spells = (
        f"{each.start} to {each.end}" + (f" on {each.machine}" if each.machine else "")
        for each in proposal.episodes
    )
    apart = f" Unlike that class: {'; '.join(proposal.signs)}." if proposal.signs else ""
    longest = ", the longest" if proposal.episode_count > 3 else ":"
    return (
        f"{proposal.name}: {counted(proposal.rows, 'row')}, nearest to {proposal.nearest!r}.{apart} "
        f"{counted(proposal.episode_count, 'episode')}{longest} {shortened(list(spells)[:3], 3)}."
    )


def render(
    name: str, found: Discovery, pictures: list[Picture], places: list[np.ndarray], advice: str
) -> bytes:
    """`places` has the places of each group's rows in the stream."""
    charts = [
        [_when(own, found.rows), *([_scatter(proposal, picture)] if picture.group.shape[1] == 2 else [])]
        for proposal, picture, own in zip(found.proposals, pictures, places, strict=True)
    ]
    page = templates().get_template("discovery.html")
    words = {"summary": summary(found), "drift": drift_in_words(found), "steps": steps_in(advice)}
    return page.render(words, name=name, found=found, charts=charts).encode(errors="replace")


def _scatter(proposal: Proposal, picture: Picture) -> Chart:
    ours, theirs = (each.iloc[thinned(len(each), _DOTS)] for each in picture)
    x, y = (axis(name, pd.concat([ours[name], theirs[name]])) for name in ours)
    series = [
        Series("dots blue", theirs[x.title], theirs[y.title], proposal.nearest),
        Series("rings orange", ours[x.title], ours[y.title], proposal.name),
    ]
    return Chart("Where its rows lie", x, y, series)


def _when(places: np.ndarray, rows: int) -> Chart:
    edges = np.unique(np.linspace(0, rows, min(rows // 10, 100) + 2).astype(int))
    shares = 100 * np.histogram(places, edges)[0] / np.diff(edges)
    line = Series("line orange", edges.repeat(2)[1:-1], shares.repeat(2))
    return Chart(
        "When it shows", axis("Row", edges), axis("Share of the rows, %", np.append(shares, 0)), [line]
    )
