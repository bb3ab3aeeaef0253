"""The first screen's answers, from stories and from real runs."""

import re
import shlex
import sqlite3
from contextlib import closing
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from regrow.schemas.catalog import now
from tests.plant import Plant, coded, first_rows, regrow, rows, stack
from tests.report.stories import Page, classified, regressed, scored


def alarming(rate, healthy_rows=200, **changes):
    story = {"healthy": "a", "budget": 0.01, "score": scored(300, accuracy=0.9, false_alarms=rate)}
    return Page(classified("a" * healthy_rows + "b" * 100, **story | changes)).opening


@pytest.mark.parametrize(
    ("rate", "changes", "reply"),
    [
        (0.005, {}, "Yes, within its budget of 1%"),
        (0.02, {}, "No: it is over its budget"),
        (0.02, {"budget": 0.05}, "Yes, within its budget of 5%"),
        (0.02, {"budget": None}, "No: too many false alarms"),
        (0.005, {"budget": None}, "Perhaps, but no budget"),
        (0, {"healthy_rows": 50}, "Unproven"),
        (0, {"one_group": ["a"]}, "Unproven"),
        (0, {"not_learned": ["b"]}, "Yes, but it has not learned 'b'"),
        (0, {"version": None}, "No: nothing is published"),
    ],
)
def test_only_a_proven_budget_earns_a_yes(rate, changes, reply):
    assert f"Can it drive an alarm? {reply}" in alarming(rate, **changes)


@pytest.mark.parametrize(
    ("pace", "said"),
    [
        (180, "every 3 minutes, that is 2.4 a day"),
        (1, "every second, that is 432 a day"),
        (None, "would be 7.2 a day"),
    ],
)
def test_false_alarms_are_given_by_row_and_by_day(pace, said):
    opening = alarming(0.005, pace=pace)
    assert "Of 200 healthy rows, 0.5%" in opening and said in opening


def test_a_regression_gives_its_intervals_aim_coverage_and_width():
    opening = Page(regressed([10, 20, 30], [9, 18, 21], coverage=0.95)).opening
    assert "should hold 95% of actual values, and 90.0% do" in opening and "interval is 2 wide" in opening


def test_an_update_says_what_changed_and_links_to_the_version_before(tmp_path):
    def dated(table, start):
        return table.assign(when=pd.date_range(start, periods=len(table), freq="10min"))

    plant, today = Plant(tmp_path), now()[:10]
    plant.train(dated(first_rows(), "2024-01-01"), "--time", "when", "--normal", "normal")
    later = plant.save(dated(rows("cavitation"), "2024-02-01"), "february.csv")
    dry, real = plant.update(later, "--dry-run"), plant.update(later)
    for result, lead in (dry, "Version 2 would be published"), (real, "Version 2 is published"):
        path = tmp_path / re.search("Report: (.*)", result.out)[1]
        page = Page(path)
        assert lead in page.opening and f"From version 1, published {today}" in page.opening
        assert "Adds 150 rows from february.csv, dated 2024-02-01 to 2024-02-02" in page.opening
        assert "Adds the class 'cavitation'" in page.opening and "a row every 10 minutes" in page.opening
        link = next(value for name, value in page.attributes if name == "href" and "report" in value)
        assert (path.parent / unquote(link)).samefile(plant.model / "versions/1/report.html")
    plant.run("withdraw", "february.csv")
    opening = Page(plant.status["report"]).opening
    assert "Takes out 150 rows from february.csv" in opening and "Drops the class 'cavitation'" in opening


def test_a_held_files_commands_can_be_pasted_whatever_its_name(tmp_path):
    (home := tmp_path / "it's  `a` $(b) <i>").mkdir()
    plant = Plant(home)
    plant.train(first_rows())
    doubted = plant.save(stack([rows("gear", 60, 1, label="bearing"), rows("normal", 60, 1)]), "a; b.csv")
    plant.update(doubted, status=3)
    promote, update = map(shlex.split, Page(plant.model / "rejected/1/report.html").commands)
    assert update == ["regrow", "update", str(doubted), "--model", str(plant.model)]
    assert regrow(*promote[1:]).status == 0 and plant.status["version"] == 2


def test_held_rows_of_a_query_are_not_offered_as_a_file(tmp_path):
    plant = Plant(tmp_path)
    plant.train(first_rows())
    with closing(sqlite3.connect(tmp_path / "plant.db")) as database:
        rows("gear", 60, 1, label="bearing").to_sql("readings", database, index=False)
    plant.update(f"sqlite:///{tmp_path}/plant.db", "--query", "SELECT * FROM readings", status=3)
    (command,) = Page(plant.model / "rejected/1/report.html").commands
    assert command.startswith("regrow promote 2 ")


def test_a_table_with_gaps_and_one_telling_flag(tmp_path):
    plant, random = Plant(tmp_path), np.random.default_rng(0)
    table = coded(500).assign(paid=1.0 * (random.random(500) < 0.85))
    table["fault"] = np.where(table.paid * random.random(500) > 0.2, "yes", "no")
    table.loc[:59, "paid"], table.loc[40:109, "house"] = np.nan, None
    told = plant.train(table, "--kind", "id3").out
    page = Page(plant.status["report"])
    assert (
        '<header class="caution">' in page.html and "110 of 500 rows (22%) are in quarantine" in page.opening
    )
    assert "house missing (70) and paid missing (60)" in told
    assert "house: missing 70 paid: missing 60" in page.text
    assert "paid separates them best" in page.text and "No column" not in page.text
    assert regrow(*shlex.split(page.commands[0])[1:]).status == 0
    opening = Page(plant.status["report"]).opening
    assert "Sets missing from quarantine to fill" in opening and "in quarantine" not in opening
