"""Render a story as one self-contained page."""

import logging
import math
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from regrow.report import classes, listings, overlap, residuals, spectra, trends
from regrow.report.story import Story
from regrow.wording import counted


def render(story: Story) -> str:
    """The page has no scripts, asks for nothing over the network, and is the same for the same story."""
    template = templates().get_template("page.html")
    known = {"story": story, "gates": listings.sorted_gates(story.verdict.gates)}
    try:
        page = template.render(known, **_findings(story), fault=None)
    except Exception as error:  # a chart must never block a publish
        logging.getLogger(__name__).warning("The report has the verdict and gates only: %r", error)
        page = template.render(known, fault=repr(error))
    return page.encode(errors="replace").decode()  # a folder's name need not be valid Unicode


def _findings(story: Story) -> dict[str, object]:
    found: dict[str, object] = {
        "recalls": [],
        "residuals": None,
        "entries": trends.entries(story),
        "history": trends.history_chart(story),
        "curves": trends.curve_charts(story),
        "gaps": listings.gaps(story),
    }
    if story.answers.empty:
        return found
    if not story.labels:
        return found | {"residuals": residuals.residuals(story)}
    if len(story.labels) == 1:
        return found
    answers = classes.tally(story)
    return found | {
        "recalls": classes.recalls(story, answers),
        "spectra": spectra.spectra(story),
        "matrix": classes.matrix(story, answers),
        "overlaps": overlap.overlaps(story, answers),
    }


@cache
def templates() -> Environment:
    found = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a page is rendered once, so folding constants costs more than it saves
    )
    found.globals["SCORES"] = trends.SCORES
    found.filters |= {
        "clip": _clip,
        "counted": counted,
        "figure": _figure,
        "largest_first": listings.largest_first,
        "score": _score,
        "share": _share,
    }
    return found


def _clip(text: object, most: int = 60) -> str:
    """Long names tend to differ at their ends, so the middle goes."""
    whole = str(text)
    return whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[1 - most // 2 :]}"


def _figure(value: float) -> str:
    if not math.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _share(value: float) -> str:
    return f"{value:.1%}" if math.isfinite(value) else "n/a"


def _score(scores: dict[str, float], name: str) -> str:
    return (_share if name in trends.SHARES else _figure)(scores.get(name, math.nan))
