import json
import os
import sys

import pytest

from flclassificationdata.errors import InputError
from flclassificationdata.features.table_text import rows_as_mail
from flclassificationdata.readers.by_path import is_table, read_inputs, show
from flclassificationdata.readers.mail import Mail


def test_show_a_table(tmp_path):
    path, said = tmp_path / "T.CSV", []
    path.write_text("Title\na,b\n1.5,x\n\nNaN,y\n")
    assert list(show(path, said.append)) == [{"a": 1.5, "b": "x"}, {"a": None, "b": "y"}]
    assert sorted(said) == [
        f"{path}: skipped 1: blank row",
        f"{path}: skipped 1: title row above the header",
    ]


def test_show_mail_counts_what_it_leaves_out(tmp_path):
    folder, said = tmp_path / "named like a.csv", []
    folder.mkdir()
    for name in ("1", *(f".{number}" for number in range(5))):
        (folder / name).write_text("Subject: s\n\nhi")
    assert not is_table(folder)
    assert list(show(folder, said.append)) == [
        {"source": str(folder / "1"), "subject": "s", "text": "hi"}
    ]
    assert [line.partition(" (")[0] for line in said] == ["skipped 5: hidden"]


def test_show_mail_reports_a_guessed_encoding(tmp_path):
    path, said = tmp_path / "a.eml", []
    path.write_bytes("Subject: s\n\nПривет, как дела? Встреча завтра утром".encode("cp1251"))
    assert [list(mail) for mail in show(path, said.append)] == [["source", "subject", "text"]]
    assert "guess: cp1251 (1)" in said[0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf8_can_be_printed(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).write_text("hi")
    assert b"caf\\\\xe9" in json.dumps(list(show(tmp_path, print)), ensure_ascii=False).encode()


def test_a_table_with_a_text_column_is_mail(tmp_path):
    path = tmp_path / "mails.csv"
    path.write_text("id, Subject ,BODY\n1,hi,<html>a &amp; b\n2,,42\n3,empty,\n")
    assert rows_as_mail(next(read_inputs(path, "mail", print)), None) == [
        Mail(f"{path}:2", "hi", "a & b"),
        Mail(f"{path}:3", "", "42"),
        Mail(f"{path}:4", "empty", ""),
    ]
    assert next(read_inputs(path, "table", print)).lines == [2, 3, 4]
    path.write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match=r"needs a column named sms or text.*x, y"):
        rows_as_mail(next(read_inputs(path, "mail", print)), "sms")


@pytest.mark.parametrize(
    ("name", "content", "reads", "message"),
    [
        ("gone", None, "mail", "No such file"),
        ("gone", None, "table", "No such file"),
        ("gone.csv", None, "table", "No such file"),
        ("a.eml", "Subject: s\n\nhi", "table", "reads a table"),
        ("a.csv", "x,y\n", "table", "no rows"),
        ("a.pdf", "%PDF", "mail", "seems to be a document.*CSV"),
    ],
)
def test_unusable_inputs_are_named(tmp_path, name, content, reads, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        next(read_inputs(tmp_path / name, reads, print))
