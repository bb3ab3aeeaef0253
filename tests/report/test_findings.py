import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from regrow.report.charts import axis
from regrow.report.classes import matrix, tally
from regrow.report.overlap import overlaps
from regrow.report.residuals import residuals
from regrow.report.separation import separation
from regrow.report.trends import curve_charts, history_chart
from regrow.schemas.verdict import Trade
from tests.report.stories import classified, confused, regressed


def overlap_of(first, second):
    inputs = pd.concat([pd.DataFrame(first), pd.DataFrame(second)], ignore_index=True).rename(columns=str)
    story = confused("a" * len(first) + "b" * len(second), inputs=inputs)
    return overlaps(story, tally(story))[0]


def claims_a_difference(found):
    return found.sorted_rightly is not None or found.separators[0].clear


ALIKE = {
    "noise": lambda rng: rng.normal(size=(2, 30, 52)),
    "drift": lambda rng: rng.normal(size=(2, 60, 52)).cumsum(axis=1),
    "rare flags": lambda rng: np.split(1.0 * (rng.random((158, 52)) < 0.02), [8]),
}


@pytest.mark.parametrize("name", ALIKE)
def test_classes_that_are_alike_are_seldom_said_to_differ(name):
    rng = np.random.default_rng(0)
    assert sum(claims_a_difference(overlap_of(*ALIKE[name](rng))) for _ in range(40)) <= 4


def test_the_view_of_noise_shows_no_gap():
    rng, areas = np.random.default_rng(1), []
    for _ in range(20):
        first, second = overlap_of(*ALIKE["noise"](rng)).chart.series
        areas.append(roc_auc_score([0] * 30 + [1] * 30, np.r_[first.x, second.x]))
    assert np.mean(np.abs(np.array(areas) - 0.5)) < 0.1


@pytest.mark.parametrize(("shift", "scale", "by_spread"), [(3, 1, False), (0, 8, True)])
def test_a_real_difference_is_found_among_noise(shift, scale, by_spread):
    first, second = np.random.default_rng(2).normal(size=(2, 60, 52))
    second[:, 17] = shift + scale * second[:, 17]
    found = overlap_of(first, second)
    best, runner_up = found.separators[:2]
    assert (best.reading.column, best.by_spread, best.clear, runner_up.clear) == (
        "17",
        by_spread,
        True,
        False,
    )
    assert best.spans[1].typical == pytest.approx(np.median(second[:, 17]))
    assert found.sorted_rightly > 0.75


@pytest.mark.parametrize(
    ("values", "condition"), [(["A", "B"], "is A"), ([1.0, np.nan], "is empty"), ([0.0, 1.0], "is 1")]
)
def test_text_and_gaps_can_be_what_separates(values, condition):
    best = overlap_of(*(pd.DataFrame({"line": [value] * 30}) for value in values)).separators[0]
    assert (best.reading.condition, best.separation, best.clear) == (condition, 1, True)


@pytest.mark.parametrize(("fault", "column"), [("fault03", None), ("fault04", "xmv10_reactor_cw_flow")])
def test_tennessee_eastman_faults_against_normal(public_data, fault, column):
    table = pd.read_csv(public_data / "tennessee_eastman_train.csv.gz")
    runs = [table[table["target"].str.startswith(name)].filter(regex="^x") for name in ("normal", fault)]
    found = overlap_of(*(run.iloc[-96:] for run in runs))
    assert (found.separators[0].reading.column if claims_a_difference(found) else None) == column


def test_separation_is_the_area_under_the_roc_curve_rescaled():
    values, second = np.random.default_rng(3).normal(size=(50, 6)).round(), np.arange(50) >= 35
    expected = [abs(2 * roc_auc_score(second, column) - 1) for column in values.T]
    assert separation(values, second) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [26, 50])
def test_the_matrix_accounts_for_every_row_of_the_classes_it_shows(classes):
    actual, predicted = np.random.default_rng(4).integers(classes, size=(2, 2000)).astype(str).tolist()
    story = classified(actual, predicted, trades=[Trade(loser="7", taker="8")])
    found = matrix(story, tally(story))
    expected = confusion_matrix(actual, predicted, labels=found.labels)
    assert np.array_equal(np.array(found.counts)[:, : len(expected)], expected)
    assert found.rows == [actual.count(label) for label in found.labels]
    assert {"7", "8"} <= set(found.labels) and len(found.labels) == min(classes, 30)


def test_the_worst_error_is_drawn_however_many_rows_there_are():
    predicted = np.zeros(50_000)
    predicted[12_345] = 99
    outside = residuals(regressed(np.zeros(50_000), predicted)).charts[0].series[-1]
    assert list(outside.y) == [99]


def test_a_rejected_candidate_is_not_joined_to_the_published_versions():
    line, *_, rejected = history_chart(classified(version=None)).series
    assert (list(line.y), rejected.name, list(rejected.y)) == ([0.95, 0.95], "rejected", [0.9, 0.8])


def test_a_curve_is_drawn_in_order_with_its_lowest_point_marked():
    line, *_, lowest = curve_charts(classified(curves={"": [(8, 0.3), (2, 0.2), (4, 0.1)]}))[0].series
    assert (list(line.x), lowest.x) == ([2, 4, 8], [4])


@pytest.mark.parametrize(
    "values", [[0, 1], [-3e-9, 2e-9], [1e9, 1e9 + 0.01], [0, 7e20], [5, 5], [0.95, 0.951]]
)
def test_ticks_say_where_they_stand(values):
    found = axis("", values)
    assert len(found.ticks) >= 2
    for value, text in found.ticks:
        assert found.place(float(text.replace(",", ""))) == pytest.approx(found.place(value), abs=0.2)
