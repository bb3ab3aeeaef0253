import os
import threading
import time

import pytest

from regrow.store import inbox
from tests.plant import first_rows, rows, stack


def test_an_empty_inbox_writes_nothing(trained):
    (trained.model / "inbox/~$open.xlsx").write_bytes(b"lock")
    times = {path: path.stat().st_mtime_ns for path in trained.model.rglob("*")}
    assert "Nothing new" in trained.update().out
    assert {path: path.stat().st_mtime_ns for path in trained.model.rglob("*")} == times


def test_files_stay_where_they_are_and_are_read_again_only_when_they_grow(trained):
    path = trained.drop(rows("cavitation"), "march.csv")
    content = path.read_bytes()
    trained.update()
    assert "Reading" not in trained.update().err
    assert path.read_bytes() == content
    trained.drop(stack([rows("cavitation"), rows("cavitation", 25, seed=1)]), "march.csv")
    trained.update()
    assert (trained.status["version"], trained.status["rows"]["received"]) == (3, 625)


def test_bad_files_block_no_good_one_and_are_reported_once(trained):
    (trained.model / "inbox/a.xlsx").write_bytes(b"not a workbook")
    trained.drop(rows("imbalance").assign(s0=""), "b.csv")
    trained.drop(rows("gear", 1500, seed=1, label="bearing"), "c.csv")
    trained.drop(stack([rows("cavitation"), rows("bearing", 50, seed=2)]), "d.csv")
    result = trained.update(status=3)
    assert "a.xlsx" in result.err and "b.csv" in result.err
    status = trained.status
    assert "cavitation" in status["classes"]
    assert status["rows"] | {"accepted": 650, "quarantined": 0, "held": 1500} == status["rows"]
    assert sorted(status["inbox"]) == ["a.xlsx", "b.csv"]
    assert trained.update().text == "Nothing new to learn; the published version stands.\n"


@pytest.mark.parametrize("suffix", ["csv", "tab", "data"])
def test_a_cut_off_line_is_not_taken_for_another_label(trained, suffix):
    path = trained.drop(stack([rows("cavitation"), rows("imbalance", label="gear_crack")]), f"late.{suffix}")
    whole = path.read_bytes()
    path.write_bytes(whole.removesuffix(b"_crack\n"))
    assert "still copying" in trained.update().out
    path.write_bytes(whole)
    trained.update()
    assert trained.ledger["label"].value_counts()["gear_crack"] == 150


def test_a_file_that_just_lacks_its_last_line_break_is_read_in_time(trained):
    path = trained.drop(rows("cavitation"), "typed.csv")
    path.write_bytes(path.read_bytes().rstrip())
    os.utime(path, (time.time() - inbox.UNFINISHED_LINE_SECONDS - 1,) * 2)
    trained.update()
    assert trained.status["rows"]["received"] == 600


def test_a_file_that_grows_while_it_is_watched_is_left_for_later(trained, monkeypatch):
    path = trained.drop(rows("cavitation"), "growing.csv")
    grow = threading.Event()
    monkeypatch.setattr(inbox.time, "sleep", lambda _: (path.write_text(path.read_text() * 2), grow.set()))
    assert not inbox.is_complete(path, inbox.signature(path))
    assert grow.is_set()


def test_a_file_that_leaves_nothing_to_learn_does_not_jam_the_inbox(trained):
    trained.drop(first_rows().assign(fault="normal"), "a.csv")
    assert "a.csv" in trained.update(status=3).out
    trained.drop(rows("cavitation"), "b.csv")
    trained.update()
    assert "cavitation" in trained.status["classes"]
