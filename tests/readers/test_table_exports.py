import bz2
import gzip
import io
import lzma
import sqlite3
import zipfile

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.errors import InputError
from flclassificationdata.readers import limits
from flclassificationdata.readers.by_path import show
from flclassificationdata.readers.tables import read_table

COLUMNS = ["age", "bmi", "ward", "label"]
ROWS = [
    [74, 31.6, "east wing", "ill"],
    [68, None, "west", "well"],
    [26, 26.3, "west", "ill"],
    [58, 31, "east wing", "well"],
    [66, 18.5, "west", "ill"],
]
ARFF = """% wards
@RELATION clinic
@attribute age numeric
@attribute 'bmi' real
@attribute ward {west, 'east wing'}
@attribute label{ill,well}

@data
"""
MYSQL = """-- MySQL dump 10.13
/*!40101 SET NAMES utf8 */;
CREATE TABLE `visits` (
  `age` int NOT NULL, `bmi` decimal(4,1) DEFAULT NULL, `ward` varchar(9), `label` text,
  PRIMARY KEY (`age`)
) ENGINE=InnoDB;
"""


def lines(form, gap=""):
    """The rows in this form, which may also name the row's number `n`."""
    cells = ([gap if cell is None else cell for cell in row] for row in ROWS)
    return "".join(form.format(*row, n=n) + "\n" for n, row in enumerate(cells, 1))


BODY = lines("{},{},{},{}")
CLEAN = "age,bmi,ward,label\n" + BODY
INSERTS = lines("INSERT INTO `visits` VALUES ({},{},'{}','{}');", "NULL")
RULE = "+-----+-----+------+-------+\n"


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")

    def saved(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return saved


def shown(path, header=None):
    return list(show(path, lambda note: None, header=header))


EXPORTS = {
    "tabs.txt": CLEAN.replace(",", "\t"),
    "commas.txt": "Wards,,,\n" + CLEAN,
    "title.csv": '"Wards","May","all"\n\n' + CLEAN,
    "no-ending": CLEAN,
    "uci.data": CLEAN.replace(",", ", "),
    "spaces.dat": " age  bmi ward label\n" + lines('  {}  {} "{}" {} ', "NA"),
    "r.txt": '"age" "bmi" "ward" "label"\n' + lines('{} {} "{}" "{}"', "NA"),
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.txt.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "a.zip": zipped(**{"d/a.csv": CLEAN, "d/README.txt": "Hi", "__MACOSX/d/._a.csv": ""}),
    "dense.arff": ARFF + lines("{}, {},'{}',{} % seen", "?"),
    "sparse.arff": ARFF + lines("{{0 {}, 1 {}, 2 '{}', 3 {}}}", "?").replace(", 3 ill", ""),
    "spss.csv": "\ufeffage,bmi,ward,label\n" + lines("{},{},{},{}", " "),
    "spss.xlsx": workbook([COLUMNS, *([c or "#NULL!" for c in row] for row in ROWS)]),
    "copy.tsv": "age\tbmi\tward\tlabel\n" + lines("{}\t{}\t{}\t{}", r"\N"),
    "unaligned.txt": "age|bmi|ward|label\n" + lines("{}|{}|{}|{}") + "(5 rows)\n",
    "psql.txt": " age | bmi | ward | label\n-----+-----+------+------\n"
    + lines("  {} | {} | {} | {}")
    + "(5 rows)\n\n",
    "mysql.txt": f"{RULE}| age | bmi | ward | label |\n{RULE}"
    + lines("| {} | {} | {} | {} |", "NULL")
    + f"{RULE}5 rows in set (0.00 sec)\n",
    "mysql.sql": MYSQL + INSERTS,
    "pg.sql": "\\restrict x\nSET a = 'b';\nCOPY public.v (age, bmi, ward, label) FROM stdin;\n"
    + lines("{}\t{}\t{}\t{}", r"\N")
    + "\\.\n\nALTER TABLE v OWNER TO me;\n",
    "qualtrics.csv": "age,bmi,ward,label\nHow old?,BMI?,Where?,Ill?\n"
    + ",".join(['"{""ImportId"":""QID1""}"'] * 4)
    + f"\n{BODY}",
    "joined.csv": "age,bmi,ward,label\n"
    + "".join(BODY.splitlines(True)[:2])
    + "Label,bmi,age,ward\n"
    + "".join(lines("{3},{1},{0},{2}").splitlines(True)[2:]),
    "notes.xlsx": workbook([COLUMNS, *ROWS, ["Source:"], [None, None, "ward list, 2024"]]),
    "notes.csv": CLEAN + "Note:,weighed in May,,\n* twice,,,\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_equals_the_clean_table(saved, name):
    assert shown(saved(name, EXPORTS[name])) == [dict(zip(COLUMNS, r, strict=True)) for r in ROWS]


@pytest.mark.parametrize(
    "text",
    [
        '"","age","bmi","ward","label"\n' + lines('"{n}",{},{},"{}","{}"', "NA"),
        '"age" "bmi" "ward" "label"\n' + lines('"{n}" {} {} "{}" "{}"', "NA"),
        '"age","bmi","ward","label"\n' + lines('"{n}",{},{},"{}","{}"', "NA"),
        "age\tbmi\tward\tlabel\n" + lines("{n}\t{}\t{}\t{}\t{}", "NA"),
    ],
)
def test_rs_row_names_are_a_first_column(saved, text):
    table = read_table(saved("r.txt", text))
    assert table.columns == ["column 1", *COLUMNS]
    assert table.rows == [[n, *row] for n, row in enumerate(ROWS, 1)]


@pytest.mark.slow
def test_spss_gives_labels_for_codes_and_gaps_for_declared_ones(tmp_path):
    frame = pd.DataFrame({"bmi": [31.5, -99], "pain": [1, 2], "label": [1, 0]})
    labels = {"pain": {1: "none", 5: "worst"}, "label": {0: "well", 1: "ill"}}
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"bmi": [-99]})
    assert read_table(path).rows == [[31.5, 1, "ill"], [None, 2, "well"]]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a readable SPSS file"):
        read_table(path)


def test_the_forms_of_redcap_and_the_questions_of_qualtrics(saved):
    table = read_table(saved("a.csv", "Record ID,Complete?,Age,Complete?\n1,Complete,3,No\n"))
    assert table.columns == ["Record ID", "Complete?", "Age", "Complete? 2"]
    rows = [["StartDate", "Q1"], ["Start Date", "How old?"], ["May", 3], ["June", 4]]
    table = read_table(saved("a.xlsx", workbook(rows)))
    assert (table.rows, table.skipped) == (rows[2:], {"further header row": 1})


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(-99, 99), st.text("a';,()\\-\n\"", max_size=9)), min_size=1))
def test_a_dump_holds_what_sqlite_held(saved, rows):
    rows = [[number, f"x{text}y"] for number, text in rows]
    database = sqlite3.connect(":memory:")
    database.execute('CREATE TABLE t (n INTEGER, "the text" TEXT, CHECK (n < 100))')
    database.executemany("INSERT INTO t VALUES (?, ?)", rows)
    table = read_table(saved("a.sql", "\n".join(database.iterdump())))
    database.close()
    assert (table.columns, table.rows) == (["n", "the text"], rows)


def test_mysql_escapes_with_backslashes(saved):
    text = MYSQL + r"INSERT INTO `visits` VALUES (1,2,'it\'s;\n','a\\')," + "\n(3,4,'a''b','');"
    table = read_table(saved("a.sql", text))
    assert (table.rows, table.lines) == ([[1, 2, "it's;", "a\\"], [3, 4, "a'b", None]], [7, 8])


@pytest.mark.slow
@given(st.lists(st.text('ab" ,', max_size=6), min_size=2, max_size=8))
def test_tabs_with_bare_quotes_keep_each_line_a_row(saved, texts):
    texts = [f'"{text}x' if i % 2 else f'x{text}"' for i, text in enumerate(texts, 1)]
    content = "n\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    assert read_table(saved("a.tsv", content)).rows == list(map(list, enumerate(texts)))


def test_a_quoted_cell_between_tabs_may_still_span_lines(saved):
    table = read_table(saved("a.tsv", 'n\ttext\n1\t"Hi\nTo:\tBo\nbye"\n2\tok\n'))
    assert table.rows == [[1, "Hi\nTo:\tBo\nbye"], [2, "ok"]]


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "Wards\n" + BODY,
        CLEAN,
        "Label,ward,AGE,bmi\n" + lines("{3},{2},{0},{1}"),
        lines('{} {} "{}" {}', "?"),
        workbook(ROWS),
    ],
    ids=range(6),
)
def test_a_given_header_names_the_columns_unless_the_file_has_it(saved, content):
    table = read_table(saved("a.data", content), header=COLUMNS)
    assert table.select(COLUMNS).rows == ROWS


def test_chinese_names_are_not_read_as_japanese(saved):
    names = ["北京", "王伟", "女性", "上海", "张敏", "健康"] * 5
    text = "id;name\n" + "".join(f"{n};{name}\n" for n, name in enumerate(names))
    table = read_table(saved("a.csv", text.encode("gbk")))
    assert table.column("name") == names
    assert "data.encoding" in table.notes[0]


REFUSED = [
    ("a.csv", BODY, None, r"line 1: .*data\.header"),
    ("a.csv", lines("{2},{0},{3},{3}"), None, r"is data, not a header.*data\.header"),
    ("a.csv", lines("{2},{3}") * 2, None, r"is data, not a header.*data\.header"),
    ("a.csv", BODY, COLUMNS[:3], r"4 cells, but data\.header .* names 3"),
    ("a.csv", BODY + "1,2\n", COLUMNS, r"line 6: 2 cells.*data\.header"),
    ("a.csv", CLEAN, list("wxyz"), "'age' stands above.*header of its own"),
    ("a.csv", CLEAN + "age,kg,ward,label\n" + BODY, None, "line 7: a second header.*bmi, kg"),
    ("a.csv", "id,x\n1,2,5\n2,3,5\n", None, "line 2: 3 cells"),
    ("a.zip", zipped(**{"a.csv": CLEAN, "b.csv": CLEAN}), None, "holds 2 tables"),
    ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], None, "not a whole"),
    ("a.arff", ARFF + "1,2,east wing,ill\n", None, "line 9: 5 values for 4"),
    ("a.sql", MYSQL + INSERTS[:-9], None, "line 11: this statement has no end"),
    ("a.sql", MYSQL + INSERTS + "INSERT INTO b (x) VALUES (1);", None, "tables visits, b"),
    ("a.sql", MYSQL + INSERTS + "DELETE FROM visits;", None, "line 12: this DELETE"),
    ("a.sql", "INSERT INTO b (x) VALUES (now());", None, "no plain value"),
    ("a.txt", " a | b\n---+---\n 1 | x+\n   | y\n", None, "line 3: a cell goes on"),
    ("a.json", "[1]", None, "seems to be JSON. Tables are read from CSV"),
    ("a.rds", b"\0\1\2\3" * 50 + bytes(range(256)), None, "seems to be a statistics program's"),
    ("a.dat", b"\0\1\2\3" * 50 + bytes(range(256)), None, "seems to be binary data"),
]


@pytest.mark.parametrize(
    ("name", "content", "header", "message"), REFUSED, ids=[case[3] for case in REFUSED]
)
def test_what_cannot_be_read_is_named(saved, name, content, header, message):
    with pytest.raises(InputError, match=message):
        shown(saved(name, content), header)


def test_a_compressed_table_may_not_expand_without_bound(saved, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 1000)
    with pytest.raises(InputError, match="expands to more than"):
        shown(saved("a.csv.gz", gzip.compress(b"1,2\n" * 100_000)))


@pytest.mark.parametrize(
    "text",
    [
        "Hi Bo,\nsee you at noon, then\nThanks, Al\n",
        "Subject: figures\n\n" + CLEAN * 3,
        "Buy 2 now\nGet 1 free\nOnly 3 left\n",
        "win\n",
    ],
)
def test_text_that_is_no_table_is_still_a_mail(saved, text):
    assert [list(item) for item in shown(saved("a.txt", text))] == [["source", "subject", "text"]]


def test_a_folder_shows_its_tables_unless_it_is_one_of_mail(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    assert shown(tmp_path)[0] == {"source file": "a.csv"} | dict(zip(COLUMNS, ROWS[0], strict=True))
    for name in ("1.txt", "2.txt"):
        (tmp_path / name).write_text("see you at noon")
    assert [mail["text"] for mail in shown(tmp_path)] == ["see you at noon"] * 2
