"""Unusual files, folders and file systems: each works, or its message has the cause."""

import errno
import os
import shutil
import stat
import subprocess
import sys
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regrow.errors import InputError
from regrow.export.graph import Graph
from tests.plant import first_rows, rows


def test_a_workbook_that_makes_its_reader_panic_blocks_no_other_file(trained):
    path = trained.model / "inbox/a historian.xlsx"
    rows("imbalance").assign(when=-9.9e37).to_excel(path, index=False)
    book = openpyxl.load_workbook(path)
    book.active["H5"].number_format = "yyyy-mm-dd hh:mm"
    book.save(path)
    trained.drop(rows("cavitation"), "good.csv")
    result = trained.update(status=2)
    assert "a historian.xlsx: has a cell that cannot be read, such as a date" in result.err
    assert "cavitation" in trained.status["classes"] and "Nothing new" in trained.update().out


def test_a_parquet_uuid_is_the_text_that_a_csv_has(trained):
    table, ids = rows("gear", 3), [uuid.UUID(int=2**127 + 1), None, uuid.UUID(int=255)]
    column = pa.array([each and each.bytes for each in ids], pa.binary(16))
    path = trained.home / "rows.parquet"
    pq.write_table(
        pa.table(table).append_column("id", pa.ExtensionArray.from_storage(pa.uuid(), column)), path
    )
    assert trained.predict(path)["id"].tolist() == [str(each or "") for each in ids]
    pq.write_table(pa.table(table).append_column("id", column), path)
    assert "column 'id' holds fixed_size_binary[16] values" in trained.run("predict", path, status=2).err


@pytest.mark.parametrize("note", ["x" * 140_000, "a line, and\n" * 12_000], ids=["plain", "quoted"])
def test_a_very_long_cell_is_read(plant, note):
    table = first_rows().assign(note="")
    table.loc[2, "note"] = note.strip()
    plant.train(path := plant.save(table), "--ignore", "note")
    assert plant.counts("accepted") == (450,) and plant.predict(path)["note"][2] == note.strip()
    plant.run("ship", "--to", plant.home / "site")
    shipped = plant.home / "site/model"
    device = [sys.executable, shipped / "1/runner.py", shipped, path, "--cache", plant.home / "cache"]
    assert note.strip() in subprocess.check_output(device, text=True)


def test_a_folder_named_like_markup_works(trained):
    trained.model = shutil.move(trained.model, trained.home / "P&ID")
    assert f"--model '{trained.model}'" in trained.update(rows("normal", 300, 1, "shaft"), status=3).out
    trained.update(rows("cavitation"))
    trained.run("ship", "--to", trained.home / "site")
    assert (trained.home / "site/P&ID/2/model.onnx").exists()


@pytest.mark.parametrize(("code", "status"), [(errno.EINVAL, 0), (errno.EIO, 1)])
def test_a_directory_that_cannot_be_synced_is_not_a_failing_disk(trained, monkeypatch, code, status):
    def fsync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    trained.update(rows("cavitation"), status=status)
    assert trained.status["version"] == 2 - status


def test_a_model_too_large_for_onnx_is_a_message(plant, monkeypatch):
    monkeypatch.setattr("regrow.export.graph.MAX_BYTES", 1000)
    assert "at most 2 GiB" in plant.train(first_rows(), status=2).err


@pytest.mark.skipif("REGROW_LARGE" not in os.environ, reason="takes several GB of memory; set REGROW_LARGE=1")
@pytest.mark.parametrize("parts", [1, 2])
def test_a_graph_over_two_gibibytes_is_a_message(parts):
    graph = Graph()
    with pytest.raises(InputError, match="at most 2 GiB"):
        for _ in range(parts):
            graph.constant(np.zeros(2**31 // parts, np.uint8))
        graph.model()


def test_settings_closed_to_others_stay_closed_and_a_mistake_shows_no_password(trained):
    (path := trained.model / "regrow.toml").chmod(0o600)
    trained.run("train", "--set", "n_estimators=21")
    assert "n_estimators = 21" in path.read_text() and path.stat().st_mode & 0o777 == 0o600
    for mistake in ("ftp://ann:hunter2@host", "device.runtime=ftp://ann:hunter2@host"):
        assert "ftp://***@host" in trained.run("train", "--set", mistake, status=2).err


def test_predict_gives_readings_back_with_their_digits(trained):
    path = trained.home / "european.csv"
    path.write_text("s0;s1;s2;s3;s4;s5\n-0,50;1.000,0;;1E-3;2; 3\n")
    assert trained.run("predict", path).out.splitlines()[1].startswith("-0.50,1000.0,,1E-3,2,3,")
    trained.run("predict", path, "--out", out := trained.home / "out.parquet")
    assert pd.read_parquet(out)["s0"].tolist() == [-0.5]
