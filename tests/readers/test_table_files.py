import csv
import datetime
import io
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key
from flclassificationdata.readers.tables import read_table

COLUMNS = ["name", "size", "label"]
ROWS = [["Müller", 1234.5, "a"], ["Café", None, "b"], ["Bo", -2, "a"]]
CLEAN = "name,size,label\nMüller,1234.5,a\nCafé,,b\nBo,-2,a\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet_file(columns):
    parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.slow
@given(
    rows=st.lists(
        st.tuples(
            st.text('aü,;|\t"\n ', max_size=8).map(lambda text: f"x{text}y"),
            st.integers(-(10**20), 10**20),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        max_size=8,
    ),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
)
def test_what_the_csv_module_writes_reads_back(read, rows, delimiter, mark, quoting, end, encoding):
    rows = [*map(list, rows), ["Müller", 1, 0.5]]
    writer = csv.writer(
        file := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator=end
    )
    writer.writerows([COLUMNS, *([a, b, repr(c).replace(".", mark)] for a, b, c in rows)])
    table = read(file.getvalue().encode(encoding))
    assert (table.columns, table.rows, table.skipped) == (COLUMNS, rows, {})


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace("ü", "u\u0308"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("Café,", ' "Café" ,n/a'), {}),
        ("sep=;\nname;size;label\nMüller;1.234,50;a\nCafé;;b\nBo;-2;a", {}),
        ("Report\n\n" + CLEAN, {"title row above the header": 1, "blank row": 1}),
        ("Report,,\nYear:,2024,\n" + CLEAN, {"title row above the header": 2}),
        ("Sizes, by name, in May\n\n" + CLEAN, {"title row above the header": 1, "blank row": 1}),
        (CLEAN + ",,\nSource: us\n", {"note below the table": 1, "blank row": 1}),
        (CLEAN + "Total,1232.5,\n", {"row of totals, means or the like": 1}),
        (CLEAN.replace("Bo", "Name,Size,Label\nBo"), {"repeated header row": 1}),
        (CLEAN.replace("Bo", "\nname,size,label\nBo"), {"repeated header row": 1, "blank row": 1}),
        (CLEAN.replace("Müller", ",-,\nMüller"), {"row of units": 1}),
        (CLEAN.replace("Müller", ",cm,\nMüller"), {"row of units": 1}),
        pytest.param(workbook([COLUMNS, *ROWS]), {}, id="xlsx"),
        pytest.param(
            workbook([["Cover"]], [["Title"], [], *([None, *row] for row in [COLUMNS, *ROWS])]),
            {"title row above the header": 1, "blank row": 1, "other sheet": 1},
            id="xlsx with a cover",
        ),
        pytest.param(
            parquet_file(dict(zip(COLUMNS, map(list, zip(*ROWS, strict=True)), strict=True))),
            {},
            id="parquet",
        ),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(read, content, skipped):
    table = read(content)
    assert (table.columns, table.rows, table.skipped) == (COLUMNS, ROWS, skipped)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0,125", "1\u202f234,5", "1'000"], [0.125, 1234.5, 1000]),
        (["1e+05", "−3", "(4.5)", "6-", "１２", ".5"], [100000, -3, -4.5, -6, 12, 0.5]),
        (["1.1%", "20 %"], [0.011, 0.2]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["1", "NaN", "2", "inf", "3", "1e999"], [1, None, 2, "inf", 3, "1e999"]),
        (["$1", "€2"], None),
        (["01067", "20095"], None),
        (["NA", "DE", "42"], None),
        (["1.2.2024", "1_000", "2024-02-01"], None),
    ],
)
def test_numbers(read, cells, values):
    table = read("x;y\n" + "".join(f"{cell};z\n" for cell in cells))
    assert [row[0] for row in table.rows] == (values or cells)


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("a;b\n1.234;0,5\n", ["a", "b"], [[1234, 0.5]]),
        ("a,b\n1.234,5\n", ["a", "b"], [[1.234, 5]]),
        ("a\n1,5\n2,5\n", ["a"], [[1.5], [2.5]]),
        ('text\nhi; there\n"you, too"\nbye\n', ["text"], [["hi; there"], ["you, too"], ["bye"]]),
        (",a\n0,x\n1,y\n", ["column 1", "a"], [[0, "x"], [1, "y"]]),
        ("id,2023,2024\nx,1,2\n", ["id", "2023", "2024"], [["x", 1, 2]]),
        ('a\tb\n"Hi" she said\t5" disk\n', ["a", "b"], [['"Hi" she said', '5" disk']]),
        (
            "Mails\ntext,label\nhi,ham\nbuy,spam\n",
            ["text", "label"],
            [["hi", "ham"], ["buy", "spam"]],
        ),
        ("a,b,c\n1,,\n2,,\n3,,\n", ["a", "b", "c"], [[n, None, None] for n in (1, 2, 3)]),
        ("Mails\na,b,c\nx,,\ny,,\n", ["a", "b", "c"], [[n, None, None] for n in "xy"]),
    ],
)
def test_shapes_that_are_easily_misread(read, content, columns, rows):
    table = read(content)
    assert (table.columns, table.rows) == (columns, rows)


def test_lines_are_those_of_the_file_and_cells_may_be_long(read):
    long = "word " * 100_000 + "end"
    table = read(f'Title\na,b\n"two\nlines",1\n\n{long},2\n')
    assert (table.rows, table.lines) == ([["two\nlines", 1], [long, 2]], [3, 6])


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1250", "Wrocław Łódź"), ("cp1251", "Москва Иван"), ("cp850", "Größe")],
)
def test_the_guess_of_a_code_page_is_reported(read, encoding, words):
    table = read(f"city;n\n{words};1\n".encode(encoding))
    guess = table.notes[0].partition("read as ")[2].partition(";")[0]
    assert table.rows == [[words.encode(encoding).decode(guess), 1]]


def test_typed_cells_become_what_csv_would_hold(read):
    day = datetime.datetime(2024, 2, 1)
    expected = [["2024-02-01", "TRUE", 0.1, 2.5, None]]
    assert read(workbook([list("abcde"), [day, True, 0.1, " 2.5"]])).rows == expected
    typed = [[day], [True], pa.array([0.1], pa.float32()), [Decimal("2.5")], [float("nan")]]
    assert read(parquet_file(dict(zip("abcde", typed, strict=True)))).rows == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n \n", "empty"),
        ("a;b\n7;x\n1.234;y\n", r"line 3, column 'a': '1.234' may be 1.234 or 1234\. Save"),
        ('a,b\n"1,234",x\n', "line 2.*'1,234' may be"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: 2 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: 3 cells"),
        ('a,b\nx,"open\ny,z\nw,"v"\n', "line 2: a quote"),
        ('a,b\nx,"open', "line 2: a quote"),
        ("Age,b, age\n1,2,3\n", "line 1: columns 1 and 3 are both named"),
        ("5.1,3.5,x\n4.9,3.0,y\n", "line 1: the header holds numbers"),
        ("Sizes, May\nname,size\nx,1\ny,2\n", "line 2: 'size' stands above"),
        (bytes(range(256)) * 4, "not a text file"),
        (b"\xd0\xcf\x11\xe0 old", "as xlsx or CSV"),
        (workbook([COLUMNS, *ROWS])[:-50], "not a readable xlsx"),
        (workbook([["a", "b"], [1, "=A2*2"]]), "row 2, column 2: a formula"),
        (parquet_file({"a": [1]})[:-5], "not a readable Parquet"),
        (parquet_file({"a": [[1]]}), "column 'a' holds list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "binary",
)
def test_what_is_ambiguous_or_broken_is_named(read, content, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read(content)


@pytest.mark.slow
@given(st.lists(st.text('a1,;."\n\r\t #-0', max_size=40), max_size=20))
def test_any_text_gives_a_rectangle_or_a_message(read, texts):
    for text in texts:
        try:
            table = read(text)
        except InputError:
            continue
        assert [len(row) for row in table.rows] == [len(table.columns)] * len(table.lines)


def test_headers_match_whatever_their_case_and_spaces():
    assert (
        header_key("\ufeff Risk\xa0 LEVEL ") == header_key("risk level") != header_key("risklevel")
    )


def test_a_real_table_equals_pyarrows_reading(real_data):
    from pyarrow.csv import read_csv

    path = real_data / "fate-examples" / "breast_hetero_host.csv"
    table = read_table(path)
    assert [dict(zip(table.columns, r, strict=True)) for r in table.rows] == read_csv(
        path
    ).to_pylist()


def test_a_stray_quote_leaves_the_other_cells_of_its_row_alone(read):
    table = read('"label","text"\n"spam","say \\"win\\" now"\n"ham","a ""b"""\n')
    assert table.rows == [["spam", '"say \\"win\\" now"'], ["ham", 'a "b"']]


@pytest.mark.parametrize(("bare", "cells"), [("50", ["45%", "50"]), ("0.5", [0.45, 0.5])])
def test_percentages_are_numbers_only_beside_fractions(read, bare, cells):
    assert read(f"name,share\na,45%\nb,{bare}\n").column("share") == cells


def test_a_formula_that_gave_empty_text_does_not_excuse_a_later_one_with_no_result(read):
    def with_empty_result(rows):
        file = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(workbook(rows))) as old, zipfile.ZipFile(file, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(b'<c r="B2">', b'<c r="B2" t="str">'))
        return file.getvalue()

    rows = [["a", "b"], [1, '=""'], [2, 3]]
    assert read(with_empty_result(rows)).rows == [[1, None], [2, 3]]
    with pytest.raises(InputError, match="row 4, column 2: a formula with no stored result"):
        read(with_empty_result([*rows, [3, "=1+1"]]))


@pytest.mark.slow
@given(
    cells=st.lists(
        st.from_regex(r"-?[0-9]{1,17}(\.[0-9]{1,5})?(e[+-][0-9]{1,2})?", fullmatch=True).filter(
            lambda cell: not (cell[0] == "0" and cell.isdigit())
        ),
        min_size=1,
    ),
    mark=st.sampled_from(".,"),
)
def test_a_column_holds_what_python_reads_in_each_cell(read, cells, mark):
    table = read("x;proof\n" + "".join(f"{cell};0.5\n" for cell in cells).replace(".", mark))
    expected = [float(cell) if set(cell) & set(".e") else int(cell) for cell in cells]
    assert table.column("x") == expected


def test_numbers_are_one_array_and_large_ones_stay_exact(read):
    table = read("a,b\n-0.0,9007199254740993\nNA,1\n2.5,2\n")
    assert table.array("a").tobytes() == np.array([0, np.nan, 2.5]).tobytes()
    assert table.column("b") == [9007199254740993, 1, 2]


def test_a_named_encoding_overrides_the_guess_and_must_fit(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("city;n\nŁódź;1\n".encode("cp1250"))
    assert "data.encoding" in read_table(path).notes[0]
    table = read_table(path, encoding="cp1250")
    assert (table.rows, table.notes) == ([["Łódź", 1]], [])
    with pytest.raises(InputError, match=r"line 2: not utf-8 text.*data\.encoding"):
        read_table(path, encoding="utf-8")


def test_too_many_columns_are_refused(read):
    with pytest.raises(InputError, match="100,001 columns, and the limit is 100,000"):
        read("a," * 100_000 + "b\n")
