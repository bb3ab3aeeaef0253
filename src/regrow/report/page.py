"""Render a story as one self-contained page."""

from jinja2 import Environment, PackageLoader

from regrow.report.story import Story


def render(story: Story) -> str:
    templates = Environment(loader=PackageLoader("regrow.report", "."), autoescape=True)
    return templates.get_template("page.html").render(story=story)
