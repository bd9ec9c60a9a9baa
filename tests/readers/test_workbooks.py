import datetime
import io
import random

import openpyxl
import pytest
from openpyxl.utils import get_column_letter
from site_fixtures import approved, prepared, study
from workbook_fixtures import sheet_xml, with_sheet_xml, xls, xlsx

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables import read_table

COLUMNS = ["clinic", "age", "smoker", "drinker", "label"]
ROWS = [
    ["north", 61, "yes", "no", "yes"],
    ["north", 45.5, "no", "no", "no"],
    ["north", 38, None, "yes", "no"],
    ["south", 70, "yes", "yes", "yes"],
    ["south", 52, "no", "yes", "no"],
]
TABLE = [COLUMNS, *ROWS]
CODEBOOK = [["variable", "meaning"], *([name, f"the {name}"] for name in COLUMNS)]
either_format = pytest.mark.parametrize("book", [xlsx, xls])


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.xls").write_bytes(content)
        return read_table(tmp_path / "a.xls")

    return read


@either_format
def test_typed_cells_are_the_same_in_both_formats(read, book):
    row = [datetime.datetime(2024, 2, 1), datetime.time(8, 30), datetime.timedelta(hours=30)]
    table = read(book(data=[list("abcdefg"), [*row, True, 12.0, 0.1, "Łódź "]]))
    assert table.rows == [["2024-02-01", "08:30:00", 108000, "TRUE", 12, 0.1, "Łódź"]]


@either_format
def test_merged_cells_hold_for_each_row_and_column_that_they_cover(read, book):
    rows = [["Visits"], *TABLE, [], ["Source:", None, "ward list"]]
    merged = ["A1:E1", "A3:A5", "A6:A7", "C4:D4", "E4:E5", "A9:B9", "C9:E9"]
    table = read(book(data=rows, merged=merged))
    assert (table.columns, table.rows, table.lines) == (COLUMNS, ROWS, [3, 4, 5, 6, 7])


@either_format
def test_merged_cells_that_only_make_room_add_no_row_and_no_column(read, book):
    rows = [["name", None, "age"], ["north"], ["Al", None, 61], [], ["Bo", None, 45]]
    table = read(book(data=rows, merged=["A1:B1", "A2:C2", "A3:B4", "C3:C4", "A5:B5"]))
    assert (table.columns, table.rows) == (["name", "age"], [["Al", 61], ["Bo", 45]])
    assert table.skipped == {"blank row": 1, "heading between the rows": 1}


def test_a_real_site_reads_merged_cells_and_a_header_of_two_rows(tmp_path):
    head = [["label", "pressure"], [None, "high", "low"]]
    rows = [["yes", 140, 90], [None, 150, 95], ["no", 120, 80]]
    (path := tmp_path / "a.xlsx").write_bytes(
        xlsx(data=head + rows, merged=["A1:A2", "B1:C1", "A3:A4"])
    )
    settings = study(columns=["pressure high", "pressure low"])
    values = prepared(settings, path, approved(settings, path)).every_row()
    assert sorted(values[:, ::2].tolist()) == sorted(row[1:] for row in rows)


@either_format
@pytest.mark.parametrize(
    "before",
    [
        {"first": CODEBOOK},
        {"first": [["no.", "variable", "type"], *([n, c, "text"] for n, c in enumerate(COLUMNS))]},
        {"Legend": [["code", "meaning"], [1, "yes"], [0, "no"]]},
        {"first": [["Study:", "Wards"], ["Date:", "May"], ["Rows:", 5]]},
        {"raw": [COLUMNS, ROWS[0]], "hidden": ["raw"]},
    ],
    ids=["codebook", "numbered codebook", "legend", "cover", "hidden"],
)
def test_a_sheet_about_the_data_is_named_and_not_read(read, book, before):
    table = read(book(**before, visits=TABLE))
    assert (table.rows, table.skipped) == (ROWS, {"other sheet": 1})
    assert f"read the sheet 'visits', not '{next(iter(before))}'" in table.notes[0]


def test_a_table_is_no_codebook_of_its_own_summary(read):
    assert (
        read(xlsx(visits=TABLE, counts=[["label", "north", "south"], ["yes", 1, 1]])).rows == ROWS
    )


@either_format
def test_sheets_of_the_same_columns_stop_the_reading(read, book):
    with pytest.raises(
        InputError, match=r"'north', 'south' have the same columns.*hide the others"
    ):
        read(book(north=TABLE[:4], notes=CODEBOOK, south=[["South"], COLUMNS, *ROWS[3:]]))


def edited(rows, old, new):
    content = xlsx(data=rows)
    assert old in sheet_xml(content)
    return with_sheet_xml(content, sheet_xml(content).replace(old, new))


def test_stray_cells_and_formatting_far_from_the_table_cost_nothing(read):
    book = openpyxl.Workbook()
    for row in TABLE:
        book.active.append(row)
    book.active["XFD1"] = book.active["XFC1048576"] = "note"
    book.active["ZZ3"].number_format = book.active["A900000"].number_format = "0.0"
    book.save(file := io.BytesIO())
    table = read(file.getvalue())
    assert (table.columns, table.rows) == (COLUMNS, ROWS)
    assert table.skipped == {"stray cell far from the table": 2}


def test_a_full_column_far_from_the_table_belongs_to_it(read):
    table = read(xlsx(data=[[*row[:4], *[None] * 900, row[4]] for row in TABLE]))
    assert (table.columns, table.rows, table.skipped) == (COLUMNS, ROWS, {})


def test_a_range_merged_to_the_last_row_adds_no_rows(read):
    merged = b'</sheetData><mergeCells><mergeCell ref="A5:A1048576"/></mergeCells>'
    assert read(edited(TABLE, b"</sheetData>", merged)).rows == ROWS


def test_a_cell_that_states_no_place_follows_an_empty_one(read):
    assert read(edited(TABLE, b'<c r="D4"', b'<c r="C4"/><c')).rows == ROWS


def test_a_small_workbook_of_a_huge_table_is_refused(read):
    cells = "".join(
        f'<row r="{n}"><c r="{get_column_letter(n)}{n}"><v>1</v></c></row>' for n in range(7, 9000)
    )
    with pytest.raises(InputError, match="8,999 rows of 8,999 columns"):
        read(edited(TABLE, b"</sheetData>", cells.encode() + b"</sheetData>"))


def test_cells_read_back_as_they_were_written(read):
    chance = random.Random(0)
    cells = [None, 1, -2.5, 1e300, "a & <b/>", '<c r="A1"/>']
    rows = [[f"r{n}", *chance.choices(cells, k=30)] for n in range(150)]
    table = read(xlsx(data=[[f"c{n}" for n in range(31)], *rows]))
    assert table.rows == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (xls(data=TABLE)[:600], "not a readable xlsx or xls workbook"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "has a password"),
        (edited(TABLE, b'<row r="6"', b'<row r="9999999999"'), "no sheet has row"),
        (b"<html><body><table><tr><td>age</td></tr></table>", "a web page or XML"),
    ],
    ids=["cut short", "password", "row number", "web page"],
)
def test_what_is_no_workbook_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_workbook_may_not_expand_without_bound(read):
    with pytest.raises(InputError, match="expands to more than 100 times"):
        read(edited(TABLE, b"</sheetData>", b"<row/>" * 3_000_000 + b"</sheetData>"))


def test_a_row_that_states_no_place_follows_an_empty_one(read):
    table = read(edited(TABLE, b'<row r="6"', b'<row r="6"/><row r="7"><c r="A7"/></row><row'))
    assert (table.rows, table.lines[-1]) == (ROWS, 8)
