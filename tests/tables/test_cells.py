import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrow.errors import InputError
from regrow.tables.cells import name_key, to_numbers, to_text, to_times
from regrow.tables.options import ReadOptions
from regrow.tables.stamps import read_stamps, write_stamps

NOON = 1706702400  # 31 January 2024, UTC
MIDNIGHT = NOON - 12 * 3600


def test_to_numbers():
    cells = pd.Series(["1", "+.5", "1e3", "-inf", "", "ERR", "nan", "1,5", "0x10", "1_0", "10²"])
    np.testing.assert_array_equal(to_numbers(cells), [1, 0.5, 1000, -np.inf, *[np.nan] * 7])
    assert to_numbers(pd.Series([1, 2])).dtype == to_numbers(pd.Series([], dtype="str")).dtype == np.float64


def test_to_text():
    column = pd.Series([1.0, 0.1, np.nan, -0.0, 123456789012.0, np.inf], index=[5, 5, 6, 7, 8, 9], name="a")
    expected = pd.Series(["1", "0.1", "", "0", "123456789012", "inf"], index=column.index, name="a")
    pd.testing.assert_series_equal(to_text(column), expected)
    assert to_text(pd.Series(["a", None])).tolist() == ["a", ""]


@given(st.lists(st.floats(), max_size=5))
def test_numbers_survive_being_text(values):
    np.testing.assert_array_equal(to_numbers(to_text(pd.Series(values, dtype=float))), values)


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("2024-01-31 12:00:00", NOON),
        ("2024-01-31T12:00:00.25Z", NOON + 0.25),
        ("2024-01-31T13:00+01:00", NOON),
        ("2024/1/31 9:05", MIDNIGHT + 9 * 3600 + 300),
        ("2024年1月31日", MIDNIGHT),
        ("31.01.2024 12:00", NOON),
        ("31/01/24", MIDNIGHT),
        ("1/31/2024 1:00:00 PM", NOON + 3600),
        ("31 Jan 2024 12:00", NOON),
        ("31-Jan-24", MIDNIGHT),
        ("January 31, 2024", MIDNIGHT),
        ("20240131 120000", NOON),
        ("20240131T120000Z", NOON),
        ("20240131_1200", NOON),
        ("31 01 2024 12:00", NOON),
        ("31/01/2024 12.00.00", NOON),
        ("31.01.2024, 12:00:00,5", NOON + 0.5),
        ("2024-01-31 12:00:00 UTC", NOON),
        ("2024-01-31 13:00:00 CET", NOON),
        ("2024-01-31 14:00:00 CEST", NOON),
        ("2024-01-31 08:30:00 -0330", NOON),
        ("2024-01-31 20:00 GMT+8", NOON),
        ("2024-01-31 13:00:00+01", NOON),
        ("2024-01-31T12:00:00.1250000", NOON + 0.125),
        ("2024年1月31日 12:00", NOON),
        ("31JAN2024:12:00:00", NOON),
        ("31-JAN-24 12.00.00.000000 PM", NOON),
        ("Wed, 31 Jan 2024 12:00:00 GMT", NOON),
        ("Wednesday, January 31, 2024 12:00 am", MIDNIGHT),
        ("2024-Jan-31", MIDNIGHT),
        ("01/01/1970", 0),
        ("1:30 PM", 13.5 * 3600),
        ("6:30:00", 6.5 * 3600),
        ("45306.5", 45306.5),
        ("2024-02-30", np.nan),
        ("March", np.nan),
        ("Mar 2024", np.nan),
        ("2024 UTC", np.nan),
        ("2024-01", np.nan),
        ("2024-01-31 12:00 XYZ", np.nan),
        ("now", np.nan),
        ("", np.nan),
    ],
)
def test_to_times(cell, seconds):
    np.testing.assert_array_equal(
        to_times(pd.Series([cell, "2024-01-31", cell]), ReadOptions()), [seconds, MIDNIGHT, seconds]
    )


def test_the_order_of_day_and_month_is_shown_or_asked_for():
    column = pd.Series(["01/02/2024"], name="when")
    with pytest.raises(InputError, match=r"'when'.*'01/02/2024'.*files\.day_first"):
        to_times(column, ReadOptions())
    assert to_times(column, ReadOptions(day_first=True)) == MIDNIGHT + 86400
    assert to_times(column, ReadOptions(day_first=False)) == MIDNIGHT - 29 * 86400
    assert to_times(pd.Series(["01/02/2024", "31/01/2024"]), ReadOptions())[0] == MIDNIGHT + 86400
    with pytest.raises(InputError, match="day_first"):
        to_times(pd.Series(["31/01/2024", "01/31/2024"]), ReadOptions())


def test_a_date_against_the_given_order_is_unreadable():
    assert np.isnan(
        to_times(pd.Series(["31/01/2024", "31/01/2024 1:00 PM"]), ReadOptions(day_first=False))
    ).all()


def test_each_cell_of_a_long_column_keeps_its_own_spelling():
    times = pd.date_range("2024-03-30", periods=900, freq="5min", tz="Europe/Berlin")
    for form in ("%Y-%m-%d %H:%M:%S%z", "%d.%m.%Y %H:%M %Z"):
        cells = pd.Series(times.strftime(form))
        cells[[1, 451]] = "Bad", times[451].strftime("%d %b %Y %H:%M %z")
        np.testing.assert_array_equal(
            to_times(cells, ReadOptions()), times.as_unit("s").asi8 + np.where(cells == "Bad", np.nan, 0)
        )


@pytest.mark.parametrize(
    ("form", "cell"),
    [
        ("%a %b %d %H:%M:%S %Y", "Wed Jan 31 12:00:00 2024"),
        ("%Y%m%d%H%M", 202401311200),
        ("%Y-%j %H%z", "2024-031 13+0100"),
    ],
)
def test_a_time_format_reads_the_rest(form, cell):
    assert to_times(pd.Series([cell]), ReadOptions(time_format=form)) == NOON


@pytest.mark.parametrize(
    ("cells", "later"),
    [
        (["31.01.2024 23:30", "soon"], ["01.02.2024 00:30", ""]),
        (
            ["2024-03-31T00:30+01:00", "2024-03-31T03:30+02:00"],
            ["2024-03-31T01:30+01:00", "2024-03-31T04:30+02:00"],
        ),
        (["01/31/2024", "01/31/2024 11:15 AM"], ["01/31/2024 01:00 AM", "01/31/2024 12:15 PM"]),
        (["2024-01-31 08:00:00.100000 EST"], ["2024-01-31 09:00:00.100000 EST"]),
    ],
)
def test_an_hour_later_in_the_same_zone_and_form(cells, later):
    seconds, forms = read_stamps(pd.Series(cells), None)
    assert write_stamps(seconds + 3600, forms).tolist() == later


def test_name_key():
    assert name_key("\ufeff Caf\xe9\xa0 \uff21 ") == name_key("cafe\u0301 a")
    assert name_key("1 2") != name_key("12")
