"""A damaged file gives a table or a message, in good time.

FUZZ_ROUNDS multiplies the number of files, for a longer search.
"""

import os

import pytest
from mutation import cpu_limit, mutants
from workbook_fixtures import sheet_xml, with_sheet_xml, xls, xlsx

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables import read_table
from flclassificationdata.readers.tables.pinned import read_pinned

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
HEAD = [["name", "pressure", None, "label"], [None, "high", "low", None]]
ROWS = [[f"P{n}", 120 + n, 70.5, "ab"[n % 2]] for n in range(12)]
TEXT = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
SHEETS = {"notes": [["name", "who"], ["label", "what"]], "data": [*HEAD, *ROWS, ["Mean", 125.5]]}
MERGED = ["A1:A2", "B1:C1", "D3:D4", "B5:C5"]
BOOK = xlsx(data=SHEETS["data"], merged=MERGED)

# By the name of a file: sound ones, and what means something in them.
KINDS = {
    "a.csv": (
        [
            f"Wards\n\nname,pressure,,label\n,high,low,\n{TEXT}\nMean,125.5,70.5,\nSource: us\n",
            'sep=;\nname;cost;note\n[-];[€];\n"a ""b""";1.234,5;"two\nlines"\nc;55%;x\nc;1;\n',
            'a\tb\n1\t5" disk\n2\t\\N\nb\ta\nx\t3\n(3 rows)\n',
            '"a" "b"\n"1" 2.5 "x y"\n"2" NA "z"\n',
            "+---+---+\n| a | b |\n+---+---+\n| 1 | NULL |\n+---+---+\n1 row in set\n",
        ],
        [*',;\t| "\n\r\\#-+.:(%0a', '""', "1e999", "Total", "SD", "sep=", "--", "1,234", "9" * 30],
    ),
    "a.arff": (
        [
            "% c\n@relation r\n@attribute 'a b' real\n@attribute c {x,'y z'}\n@data\n"
            "1.5,'y z' % d\n?,x\n{0 2,1 'y z'}\n{}\n"
        ],
        [*"'\"\\%{}, ?\n0²", "\\'", "@data\n", "@attribute n string\n", "9" * 30],
    ),
    "a.sql": (
        [
            'BEGIN TRANSACTION;\nCREATE TABLE t (a int, "b" text, CHECK (a < 9));\n'
            "INSERT INTO t VALUES (1,'it''s'),(-2.5e3,NULL);\n/* c */ -- d\nCOMMIT;\n",
            "-- MySQL dump\nINSERT INTO `t` (`a`, `b`) VALUES (1,'a\\'b');\n",
            "CREATE FUNCTION f() AS $x$ ; $x$;\nCOPY t (a, b) FROM stdin;\n1\t\\N\n\\.\n",
        ],
        [
            *"'\"`\\(),;$\n\t1. ",
            "/*",
            "*/",
            "$a$",
            "VALUES",
            "INSERT ",
            "COPY ",
            " STDIN;",
            "TABLE",
        ],
    ),
    "a.xlsx": (
        [sheet_xml(BOOK)],
        [*'09AXZ:"', "<c/>", "<row/>", "<f/>", ' t="s"', ' s="9"', '<mergeCell ref="A1:XFD9"/>'],
    ),
    "a.xls": ([xls(**SHEETS, merged=MERGED)], [b"\0", b"\xff\xff", b"\xfe\xff\xff\xff"]),
}


def as_bytes(texts):
    return [text.encode() if isinstance(text, str) else text for text in texts]


def damaged(name, count, seed):
    samples, tokens = map(as_bytes, KINDS[name])
    for data in mutants(samples, tokens, count, seed=seed, longest_run=min(2000 * ROUNDS, 20_000)):
        yield with_sheet_xml(BOOK, data) if name == "a.xlsx" else data


def read_both_ways(path):
    """How many of the two readers take the file: that of experiments, and that of real sites."""
    taken = 0
    for read in (
        read_table,
        lambda p, encoding: read_pinned(p, None, lambda _: False, encoding)[0],
    ):
        try:
            with cpu_limit(10):
                table = read(path, encoding="utf-8")
        except InputError:
            continue
        assert [len(array) for array in table.arrays] == [len(table)] * len(table.columns)
        taken += 1
    return taken


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_a_damaged_file_gives_a_table_or_a_message(tmp_path, name):
    path, taken = tmp_path / name, 0
    for data in damaged(name, 40 * ROUNDS, seed=0):
        path.write_bytes(data)
        taken += read_both_ways(path)
    assert taken


@pytest.mark.parametrize(
    ("name", "text", "taken"),
    [
        ("a.arff", "@relation r\n@attribute a string\n@data\n" + "\\'" * 300_000 + "%", 2),
        ("a.sql", "/* " * 300_000, 0),
        ("a.csv", "a|b\n" + " " * 300_000 + "x\n", 0),
        ("a.csv", "a\tb\n" + 'x"\t"y\n' * 12_000, 2),
    ],
    ids=["escaped quotes", "open comments", "spaces", "stray quotes"],
)
def test_a_long_run_is_not_scanned_again_at_each_step(tmp_path, name, text, taken):
    (path := tmp_path / name).write_text(text)
    assert read_both_ways(path) == taken
