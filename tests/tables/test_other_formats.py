import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regrow.errors import InputError
from regrow.tables.cells import to_times
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_table

ROWS = [["load", "fault"], [1.5, "ok"], [2, "leak"]]
TABLE = {"load": [1.5, 2], "fault": ["ok", "leak"]}
NOTES = [["Notes"], ["Measured on rig 2"]]


def test_every_format_gives_identical_cells(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            # A sheet keeps 15 digits.
            "温度": [float(f"{value:.15g}") for value in random.normal(size=60) * 10.0 ** np.arange(-30, 30)],
            "count": random.integers(0, 10**12, 60),
            "gappy": [1.0, np.nan, 3.0] * 20,
            "on": [True, False] * 30,
            "code": ["007", "12", ""] * 20,
            "time": pd.date_range("2024-01-01", periods=60, freq="6h"),
            "day": [datetime.date(2024, 2, 1)] * 60,
            "fault": [1, 2, 10] * 20,
        }
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_excel(tmp_path / "rows.xlsx", index=False)
    frame.astype({"fault": float}).set_axis(np.arange(60) ** 2).to_parquet(tmp_path / "rows.parquet")
    expected = frame.astype(dict.fromkeys(["on", "time", "day", "fault"], "str"))
    for path in tmp_path.iterdir():
        found = read_table(path, ReadOptions(), lambda name: name == "fault").reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_floats_are_correctly_rounded(read, saved):
    values = (np.random.default_rng(1).normal(size=600) * 10.0 ** np.arange(-300, 300)).tolist()
    assert read(saved("x\n" + "\n".join(map(repr, values))))["x"] == values


def test_parquet_types(read, tmp_path):
    columns = {
        "single": pa.array([0.1, None], pa.float32()),
        "money": [decimal.Decimal("0.10"), decimal.Decimal("3.30")],
        "id": [2**62 + 1, 1],
        "kind": pa.array([" a", None]).dictionary_encode(),
        "wait": [datetime.timedelta(seconds=1.5), None],
        "zoned": pa.array([0, 1500], pa.timestamp("ms", "UTC")),
        "nothing": pa.nulls(2),
    }
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == {
        "single": [0.1, None],
        "money": [0.1, 3.3],
        "id": [str(2**62 + 1), "1"],
        "kind": ["a", ""],
        "wait": [1.5, None],
        "zoned": ["1970-01-01 00:00:00Z", "1970-01-01 00:00:01.500Z"],
        "nothing": [None, None],
    }
    pq.write_table(pa.table({"a": [[1, 2]]}), tmp_path / "rows.parquet")
    with pytest.raises(InputError, match="'a' holds lists"):
        read(tmp_path / "rows.parquet")


def test_a_table_on_a_later_sheet_and_away_from_the_corner(workbook, read):
    path = workbook(notes=NOTES, blank=[], data=[[], [None, "Rig 2"], [], *([None, *row] for row in ROWS)])
    assert read(path) == read(path, ["fault"]) == TABLE
    assert read_table(path, ReadOptions()).index.tolist() == [5, 6]


def test_several_tables_need_known_names_or_the_sheet_option(workbook, read):
    path = workbook(costs=[["part", "price"], ["seal", 3]], data=ROWS)
    with pytest.raises(InputError, match=r"'costs', 'data'.*files\.sheet"):
        read(path)
    assert read(path, ["fault"]) == read(path, sheet="Data") == TABLE
    with pytest.raises(InputError, match="no sheet 'March'"):
        read(path, sheet="March")
    with pytest.raises(InputError, match=r"files\.sheet"):
        read(workbook(january=ROWS, february=ROWS), ["fault"])


def test_notes_do_not_stand_in_for_a_table_with_no_header(workbook, read):
    with pytest.raises(InputError, match="sheet 'data' has no header"):
        read(workbook(notes=NOTES, data=ROWS[1:]))


def test_hidden_sheets_are_read_only_by_name(workbook, read):
    path = workbook(lambda book: setattr(book["old"], "sheet_state", "hidden"), data=ROWS, old=ROWS[:2])
    assert read(path) == TABLE
    assert read(path, sheet="old") == {"load": [1.5], "fault": ["ok"]}


def test_real_numbers_are_not_respelt_with_their_neighbours(workbook, read):
    rows = [["a", "b"], [1.234, "#DIV/0!"], ["2,5", 2.0], ["1.200", None]]
    assert read(workbook(data=rows)) == {"a": [1.234, 2.5, 1200], "b": ["#DIV/0!", "2", ""]}


def test_a_label_merged_over_rows_holds_for_each(workbook, read):
    path = workbook(lambda book: book["data"].merge_cells("B3:B4"), data=[*ROWS, [3, None]])
    assert read(path)["fault"] == ["ok", "leak", "leak"]


def test_sheets_with_no_rows(workbook, read):
    assert read(workbook(data=ROWS[:1])) == {"load": [], "fault": []}
    with pytest.raises(InputError, match="is empty"):
        read(workbook(data=[]))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_a_cut_off_file_is_refused(tmp_path, read, suffix):
    path = tmp_path / f"rows{suffix}"
    (pd.DataFrame.to_excel if suffix == ".xlsx" else pd.DataFrame.to_parquet)(pd.DataFrame(TABLE), path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        read(path)


def test_reading_a_csv_imports_nothing_heavy(saved):
    script = (
        "import sys, pathlib, regrow.tables.options as o; assert 'pandas' not in sys.modules;"
        "import regrow.tables.read as r, regrow.tables.write;"
        "r.read_table(pathlib.Path(sys.argv[1]), o.ReadOptions()); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, saved("a,b\n1,2\n")], text=True).split()
    heavy = {"numba", "prefect", "pandera", "sklearn", "python_calamine", "xlsxwriter", "clevercsv"}
    assert "pyarrow" in loaded
    assert not heavy.intersection(loaded)


@pytest.mark.parametrize(
    ("published", "options", "clean"),
    [
        ("Concrete_Data.xls", {}, "concrete"),
        ("Folds5x2_pp.xlsx", {"sheet": "Sheet1"}, "power_plant"),
        ("airfoil_self_noise.dat", {"columns": "a,b,c,d,e,f"}, "airfoil"),
    ],
)
def test_published_files_match_their_clean_copies(public_data, published, options, clean):
    found = read_table(public_data / "as-published" / published, ReadOptions(**options))
    np.testing.assert_allclose(found, pd.read_csv(public_data / f"{clean}.csv.gz"), rtol=1e-9)


def test_published_air_quality(public_data):
    text, sheet = (
        read_table(public_data / "as-published" / f"AirQualityUCI{suffix}", ReadOptions())
        for suffix in (".csv", ".xlsx")
    )
    assert text.shape == sheet.shape == (9357, 15)
    np.testing.assert_array_equal(text["CO(GT)"], pd.read_csv(public_data / "air_quality.csv.gz")["target"])
    np.testing.assert_array_equal(
        to_times(text["Date"], ReadOptions()), to_times(sheet["Date"], ReadOptions())
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("d00.dat", "transposed"),
        ("d01.dat", "no header"),
        ("batch4.dat", "LIBSVM"),
        ("Folds5x2_pp.xlsx", "sheet"),
    ],
)
def test_published_files_that_need_a_message(public_data, read, name, message):
    with pytest.raises(InputError, match=message):
        read(public_data / "as-published" / name)
