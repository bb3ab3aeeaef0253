import codecs
import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from regrow.errors import InputError
from regrow.tables.write import SHEET_ROWS, write_chunks

SUFFIXES = [".csv", ".tsv", ".xlsx", ".parquet"]
FRAME = pd.DataFrame({"温度": [1.5, np.nan], "fault": ["轴承", "ok"]})
FORMULAS = ["=1+1", "+cmd", "-2+3", "@x", "=A1,B1"]
HARMLESS = ["-1.5", "+3", "-1e-3", "-", "++", "https://example.com", "{=1}", "<r><t>x</t></r>", "a;=1"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_reads_back(tmp_path, read, suffix):
    labels = ["轴承", 'a, "b"\tc\nd', "=1+1"]
    chunks = [
        pd.DataFrame({"a": [1, 2], "b": [0.1, np.nan], "c": [1.0, np.nan], "on": True, "fault": labels[:2]}),
        pd.DataFrame({"a": [2.5], "b": [-np.inf], "c": ["ERR"], "on": False, "fault": labels[2:]}),
    ]
    path = tmp_path / f"out{suffix}"
    write_chunks(iter([chunks[0][:0], *chunks]), path)
    assert read(path) == {
        "a": [1, 2, 2.5],
        "b": [0.1, None, -np.inf],
        "c": ["1", "", "ERR"],
        "on": ["True", "True", "False"],
        "fault": labels,
    }
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_still_gives_the_header(tmp_path, read, suffix):
    write_chunks([FRAME[:0]], tmp_path / f"out{suffix}")
    assert read(tmp_path / f"out{suffix}") == {"温度": [], "fault": []}


def test_only_files_get_a_byte_order_mark(tmp_path, capsysbinary):
    content = "温度,fault\n1.5,轴承\n,ok\n".encode()
    write_chunks([FRAME], None)
    write_chunks([FRAME], tmp_path / "out.CSV")
    assert capsysbinary.readouterr().out == content
    assert (tmp_path / "out.CSV").read_bytes() == codecs.BOM_UTF8 + content


def test_formulas_stay_text_in_csv(tmp_path):
    write_chunks([pd.DataFrame({"=name": [*FORMULAS, *HARMLESS, ""]})], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *(f"'{text}" for text in FORMULAS), *HARMLESS, ""]


def test_formulas_and_long_ids_stay_text_in_a_workbook(tmp_path):
    write_chunks([pd.DataFrame({"=name": FORMULAS + HARMLESS, "id": 2**60, "n": -2})], tmp_path / "out.xlsx")
    text, ids, numbers = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [cell.value for cell in text] == ["=name", *FORMULAS, *HARMLESS]
    assert {(cell.data_type, cell.hyperlink) for cell in text} == {("s", None)}
    assert (ids[1].value, numbers[1].value) == (str(2**60), -2)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file(saved, suffix):
    def chunks():
        yield FRAME
        raise InputError("bad row")

    path = saved("old", f"out{suffix}")
    with pytest.raises(InputError, match="bad row"):
        write_chunks(chunks(), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_file_open_in_excel(saved, monkeypatch):
    def locked(*paths):
        raise PermissionError

    saved("", "~$out.xlsx")
    with pytest.raises(InputError, match="open in Excel"):
        write_chunks([FRAME], saved("old", "out.xlsx"))
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match="close it in Excel"):
        write_chunks([FRAME], saved("old", "out.csv"))


@pytest.mark.parametrize(
    ("name", "frame", "message"),
    [
        ("out.json", FRAME, r"\.csv, \.tsv"),
        ("absent/out.csv", FRAME, "No such file or directory"),
        ("", FRAME, "name a file"),
        ("out.xlsx", pd.DataFrame({"a": range(SHEET_ROWS)}), "at most 1,048,575 rows"),
        ("out.xlsx", pd.DataFrame({"a": ["x" * 40_000]}), "characters in a cell"),
    ],
)
def test_what_cannot_be_written(tmp_path, name, frame, message):
    with pytest.raises(InputError, match=message):
        write_chunks([frame], tmp_path / name)
    assert not list(tmp_path.iterdir())
