import csv
import gzip
import io
import tracemalloc

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from regrow.errors import InputError
from regrow.tables import body, limits, parquet, text
from regrow.tables.cells import to_text
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_chunks, read_table

OPTIONS = ReadOptions()


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(text, "PIECE_SIZE", 700)
    monkeypatch.setattr(body, "BLOCK_CELLS", 100)
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 100)


def test_chunks_hold_the_cells_of_the_whole_table(saved):
    rows = [f"{row},5;1.{row:03};;x" for row in range(500)]
    rows[400] = "ERR;2.000;;x"
    path = saved("Title\na;b;;c\n" + "\r\n".join(rows) + "\n\nEnd of export\n")
    chunks, whole = list(read_chunks(path, OPTIONS)), read_table(path, OPTIONS)
    assert {str(chunk["a"].dtype) for chunk in chunks} == {"float64", "str"}
    pd.testing.assert_frame_equal(pd.concat(chunk.apply(to_text) for chunk in chunks), whole.apply(to_text))
    assert whole.index.tolist() == list(range(3, 503))
    assert whole.loc[502].tolist() == ["499.5", 1499, "x"]


@given(
    notes=st.lists(st.text('ab,;"\n 轴', max_size=8), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_whatever_a_csv_writer_wrote_comes_back(saved, notes, separator, quoting):
    notes *= 200 // len(notes)
    content = io.StringIO()
    writer = csv.writer(content, delimiter=separator, quoting=quoting)
    writer.writerows(
        [["row", "note", "load", "state"], *([at, note, 0.5, "x"] for at, note in enumerate(notes))]
    )
    found = pd.concat(read_chunks(saved(content.getvalue()), OPTIONS, lambda name: name == "note"))
    assert found["row"].tolist() == list(range(len(notes)))
    assert found["note"].tolist() == [note.strip() for note in notes]


@pytest.mark.parametrize(
    ("row", "message"), [("1,2\n", "line 402 has 2 cells"), ("1,2,x\n", "line 402 has a value in column 3")]
)
def test_a_bad_row_in_a_later_chunk(saved, row, message):
    with pytest.raises(InputError, match=message):
        list(read_chunks(saved("a,b,\n" + "1,2,\n" * 400 + row + "1,2,\n" * 400), OPTIONS))


def test_parquet_chunks(tmp_path):
    frame = pd.DataFrame({"a": range(120), "b": "x"}, index=range(1, 121))
    frame.to_parquet(tmp_path / "rows.parquet", index=False)
    chunks = list(read_chunks(tmp_path / "rows.parquet", OPTIONS))
    assert len(chunks) == 3
    pd.testing.assert_frame_equal(pd.concat(chunks), frame)


def test_a_header_alone_gives_one_empty_chunk(saved, tmp_path):
    pd.DataFrame({"a": [1], "b": ["x"]})[:0].to_parquet(tmp_path / "rows.parquet")
    for path in (saved("a,b\n"), tmp_path / "rows.parquet"):
        assert [(len(chunk), list(chunk)) for chunk in read_chunks(path, OPTIONS)] == [(0, ["a", "b"])]


def test_streaming_holds_a_small_part_of_the_file(saved, monkeypatch):
    monkeypatch.setattr(text, "PIECE_SIZE", 2**17)
    path = saved("a,b\n" + f"1.5,{'x' * 200}\n" * 100_000)
    tracemalloc.start()
    rows = sum(map(len, read_chunks(path, OPTIONS)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == 100_000
    assert peak < path.stat().st_size / 4


@pytest.mark.parametrize(
    "limit",
    ["bytes", "bytes when unpacked", "cells"],
)
def test_size_limits_bind_whole_reads_but_not_streams(saved, tmp_path, monkeypatch, limit):
    frame = pd.DataFrame({"a": range(1000), "b": "x"})
    frame.to_parquet(tmp_path / "rows.parquet")
    monkeypatch.setitem(limits.LIMITS, limit, (1500, "split it"))
    for path in (
        saved(gzip.compress(frame.to_csv(index=False).encode()), "rows.gz"),
        tmp_path / "rows.parquet",
    ):
        with pytest.raises(InputError, match=f"1,500 {limit};"):
            read_table(path, OPTIONS)
        assert sum(map(len, read_chunks(path, OPTIONS))) == 1000


def test_workbook_limits(workbook, read, monkeypatch):
    rows = [["a", "b"], [1, 2]]
    with pytest.raises(InputError, match="100,000,000 cells in a sheet"):
        read(workbook(lambda book: book["data"].cell(1_000_000, 16_000, "stray"), data=rows))
    path = workbook(
        lambda book: setattr(book["data"].cell(1_000_000, 16_000), "number_format", "0.0"), data=rows
    )
    assert read(path) == {"a": [1], "b": [2]}
    monkeypatch.setitem(limits.LIMITS, "bytes when unpacked", (1000, "split it"))
    with pytest.raises(InputError, match="when unpacked"):
        read(path)


def test_limits_on_columns_and_lines(saved, read, monkeypatch):
    monkeypatch.setattr(text, "PIECE_SIZE", 2**20)
    with pytest.raises(InputError, match="20,000 columns"):
        read(saved(",".join(f"x{at}" for at in range(20_001))))
    with pytest.raises(InputError, match="characters in a line"):
        read(saved("x" * 5_000_000))
