"""A table reads the same wherever its chunks happen to end."""

import csv
import gzip
import io
import random

import pandas as pd
import pytest

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables import content, parquet, read_table
from flclassificationdata.readers.tables.formats import read_blocks

WORDS = ["red", "Zürich", "a, b", 'say "no"', "two\nlines", "x;y", "日本", "\n\nfar\n\napart"]


def random_rows(seed, count=150):
    draw = random.Random(seed)
    return [
        [f"p{n}", draw.choice(WORDS), draw.choice([None, draw.randrange(-999, 999) / 4])]
        for n in range(count)
    ]


def as_text(rows, names=("id", "word", "size"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([names, *rows])
    return text.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_what_the_csv_module_wrote_comes_back(tmp_path, monkeypatch, seed):
    draw, rows = random.Random(seed), random_rows(seed)
    dialect = {
        "delimiter": draw.choice(",;\t"),
        "quoting": draw.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
        "lineterminator": draw.choice(["\n", "\r\n"]),
    }
    text = "Export of May\n\n" + as_text(rows, **dialect) + "\nSource: the registry\n"
    data = text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"]))
    path = tmp_path / draw.choice(["t.csv", "t.csv.gz"])
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    at_once = read_table(path)
    assert at_once.rows == [[key, word.strip(), size] for key, word, size in rows]

    monkeypatch.setattr(content, "CHUNK_BYTES", draw.randrange(500, 900))
    whole, blocks = read_table(path), list(read_blocks(path))
    assert (whole.rows, whole.lines, whole.skipped) == (
        at_once.rows,
        at_once.lines,
        at_once.skipped,
    )
    assert len(blocks) > 1
    assert [row for block in blocks for row in block.rows] == at_once.rows
    assert [line for block in blocks for line in block.lines] == at_once.lines
    assert blocks[-1].skipped == at_once.skipped


def test_a_later_header_in_another_order_holds_for_the_blocks_below(tmp_path, monkeypatch):
    rows = [[f"p{n}", n, -n] for n in range(1, 400)]
    swapped = as_text([[key, b, a] for key, a, b in rows[100:]], ["id", "b", "a"])
    (path := tmp_path / "t.csv").write_text(as_text(rows[:100], ["id", "a", "b"]) + swapped)
    monkeypatch.setattr(content, "CHUNK_BYTES", 500)
    assert [row for block in read_blocks(path) for row in block.rows] == rows


@pytest.mark.parametrize(
    ("fault", "said"),
    [(b'p,"open,1', "a quote"), (b"p,x,1,2", "4 cells"), (b"p,\xff,1", "not utf-8 text")],
)
def test_a_fault_in_a_later_chunk_names_its_line(tmp_path, monkeypatch, fault, said):
    lines = [b"id,word,size", *(b"p%d,red,%d" % (n, n) for n in range(400))]
    lines[200] = fault
    (path := tmp_path / "t.csv").write_bytes(b"\n".join(lines))
    monkeypatch.setattr(content, "CHUNK_BYTES", 300)
    with pytest.raises(InputError, match=f"line 201: {said}"):
        list(read_blocks(path, encoding="utf-8"))


def test_parquet_comes_in_blocks(tmp_path, monkeypatch):
    frame = pd.DataFrame(random_rows(0), columns=["id", "word", "size"])
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=70)
    monkeypatch.setattr(parquet, "_BLOCK_CELLS", 90)
    whole, blocks = read_table(path), list(read_blocks(path))
    assert max(map(len, blocks)) == 30
    assert [row for block in blocks for row in block.rows] == whole.rows
    assert [line for block in blocks for line in block.lines] == whole.lines
