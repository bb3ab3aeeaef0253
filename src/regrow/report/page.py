"""Render a story as one self-contained page."""

import logging
import math
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup

from regrow.report import classes, listings, overlap, residuals, spectra, trends
from regrow.report.opening import opening
from regrow.report.story import Story
from regrow.wording import counted, listed

# Names in backticks, and options. What is in quotes is the user's own text, and is passed over.
_CODE = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")|`((?:regrow )?[a-z_.]+)`|(?<= )(--[a-z]+(?: [\w.]+=\w+)?)"""
)


def render(story: Story) -> str:
    """The page has no scripts, asks for nothing over the network, and is the same for the same story."""
    template = templates().get_template("page.html")
    known = {"story": story, "gates": listings.sorted_gates(story.verdict.gates), "opening": opening(story)}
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


class _Compiled(FileSystemBytecodeCache):
    """Compiling the templates takes longer than drawing a page. Like Python, keep the result if allowed."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def templates() -> Environment:
    found = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a page is rendered once, so folding constants costs more than it saves
        bytecode_cache=_Compiled(str(Path(__file__).parent / "__pycache__")),
    )
    found.globals["SCORES"] = trends.SCORES
    found.filters |= {
        "clip": _clip,
        "counted": counted,
        "figure": _figure,
        "largest_first": listings.largest_first,
        "listed": listed,
        "prose": _prose,
        "score": _score,
        "share": _share,
    }
    return found


def _clip(text: object, most: int = 60) -> str:
    """Long names tend to differ at their ends, so the middle goes."""
    whole = str(text)
    return whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[1 - most // 2 :]}"


def _prose(text: str) -> Markup:
    """
    >>> str(_prose("Set `keep`, or --ignore '<b>`x`'."))
    'Set <code>keep</code>, or <code>--ignore</code> &#39;&lt;b&gt;`x`&#39;.'
    """
    parts, done = [], 0
    for found in _CODE.finditer(text):
        if code := found[1] or found[2]:
            parts += [text[done : found.start()], Markup("<code>{}</code>").format(code)]
            done = found.end()
    return Markup().join([*parts, text[done:]])


def _figure(value: float) -> str:
    if not math.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _share(value: float) -> str:
    return f"{value:.1%}" if math.isfinite(value) else "n/a"


def _score(scores: dict[str, float], name: str) -> str:
    return (_share if name in trends.SHARES else _figure)(scores.get(name, math.nan))
