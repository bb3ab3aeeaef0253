import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrow.report.page import render
from regrow.report.story import Changes, File, Past
from regrow.schemas.verdict import Gate, Score, Trade
from tests.report.stories import Page, changed, classified, confused, regressed, versions

pytestmark = pytest.mark.filterwarnings("error")


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_the_verdict_comes_first_and_the_data_last():
    sections = ["Gates", "Recall by class", "Confusion matrix", "Confused:", "History", "Importances"]
    first = [
        "Version 3 is published",
        "The verdict.",
        "drive an alarm?",
        "What changed?",
        "The advice.",
        "A notice.",
    ]
    assert in_order(
        Page(confused()).text, *first, *sections, "Out-of-bag error", "Data quality", "no label 2"
    )


def test_failures_lead_the_gates_and_too_few_rows_is_not_a_pass():
    results = {"fine": "pass", "rare": "unproven", "lost": "fail"}
    gates = [Gate(code="old_class", label=label, result=each, detail="") for label, each in results.items()]
    text = Page(classified(gates=gates)).text
    assert in_order(text, "fail old class lost", "unproven old class rare", "pass old class fine")
    assert "fail: 1 unproven: 1 pass: 1" in text


@pytest.mark.parametrize(
    ("version", "result", "tone"),
    [(3, "pass", "pass"), (3, "unproven", "caution"), (3, "fail", "caution"), (None, "fail", "fail")],
)
def test_only_a_clean_publish_looks_like_one(version, result, tone):
    page = Page(classified(version=version, advice="", gates=[Gate(code="export", result=result, detail="")]))
    assert f'<header class="{tone}">' in page.html
    assert ("every gate passed" in page.text) == (tone == "pass")


def test_recall_is_shown_before_and_after_with_the_worst_news_first():
    gates = [Gate(code="new_class", label="c", result="pass", detail="")]
    text = Page(classified("aabbbbcc", "aabcccca", "aabbbaaa", gates=gates)).text
    assert in_order(text, "c new 50.0% 2 a (1)", "b 75.0% 25.0% 4 c (3)", "a 100.0% 100.0% 2")


@pytest.mark.parametrize(("mistakes", "shown"), [(1, False), (20, True)])
def test_a_published_versions_confusion_is_looked_into_only_if_it_costs_many_rows(mistakes, shown):
    story = classified("a" * 100 + "b" * 100, "a" * (100 + mistakes) + "b" * (100 - mistakes))
    assert ("Confused:" in Page(story).text) == shown


def test_a_fault_is_never_said_to_be_one_condition_with_healthy_running():
    story = confused("a" * 30 + "b" * 30, predicted="ab" * 30)
    assert "one condition" in Page(story).text
    assert "one condition" not in Page(changed(story, healthy="a")).text


def test_a_first_version_has_no_before():
    assert "Before" not in Page(classified(history=[])).text


def test_regression_shows_its_errors_and_diagnosis():
    page = Page(regressed([10, 20, 30], [9, 18, 21]))
    assert in_order(
        page.text, "The diagnosis.", "within 2 of", "off by 9", "4 too low", "Predicted against actual"
    )
    assert "Residuals by prediction" in page.text and "Confusion" not in page.text


def test_empty_cells_are_counted_in_numbers_and_text():
    inputs = pd.DataFrame(
        {"x": [np.nan, 1, 2, 3], "line": pd.Series(["", None, "A", "B"], dtype="str"), "y": 1.0}
    )
    assert Page(classified("aabb", inputs=inputs)).text.endswith("in the rows scored line 50.0% x 25.0%")


@pytest.mark.parametrize(
    "text", ["<script>alert(1)</script>", '"><img src=x>', "=1+1", "{{ 7 * 7 }}", "轴承外圈磨损"]
)
def test_whatever_the_user_wrote_stays_text(text):
    def story(word):
        return classified(
            [word] * 6 + ["other label"] * 6,
            **dict.fromkeys(["target", "summary", "advice", "command"], word),
            changes=Changes(Past(2, {}, 2), added=(File(word, 1, ""),), settings=(("normal", None, word),)),
            **{name: {word: 1} for name in ["importances", "quarantined"]},
            gates=[Gate(code="old_class", label=word, result="fail", detail=word)],
            notices=[word],
            trades=[Trade(loser=word, taker="other label")],
            inputs=pd.DataFrame({word: [word] * 6 + ["other"] * 6}),
        )

    page, harmless = Page(story(text)), Page(story("harmless"))
    assert sorted(page.tags) == sorted(harmless.tags)
    assert page.text.count(text) == harmless.text.count("harmless") > 10


def test_the_page_asks_for_nothing():
    for story in classified(), regressed([1, 2], [2, 1]):
        html = Page(story).html
        assert not [part for part in ("<script", "<link", "src=", "url(", "@import", "://") if part in html]


def test_the_same_story_gives_the_same_bytes_in_another_process():
    code = "from tests.report.stories import *; print(ascii(render(classified())))"
    env, root = os.environ | {"PYTHONHASHSEED": "7"}, Path(__file__).parents[2]
    other = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=root, text=True)
    assert other.strip() == ascii(render(classified()))


DEGENERATE = {
    "no evidence": classified("", score=Score()),
    "one row": confused("a", "b"),
    "one class": confused("aaaaa"),
    "no inputs": confused(inputs=pd.DataFrame(index=range(10))),
    "constant column": confused(inputs=pd.DataFrame({"x": np.ones(10)})),
    "empty column": confused(inputs=pd.DataFrame({"x": np.full(10, np.nan)})),
    "column empty in one class": confused(inputs=pd.DataFrame({"x": [np.nan] * 5 + [1, 2, 3, 4, 5]})),
    "text only": confused(inputs=pd.DataFrame({"x": [*"ppqqqqrrr", None]}, dtype="str")),
    "confused class without rows": confused("aaaaa", "aaaab"),
    "confused class unknown": confused(trades=[Trade(loser="a", taker="z")]),
    "no history": classified(history=[], version=None),
    "empty scores": classified(score=Score(), history=versions(3)),
    "scores not numbers": classified(
        score=Score(values={"accuracy": np.nan}), history=versions(1, accuracy=np.inf)
    ),
    "useless importances": classified(importances={"x": 0.0, "y": np.nan}),
    "useless curves": classified(curves={"none": [], "one": [(1, 0.0)], "gaps": [(1, np.nan)]}),
    "nothing to list": classified(gates=[], importances={}, row_counts={}, quarantined={}, notices=[]),
    "undecodable folder name": classified(folder=Path("pump\udcff")),
    "empty regression": regressed([], [], score=Score()),
    "one regressed row": regressed([1], [1]),
    "constant target": regressed([5] * 40, [5] * 40),
    "no finite prediction": regressed([1, 2], [np.nan, np.inf]),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_stories_are_drawn_in_full(name):
    assert b"Data quality" in Page(DEGENERATE[name]).html.encode()


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=8, max_size=12))
def test_any_numbers_can_be_drawn(rows):
    inputs = pd.DataFrame(rows, columns=["x", "y"])
    assert "Data quality" in Page(regressed(inputs["x"], inputs["y"])).text
    assert "Confused:" in Page(confused(("ab" * 6)[: len(rows)], inputs=inputs)).text


def test_a_fault_in_a_chart_leaves_the_verdict_and_gates(caplog):
    html = render(classified(answers=pd.DataFrame({"unexpected": [1]})))
    assert in_order(html, "The verdict.", "agrees", "could not be drawn")
    assert "KeyError" in caplog.text


def test_the_page_stays_small_however_large_the_story():
    rng, labels = np.random.default_rng(0), np.array([f"class {each} " * 20 for each in range(1000)])
    columns = [f"column {each}" for each in range(2000)]
    story = classified(
        *(labels[rng.integers(1000, size=100_000)].tolist() for _ in range(3)),
        gates=[
            Gate(code="old_class", label=each, result=result, detail="")
            for each in labels
            for result in ("pass", "fail")
        ],
        history=versions(200, accuracy=0.9),
        importances=dict.fromkeys(columns, 1 / 2000),
        curves={"Features kept": [(each, 1 / each) for each in range(1, 2000)]},
        notices=columns,
        inputs=pd.DataFrame(
            np.broadcast_to(rng.normal(size=(100_000, 1)), (100_000, 2000)), columns=columns, copy=False
        ),
        trades=[Trade(loser=one, taker=other) for one, other in zip(labels[:500], labels[500:], strict=True)],
    )
    page = Page(story)
    assert len(page.html) < 250_000
    assert "30 most confused of 1,000 classes" in page.text and "And 960 more." in page.text
    assert len(Page(regressed(*rng.normal(size=(2, 100_000)))).html) < 250_000
