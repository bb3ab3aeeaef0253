"""The manual's examples run, top to bottom, and its reference matches the code."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from regrow.cli.main import app
from regrow.kinds.registry import KINDS
from regrow.schemas.settings import ForestSettings
from regrow.store.settings_file import FIELDS
from tests.plant import regrow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASE = os.environ.get("REGROW_RELEASE")
# Blocks marked `py` or `shell` need a server or a device, and have tests of their own.
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text())


@pytest.mark.skipif(not RELEASE, reason="REGROW_RELEASE is not set")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_releases_examples_still_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git = ["git", "-C", ROOT]
    if subprocess.check_output([*git, "ls-tree", RELEASE, page]):
        run_examples(
            subprocess.check_output([*git, "show", f"{RELEASE}:{page.relative_to(ROOT)}"], text=True)
        )
    else:
        pytest.skip("the page is newer")


def run_examples(text):
    names = {}
    for language, code in EXAMPLE.findall(text):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = regrow(*arguments)
            assert (program, result.status) == ("regrow", 3 if "# exits 3" in line else 0), line + result.text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_setting_of_a_forest_applies_to_a_kind_whose_forest_has_it():
    assert set().union(*(kind.settings for kind in KINDS.values())) == set(ForestSettings.model_fields)
    for kind in KINDS.values():
        assert kind.settings <= set(kind.estimator().get_params())


def test_every_setting_and_command_is_in_the_reference():
    documented = re.findall(r"^\| `([\w.]+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(FIELDS)
    documented = re.findall(
        r"^\| `(\w+)", (ROOT / "docs/commands.md").read_text().split("## ")[0], re.MULTILINE
    )
    assert sorted(documented) == sorted(command.callback.__name__ for command in app.registered_commands)
