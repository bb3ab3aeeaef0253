"""A date is no feature, however it is written."""

import numpy as np
import pandas as pd
import pytest

from regrow.preprocessing.survey import survey_table
from regrow.schemas.settings import Settings
from tests.plant import first_rows, rows

DAYS = pd.DatetimeIndex(np.tile(pd.date_range("2025-01-28", periods=8), 10))
SERIAL = (DAYS - pd.Timestamp("1899-12-30")).days.to_numpy()
RANDOM = np.random.default_rng(0)


def is_left_out(name, cells):
    survey = survey_table(pd.DataFrame({name: cells, "fault": "a"}), Settings(target="fault"), "class")
    return "holds dates" in survey.identifiers.get(name, "")


@pytest.mark.parametrize(
    "form", ["%d-%b-%Y", "%d/%m/%y", "%m/%d/%Y", "%A, %B %d, %Y", "%b-%y", "%Y-%m", "%G-W%V"]
)
def test_dates_in_words(form):
    assert is_left_out("x", DAYS.strftime(form))


@pytest.mark.parametrize(
    "values", [SERIAL, SERIAL + 0.25, DAYS.strftime("%Y%m%d").astype(int), DAYS.as_unit("ms").asi8]
)
def test_dates_as_numbers(values):
    assert is_left_out("x", values)
    assert is_left_out("Sample date", RANDOM.permutation(values))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("barrels per day", RANDOM.integers(45_000, 45_010, 80)),
        ("pressure", 45_000 + RANDOM.normal(size=80).cumsum()),
        ("day", DAYS.day),
        ("shift", ["06:00", "14:00"] * 40),
        ("month", DAYS.strftime("%B")),
    ],
)
def test_what_comes_round_again_stays(name, cells):
    assert not is_left_out(name, cells)


def test_later_dates_that_could_be_either_follow_the_first_rows(plant):
    def dated(table, start):
        return table.assign(
            when=pd.date_range(start, periods=len(table), freq="min").strftime("%d.%m.%Y %H:%M")
        )

    plant.train(dated(first_rows().sample(frac=1, random_state=0), "2024-03-30"), "--time", "when")
    plant.update(later := dated(rows("normal", 30, seed=1), "2024-04-02"))
    assert plant.ledger["time"].iloc[-30] == pd.Timestamp("2024-04-02").timestamp()
    assert plant.evaluate(later)["rows"] == 30
