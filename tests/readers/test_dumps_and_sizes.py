"""What real dumps hold beside their rows, and text that is too large to become a table."""

import sqlite3
from contextlib import closing

import pytest

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables import read_table

CREATE = "CREATE TABLE public.v (id integer NOT NULL, ward text);\n"


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text)
        return read_table(tmp_path / name)

    return read


def test_sqlites_own_tables_are_passed_over(read):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE TABLE v (id INTEGER PRIMARY KEY AUTOINCREMENT, ward TEXT);"
            "CREATE INDEX i ON v (ward); INSERT INTO v (ward) VALUES ('a'), ('b'); ANALYZE;"
        )
        dump = "\n".join(database.iterdump())
    assert "sqlite_stat1" in dump
    assert read("a.sql", dump).rows == [[1, "a"], [2, "b"]]


def test_identity_columns_are_read(read):
    dump = CREATE + "INSERT INTO public.v OVERRIDING SYSTEM VALUE VALUES (1, 'a');\n"
    dump += "INSERT INTO public.v (id, ward) OVERRIDING SYSTEM VALUE VALUES (2, 'b');\n"
    assert read("a.sql", dump).rows == [[1, "a"], [2, "b"]]


@pytest.mark.parametrize(
    "end",
    [
        r"(1, replace('a\nb','\n',char(10)));",
        "(1, 'a'::text);",
        "(1, X'00');",
        "(1, 'a') ON CONFLICT (id) DO UPDATE SET ward = 'b';",
        "(1);",
        "(1, 'a')\nGO",
        "(1, 'a'); /* never closed;",
    ],
)
def test_a_dump_that_needs_a_database_is_refused_with_advice(read, end):
    with pytest.raises(InputError, match=r"line 2: .* Export the table as CSV\.$"):
        read("a.sql", f"{CREATE}INSERT INTO v VALUES {end}")


@pytest.mark.parametrize("start", ["", '"a"'])
def test_a_line_of_commas_is_refused_by_its_number(read, start):
    with pytest.raises(InputError, match="line 3 has 200,001 columns, and the limit is 100,000"):
        read("a.csv", f"a,b\n1,2\n{start}{',' * 200_000}\n")


def test_a_cell_may_hold_more_commas_than_a_table_has_columns(read):
    assert read("a.csv", f'a,b\n1,"{"x," * 110_000}"\n').rows == [[1, "x," * 110_000]]


def test_a_small_sparse_file_of_a_huge_table_is_refused(read):
    attributes = "".join(f"@attribute a{n} numeric\n" for n in range(5000))
    with pytest.raises(InputError, match="20,000 rows of 5,000 columns"):
        read("a.arff", f"@relation r\n{attributes}@data\n" + "{0 1}\n" * 20_000)
