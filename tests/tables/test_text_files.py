import gzip

import pytest

from regrow.errors import InputError
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_table

HEADER, ROWS = "load,speed,fault\n", "1.5,1200,ok\n-2.25,35,轴承\n0.125,15000,NA\n"
CLEAN = HEADER + ROWS
TABLE = {"load": [1.5, -2.25, 0.125], "speed": [1200, 35, 15000], "fault": ["ok", "轴承", "NA"]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "double-spaced": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": "  " + CLEAN.replace(",", "    "),
    "aligned under a title": "Readings from the second test rig\n" + CLEAN.replace(",", "  "),
    "commented names": "# " + CLEAN.replace(",", " "),
    "quoted": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"\n',
    "padded": CLEAN.replace(",", " , ").replace("ok", "ok\0\xa0"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("15000", "15.000"),
    "thousands spaces": EUROPEAN.replace("1200", "1\xa0200").replace("15000", "15 000"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "thousands apostrophes": CLEAN.replace("1200", "1'200"),
    "typographic digits": CLEAN.replace("-", "\u2212").replace("35", "\uff13\uff15"),
    "exponents": CLEAN.replace("1200", "1.2E+03"),
    "title": "Rig 2\n\n" + CLEAN,
    "padded title": "Rig 2,,\n,,\n" + CLEAN,
    "export details": "Exported by,logger\nRate,100\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "group names": "sensors,sensors,label\n" + CLEAN,
    "units": HEADER + "kN,rpm,\n" + ROWS,
    "empty rows": CLEAN.replace("ok\n", "ok\n\n  \n,,\n , ,\n") + ",,\n",
    "empty columns": "," + CLEAN.strip().replace("\n", ",,\n,") + ",,\n",
    "separator after rows only": HEADER + ROWS.replace("\n", ",\n"),
    "separator after the header only": HEADER.replace("\n", ",\n") + ROWS,
    "repeated header": CLEAN.replace("ok\n", "ok\n\ufeff" + HEADER),
    "closing note": CLEAN + "\nExported by the logger\nPage 1\n",
    "totals": CLEAN + "Total,16235,\n",
    "ARFF": "% Ann's rig\n@RELATION rig\n\n@attribute load real\n@attribute 'speed' numeric\n"
    + '@attribute fault{ok,轴承,NA}\n@DATA\n% 5" pipe\n'
    + ROWS.replace(",ok", ", 'ok'"),
}


@pytest.mark.parametrize("expected", [(), ["fault"], list(TABLE)], ids=len)
@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table_read_alike(read, saved, form, expected):
    assert read(saved(SAME[form]), expected) == TABLE


@pytest.mark.parametrize(
    "content",
    [
        '"load","fault"\n"7",1.5,"a b"\n"x",2,"ok"\n',
        '"load" "fault"\n"7" 1.5 "a b"\n"x" 2 "ok"\n',
        "load\tfault\n1\t1.5\ta b\n2\t2\tok\n",
    ],
)
def test_row_names_as_r_writes_them(read, saved, content):
    table = read(saved(content, "rows.txt"), ["fault"])
    assert len(table.pop("unnamed_1")) == 2
    assert table == {"load": [1.5, 2], "fault": ["a b", "ok"]}


def test_arff_gaps_quotes_and_many_attributes(read, saved):
    top = "@relation r\n" + "% notes\n" * 300 + "@attribute 'flow, in' real\n@attribute fault string\n@data\n"
    path = saved(top + "?,'it\\'s, \"bad\"'\n1,?\n2,'?'\n", "rows.arff")
    assert read(path) == {"flow, in": [None, 1, 2], "fault": ['it\'s, "bad"', "", "?"]}
    assert read_table(path, ReadOptions()).index[0] == 305
    with pytest.raises(InputError, match="sparse"):
        read(saved(top + "{0 1, 1 a}\n", "rows.arff"))


def test_gzip_and_text_named_xls(read, saved):
    assert read(saved(gzip.compress(EUROPEAN.encode()), "rows.CSV.GZ")) == TABLE
    assert read(saved(SAME["tabs"], "rows.xls")) == TABLE


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_and_then_read(read, saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(InputError, match=r"files\.encoding"):
        read(path)
    assert read(path, encoding=encoding) == TABLE


def test_a_stray_byte_far_down_is_not_passed_on(read, saved):
    with pytest.raises(InputError, match=r"files\.encoding"):
        read(saved((CLEAN + ROWS * 500).encode() + b"1,2,caf\xe9\n"))


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("fault\nouter race\ninner race\nok\n", {"fault": ["outer race", "inner race", "ok"]}),
        ("motor speed\n1,5\n2\n", {"motor speed": [1.5, 2]}),
        ("a, kN;b, V\n1,5;2,5\n", {"a, kN": [1.5], "b, V": [2.5]}),
        ("id,n\n007,12345678901234567890\n1,2\n", {"id": ["007", "1"], "n": ["12345678901234567890", "2"]}),
        ("a,b,c\n1,,inf\n,,007.5\n", {"a": [1, None], "b": [None, None], "c": [float("inf"), 7.5]}),
        ("a;b\n1,5;nan\nERR;2\n;None\n", {"a": ["1.5", "ERR", ""], "b": ["nan", "2", "None"]}),
        ("a,fault\n1,1.0\n2,01\n3,\n", {"a": [1, 2, 3], "fault": ["1.0", "01", ""]}),
        ("a,b\n1,TRUE\n2,false\n3,cafe\u0301\n", {"a": [1, 2, 3], "b": ["True", "False", "caf\xe9"]}),
        ("ip,b\n192.168.100.200,1.234\n", {"ip": ["192.168.100.200"], "b": [1.234]}),
        ('a,b\n1,"x,\n""y"""\n2,5" pipe\n', {"a": [1, 2], "b": ['x,\n"y"', '5" pipe']}),
        (",a\n0,x\n1,y\n", {"unnamed_1": [0, 1], "a": ["x", "y"]}),
        ("a,b,c\nERR,ERR,x\n1,2,y\n", {"a": ["ERR", "1"], "b": ["ERR", "2"], "c": ["x", "y"]}),
        ("a,b,c\n-,-,x\n1,2,y\n", {"a": ["-", "1"], "b": ["-", "2"], "c": ["x", "y"]}),
        ("fault,a\ntotal,1\nok,2\ntotal,3\n", {"fault": ["total", "ok", "total"], "a": [1, 2, 3]}),
        ("Cars\nsize,fault\nlow,a\nlow,b\n", {"size": ["low", "low"], "fault": ["a", "b"]}),
        ("a,b\n\u22121.074,x\n", {"a": [-1.074], "b": ["x"]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_cells_keep_their_meaning(read, saved, content, table):
    assert read(saved(content)) == table


def test_types_and_line_numbers(saved):
    frame = read_table(saved('Title\n\na,b,c\n1.0,1.5,"x\ny"\n\n2,,\n'), ReadOptions())
    assert frame.dtypes.astype(str).tolist() == ["int64", "float64", "str"]
    assert frame.index.tolist() == [4, 7]


def test_what_is_left_out_is_reported(read, saved, caplog):
    assert read(saved(SAME["units"] + "Total,16235,\n")) == TABLE
    assert "line 2, which holds units" in caplog.text
    assert "from line 6 on: 'Total'" in caplog.text


def test_expected_names_lend_their_spelling_before_text_is_kept(read, saved):
    path = saved(" MOTOR  Load ,Fault\n1,01\n2,2.0\n")
    assert read(path, ["motor load", "fault", "absent"]) == {"motor load": [1, 2], "fault": ["01", "2.0"]}
    assert list(read(saved("t,T\n1,2\n"), ["T"])) == ["t", "T"]


def test_a_known_name_vouches_for_a_header_of_numbers(read, saved):
    path = saved("400,410,fault\n1.5,2.5,a\n2.5,1,b\n")
    table = {"400": [1.5, 2.5], "410": [2.5, 1], "fault": ["a", "b"]}
    assert read(path, ["fault"]) == read(path, header_row=1) == table


@pytest.mark.parametrize("content", [ROWS, "Rig 2\n" + ROWS, CLEAN])
def test_given_column_names_lose_no_row(read, saved, content):
    assert read(saved(content), columns="load,speed,fault") == TABLE


@pytest.mark.parametrize(("decimal", "value"), [(".", 1234), (",", 1.234)])
def test_the_decimal_option_settles_a_doubt(read, saved, decimal, value):
    assert read(saved("a\tb\n1,234\t5\n"), decimal=decimal)["a"] == [value]


def test_the_separator_option(read, saved):
    assert read(saved(CLEAN.replace(",", "^")), separator="^") == TABLE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        (bytes(range(256)), "encoding"),
        (bytes(500), "binary"),
        ('[{"a": 1}]', "JSON"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        (CLEAN + "3.5,12", "line 5 has 2 cells instead of 3"),
        (CLEAN + "\n3.5", "line 6 has 1 cells"),
        ("id,a\nx1,1\nx2,2\n\nx3", "line 5 has 1 cells"),
        (CLEAN + ",,,x\n" + ROWS, "line 5 has 4 cells"),
        (CLEAN + "1,2\n" * 100 + ROWS * 100, "line 5 has 2 cells"),
        ("a,b\n1,234,5\n2,345,6\n", "line 2 has 3 cells"),
        (CLEAN + '1,2,"cut', "line 5 opens a quote"),
        (CLEAN + '1,2,"x\n' + ROWS, "line 5 opens a quote"),
        (CLEAN + '1,2,"x\n' + ROWS + '1,2,"y\n', "line 5 opens a quote"),
        (CLEAN + "speed,load,fault\n1,2,x\n", "line 5 starts a second table"),
        (CLEAN + "\nheat,flow,state\n1,2,x\n", "line 6 starts a second table"),
        ("fault,a\nx,1\ny,2\nTotal,3\n", "totals"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        (ROWS, "no header.*files.columns"),
        ("1.5,2,fault\n2,3,ok\n3,4,fault\n", "no header"),
        ("low,high,a\nlow,low,b\nhigh,high,a\n", "no header"),
        ("Site,A\nx,y\n1,2\n3,4\n", "row 1 or 2.*files.header_row"),
        ("1 2 3 4 5 6 7\n" * 3, "transposed"),
        ("load,1,2\nspeed,3,4\nfault,a,b\n", "transposed"),
        ("1 1:0.5 2:3\n2 1:0.25 3:1\n", "LIBSVM"),
        ('a,b\n"1,234",5\n', "'1,234' in column 'a'.*files.decimal"),
        ("a;b\n1.234;5\n", "files.decimal"),
        ("a;b\n1,5;x\n2,5;x\n1.234;y\n2.5;z\n", "files.decimal"),
    ],
    ids=lambda value: ascii(value)[-30:] if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_gets_one_line(read, saved, content, message):
    path = saved(content)
    with pytest.raises(InputError, match=message) as raised:
        read(path, ["load", "fault"])
    assert str(raised.value).startswith(f"{path}: ")
    assert "\n" not in str(raised.value)


def test_paths_that_are_not_tables(read, saved, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "no such file"),
        (tmp_path, "folder"),
        (saved(CLEAN, "rows.pdf"), r"\.csv"),
        (saved(CLEAN, "rows.xlsx"), "not a workbook"),
        (saved(CLEAN, "rows.parquet"), "not a parquet"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path)


def test_the_wrong_number_of_given_names(read, saved):
    with pytest.raises(InputError, match=r"3 columns but files\.columns names 2"):
        read(saved(ROWS), columns="a,b")


@pytest.mark.parametrize(
    "bad",
    [
        {"encoding": "latin-99"},
        {"separator": "ab"},
        {"decimal": ";"},
        {"header_row": 0},
        {"shet": "a"},
        {"time_format": "dd.mm.yyyy"},
        {"time_format": "%Q"},
    ],
)
def test_bad_options(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ReadOptions(**bad)
