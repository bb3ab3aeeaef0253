import openpyxl
import pytest

from regrow.tables.options import ReadOptions
from regrow.tables.read import read_table


@pytest.fixture
def read():
    """Read a file with `fault` as its label, giving plain lists with None for numeric gaps."""

    def columns(path, expected=(), **options):
        frame = read_table(path, ReadOptions(**options), lambda name: name == "fault", expected)
        return {name: [None if cell != cell else cell for cell in frame[name].tolist()] for name in frame}

    return columns


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(edit=lambda book: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        edit(book)
        book.save(tmp_path / "rows.xlsx")
        return tmp_path / "rows.xlsx"

    return save
