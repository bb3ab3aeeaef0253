import json

import fsspec
import pytest

from regrow.delivery import destination
from regrow.delivery.runner import Runner
from regrow.delivery.ship import ship
from regrow.errors import InputError

BUNDLE = ["checksums.json", "manifest.json", "model.onnx", "runner.py", "test_cases.json"]


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def stamps(folder):
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def test_layout(release, tmp_path):
    model, manifest = release(3)
    assert ship(model, manifest, f"{tmp_path}/a b [1]/", "pump") == f"{tmp_path}/a b [1]/pump/3"
    files = contents(tmp_path / "a b [1]" / "pump")
    assert sorted(files) == [*(f"3/{name}" for name in BUNDLE), "current.json"]
    assert files["3/model.onnx"] == model
    assert json.loads(files["3/manifest.json"]) == manifest
    assert json.loads(files["current.json"]) == {"version": 3, "checksum": manifest["checksum"]}


def test_test_inputs_come_from_the_manifest_and_reach_both_labels(release, tmp_path):
    ship(*release(2), str(tmp_path), "pump")
    cases = json.loads((tmp_path / "pump/2/test_cases.json").read_text())
    *rows, gaps = cases["inputs"]
    assert all(0 <= row["heat"] <= 40 and 1 <= row["pressure"] <= 3 for row in rows)
    assert gaps == {"heat": None, "pressure": None, "valve": None}
    assert set(cases["outputs"]["label"]) == {"ok", "hot"}


def test_shipping_again_writes_nothing(release, tmp_path):
    ship(*release(1), str(tmp_path), "pump")
    before = stamps(tmp_path)
    ship(*release(1), str(tmp_path), "pump")
    assert stamps(tmp_path) == before


def test_a_rollback_moves_only_the_pointer(release, tmp_path):
    for version in (1, 2):
        ship(*release(version), str(tmp_path), "pump")
    before = stamps(tmp_path)
    ship(*release(1), str(tmp_path), "pump")
    assert [path.name for path, stamp in stamps(tmp_path).items() if stamp != before[path]] == [
        "current.json"
    ]
    assert json.loads((tmp_path / "pump/current.json").read_text())["version"] == 1


@pytest.mark.parametrize("name", BUNDLE)
@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_shipping_again_repairs(release, tmp_path, name, damage):
    ship(*release(1), str(tmp_path), "pump")
    whole, path = contents(tmp_path), tmp_path / "pump/1" / name
    path.unlink() if damage == "missing" else path.write_bytes(path.read_bytes()[:50])
    ship(*release(1), str(tmp_path), "pump")
    assert contents(tmp_path) == whole


@pytest.mark.parametrize("lost", [None, "checksums.json", "manifest.json", "model.onnx"])
def test_a_shipped_version_never_gets_another_model(release, tmp_path, lost):
    ship(*release(1), str(tmp_path), "pump")
    if lost:
        (tmp_path / "pump/1" / lost).unlink()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="already holds a different model"):
        ship(*release(1, limit=99), str(tmp_path), "pump")
    assert contents(tmp_path) == before


def test_a_device_that_looks_between_any_two_writes_sees_a_whole_version(release, tmp_path, monkeypatch):
    ship(*release(1), str(tmp_path), "pump")
    write, seen = destination.write_atomically, []

    def write_then_look(path, content):
        write(path, content)
        seen.append(Runner(tmp_path / "pump", cache=tmp_path / f"new device {len(seen)}").version)

    monkeypatch.setattr(destination, "write_atomically", write_then_look)
    ship(*release(2), str(tmp_path), "pump")
    assert seen == [1] * len(BUNDLE) + [2]


def test_a_url_gets_the_same_files_as_a_folder(release, tmp_path):
    url = f"memory://{tmp_path.name}"
    for place in (url, str(tmp_path)):
        for version in (1, 2, 1):
            ship(*release(version), place, "pump")
    assert dict(fsspec.get_mapper(url)) == contents(tmp_path)
    with pytest.raises(InputError, match="different model"):
        ship(*release(2, limit=99), url, "pump")


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b"])
def test_a_name_must_be_one_folder(release, tmp_path, name):
    with pytest.raises(InputError, match="cannot be a folder's"):
        ship(*release(1), str(tmp_path / "out"), name)
    assert contents(tmp_path) == {}


def test_a_damaged_model_is_not_shipped(release, tmp_path):
    model, manifest = release(1)
    with pytest.raises(InputError, match="damaged"):
        ship(model[:-1], manifest, str(tmp_path), "pump")


def test_unusable_destinations_are_explained(release, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is in the way"):
        ship(*release(1), str(tmp_path / "file"), "pump")
    with pytest.raises(InputError, match=r"Cannot ship to nosuchscheme://\*\*\*@place: .*not known"):
        ship(*release(1), "nosuchscheme://user:secret@place", "pump")
