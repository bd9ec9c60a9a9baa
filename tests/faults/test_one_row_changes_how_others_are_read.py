"""Under a pinned format, a file with one more row is a misfit, or has that one row more."""

import random

import pytest
from openpyxl import Workbook
from site_fixtures import approved, placed, prepared, study

from flclassificationdata.errors import InputError
from flclassificationdata.prepared.fit import fit_of

COLUMNS = {"columns": ["cost", "grade", "share"], "categories": ["grade=1", "grade=2.5", "grade=x"]}
HEADER = ["label", "who", "cost", "grade", "share", "day", "remark"]
CELLS = [
    *("", "1,5", "1.5", "8,672", "8.672", "1.234,5", "1,234.5", "007", "1.0", "2,5", "2.50", "55%"),
    *("55", "$5", "<5", "NA", "none", "?", "Total", "Note:", "* a", "yes", "no", "x", "12E3", "é"),
    *('"', '"open', 'shut"', '5"', '"a\nb"', "--|--", "(60 rows)", "sep=;", "2024-01-05", "label"),
]
FORMATS = {
    "commas": {"by": ",", "mark": "."},
    "semicolons": {"by": ";", "mark": ",", "encoding": "cp1252", "remark": "geprüft für März"},
    "tabs and stray quotes": {"by": "\t", "mark": ".", "remark": '5"', "above": ["Export", ""]},
    "line breaks": {"by": ",", "mark": ".", "remark": '"one,\ntwo"'},
    "no header": {"by": "|", "mark": ".", "header": False, "above": ["# ward 3"]},
    "notes": {
        "by": ";",
        "mark": ",",
        "below": ["yes;;;;;;", "Source: ward 3"],
        "encoding": "utf-16",
    },
    "workbook": {"mark": "."},
}


def assert_no_other_row_moves(settings, path, reading, before):
    """Says whether the file fits."""
    if fit_of(settings, "a", path, reading).misfits:
        with pytest.raises(InputError):
            prepared(settings, path, reading)
        return False
    after = placed(settings, path, reading)
    assert not before - after
    assert (after - before).total() <= 1
    return True


def test_one_decimal_comma_does_not_divide_a_thousand_costs_by_a_thousand(tmp_path):
    chance, path, settings = random.Random(0), tmp_path / "a.csv", study(columns=["cost"])
    costs = [chance.randint(1000, 9999) for _ in range(1000)]
    text = "cost,bmi,label\n" + "".join(f'"{c:,}",22.5,{"no" if c % 3 else "yes"}\n' for c in costs)
    path.write_text(text)
    reading = approved(settings, path)
    assert prepared(settings, path, reading).every_row()[:, 0].tolist() == costs
    before = placed(settings, path, reading)
    path.write_text(text + '"1,500",22.5,no\n')
    assert assert_no_other_row_moves(settings, path, reading, before)
    path.write_text(text + '"1,5",22.5,no\n')
    assert not assert_no_other_row_moves(settings, path, reading, before)
    (misfit,) = fit_of(settings, "a", path, reading).misfits
    assert "1 cell with another decimal mark" in misfit
    assert "'1,5' (1), first on line 1002" in misfit


def sound_row(chance, mark, remark="fine", **_):
    cost, grade = f"{chance.uniform(1, 99):.{chance.choice([1, 3])}f}", chance.choice(["1", "2.5"])
    numbers = [cost.replace(".", mark), grade.replace(".", mark), f"{chance.randint(1, 90)}%"]
    return [
        chance.choice(["yes", "no"]),
        f"{chance.randint(1, 30)}",
        *numbers,
        "2024-03-01",
        remark,
    ]


def save(path, rows, by=None, encoding="utf-8", above=(), below=(), header=True, **_):
    rows = [HEADER, *rows] if header else rows
    if by:
        lines = [*above, *map(by.join, rows), *below]
        path.write_bytes("\n".join(lines).encode(encoding))
        return
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_no_hostile_row_moves_another(tmp_path, name):
    chance, form = random.Random(name), FORMATS[name]
    path = tmp_path / ("a.csv" if "by" in form else "a.xlsx")
    keys = {"header": None if form.get("header", True) else HEADER, "time": "day"}
    settings = study(**COLUMNS, **keys, person=chance.choice(["who", "remark"]))
    rows = [sound_row(chance, **form) for _ in range(24)]
    save(path, rows, **form)
    reading = approved(settings, path)
    before, fitting = placed(settings, path, reading), 0
    assert before.total() == len(rows)
    for _ in range(40 if "by" in form else 15):
        row = list(chance.choice([sound_row(chance, **form)] * 3 + [rows[3], [""] * len(HEADER)]))
        for place in chance.sample(range(len(row)), chance.choice([1, 1, 2])):
            row[place] = chance.choice(CELLS)
        row = chance.choice([row] * 9 + [row[:1], HEADER, HEADER[::-1]])
        place = chance.choice([0, 1, 12, len(rows)])
        save(path, [*rows[:place], row, *rows[place:]], **form)
        fitting += assert_no_other_row_moves(settings, path, reading, before)
    assert fitting >= 3


@pytest.mark.parametrize(
    ("rows", "place", "added"),
    [
        (["yes,1,a", "no,2,b", 'no,3,5"'], 0, 'yes,4,"swallows'),
        (["yes,1,a", "no,2,b", "", "yes,,"], 4, "no,5,c"),  # no longer the last, so no note
        (["yes,1,a", "no,2,b", "no,3,Total"], 3, "no,5,c"),
        (["yes,1,a", "no,2,b"], 0, "[-],[kg],[-]"),
    ],
)
def test_a_row_takes_no_place_that_decides_how_another_is_read(tmp_path, rows, place, added):
    path, settings = tmp_path / "a.csv", study(columns=["kg"])
    path.write_text("\n".join(["label,kg,remark", *rows]))
    reading = approved(settings, path)
    before = placed(settings, path, reading)
    assert before.total() == len(list(filter(None, rows)))
    path.write_text("\n".join(["label,kg,remark", *rows[:place], added, *rows[place:]]))
    assert_no_other_row_moves(settings, path, reading, before)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["hashed", "tfidf"])
@pytest.mark.parametrize(
    ("name", "text", "fits"),
    [
        ("yes/twin.eml", "prize 3 ! ?", True),  # the same words, and marks that sort first
        ("yes/2025/new.eml", "other words", True),
        ("stray.eml", "other words", True),
        ("Maildir/.Junk/cur/1", "other words", False),
    ],
)
def test_no_mail_moves_another(tmp_path, features, name, text, fits):
    def add(name, text):
        (path := tmp_path / "mail" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"Subject: hello\n\n{text}\n")

    for number in range(8):
        add(f"yes/{number}.eml", f"prize {number} ?"), add(f"no/{number}.eml", f"lunch {number}")
    settings = study(remote="mail", label=None, features=features, buckets=512)
    reading = approved(settings, tmp_path / "mail")
    before = placed(settings, tmp_path / "mail", reading)
    add(name, text)
    assert assert_no_other_row_moves(settings, tmp_path / "mail", reading, before) == fits
