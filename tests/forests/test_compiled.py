"""The cache of compiled kernels, in a copy of the package that has one small kernel more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HELPER = "from regrow.forests.compiled import inlined\n@inlined\ndef helper():\n    return {}\n"
KERNEL = """
from regrow.forests.compiled import kernel
from regrow.forests.helper import helper
@kernel
def answer():
    return helper()
"""


@pytest.fixture
def forests(tmp_path):
    package = Path(__file__).parents[2] / "src/regrow"
    shutil.copytree(package, tmp_path / "regrow", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "regrow/forests/helper.py").write_text(HELPER.format(1))
    (tmp_path / "regrow/forests/probe.py").write_text(KERNEL)
    return tmp_path / "regrow/forests"


def answer(forests, before="", **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    result = subprocess.run(
        [sys.executable, "-Bc", f"{before}\nfrom regrow.forests.probe import answer; print(answer())"],
        cwd=forests.parents[1],
        env=inherited | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return int(result.stdout), result.stderr


def test_a_kernel_is_reused_until_a_helper_in_another_file_changes(forests):
    compiling = "Compiling regrow's kernels; later runs reuse them.\n"
    assert answer(forests) == (1, compiling)
    assert answer(forests) == (1, "")
    (forests / "helper.py").write_text(HELPER.format(2))
    assert answer(forests) == (2, compiling)
    assert len(list(forests.glob("__pycache__/*.nbc"))) == 1


def test_kernels_run_where_nothing_can_be_written(forests):
    # Files stand where the folders would go, since permissions do not stop root.
    for folder in [forests, *(each.parent for each in forests.glob("*/__init__.py"))]:
        (folder / "__pycache__").touch()
    home = str(forests / "__pycache__")
    found, notice = answer(forests, "import regrow.estimators", HOME=home, XDG_CACHE_HOME=home)
    assert found == 1 and "set NUMBA_CACHE_DIR" in notice
