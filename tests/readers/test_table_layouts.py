"""Headers of several rows, and rows that sum up the others."""

import csv
import io
import random
import statistics

import pandas as pd
import pytest
from site_fixtures import approved, placed, study
from workbook_fixtures import xlsx

from flclassificationdata.prepared.fit import fit_of
from flclassificationdata.readers.tables import read_table
from flclassificationdata.readers.tables.summaries import SUMMARY

COLUMNS = ["patient", "age", "bmi", "smoker", "label"]
_chance = random.Random(0)
ROWS = [
    [f"P{n}", _chance.randint(20, 90), round(_chance.uniform(17, 40), 1), n % 3 // 2, n % 2]
    for n in range(24)
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("layouts") / "a.csv"

    def saved(rows, form="commas"):
        if form == "xlsx":
            path.write_bytes(xlsx(data=rows))
            return path
        text = io.StringIO()
        csv.writer(text, delimiter="," if form == "commas" else ";").writerows(rows)
        path.write_text(text.getvalue().replace(".", "." if form == "commas" else ","), "utf-8")
        return path

    return saved


def summary(word, function, rows=ROWS, digits=2):
    return [
        word,
        *(round(function(column), digits) for column in list(zip(*rows, strict=True))[1:]),
    ]


MEAN, SD = summary("Mean", statistics.mean), summary("SD", statistics.stdev)
TOTAL, LOW, HIGH = summary("Total:", sum), summary("Min", min), summary("Max", max)
PAIRS = [f"{mean} ± {sd}" for mean, sd in zip(MEAN[1:], SD[1:], strict=True)]
SUMMED_UP = {
    "set apart": [*ROWS, [], MEAN, SD],
    "directly below": [*ROWS, summary("N", len), MEAN, summary("Median", statistics.median), HIGH],
    "a lone SD": [*ROWS, SD],
    "extremes": [*ROWS, [], LOW, HIGH],
    "extremes first": [*ROWS, LOW, HIGH, summary("Mittelwert", statistics.mean, digits=9)],
    "in one cell": [*ROWS, ["Mean ± SD", *PAIRS]],
    "out of date": [*ROWS, [], summary("Average", statistics.mean, ROWS[:9])],
    "some columns": [*ROWS, [*MEAN[:3], None, None], [*TOTAL[:1], None, None, *TOTAL[3:]]],
    "no word": [*ROWS, [None, *TOTAL[1:]]],
    "above": [MEAN, SD, *ROWS],
    "in a Markdown block": [*ROWS, TOTAL, ["```"]],
    "under a heading": [
        *(*ROWS, [], ["Summary", *[None] * 4], ["Mean age", MEAN[1], None, None, None]),
        *(["Number of patients", 24, None, None, None], ["% ill", None, None, None, "50%"]),
    ],
    "with a note": [*ROWS, TOTAL, [], ["Source: ward 3"]],
    "subtotals": [
        *(*ROWS[:9], summary("north Total", sum, ROWS[:9])),
        *(*ROWS[9:], summary("south Total", sum, ROWS[9:])),
        summary("Grand Total", sum),
    ],
    "means of groups": [
        *(*ROWS[:12], summary("Mean", statistics.mean, ROWS[:12])),
        *(summary("SD", statistics.stdev, ROWS[:12]), []),
        *(*ROWS[12:], summary("Mean", statistics.mean, ROWS[12:])),
        summary("SD", statistics.stdev, ROWS[12:]),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("form", ["commas", "semicolons", "xlsx"])
@pytest.mark.parametrize("name", SUMMED_UP)
def test_summary_rows_are_skipped_and_counted(saved, name, form):
    table = read_table(saved([COLUMNS, *SUMMED_UP[name]], form))
    assert table.rows == ROWS
    assert table.skipped[SUMMARY] == sum(len(row) > 1 for row in SUMMED_UP[name]) - len(ROWS)


def test_what_pandas_describes_is_skipped(saved):
    described = pd.DataFrame(ROWS).describe().reset_index().to_numpy().tolist()
    table = read_table(saved([COLUMNS, *ROWS, *described]))
    assert (table.rows, table.skipped) == (ROWS, {SUMMARY: 8})


@pytest.mark.slow
def test_no_sound_row_is_taken_for_a_summary(saved):
    """Small tables of few small numbers, in which a statistic often comes true by chance."""
    chance = random.Random(0)
    columns = [
        lambda n: ["Max", "Min", "Sem", *(f"name {i}" for i in range(n))][:n],
        lambda n: chance.choices(["M", "F"], k=n),
        lambda n: chance.choices(["Y", "N"], k=n),
        lambda n: chance.choices(["SD", "NY", "TX", "CA", "WA", "OR"], k=n),
        lambda n: chance.choices(["Total", "Partial"], [1, 5], k=n),
        lambda n: chance.choices(["low", "average", "high"], k=n),
    ]
    for _ in range(150):
        words = chance.choice(columns)(chance.choice([3, 4, 6, 12, 30]))
        chance.shuffle(words)
        rows = [
            [word, chance.randint(20, 90), chance.choice([0, 1] * 6 + [None]), n % 2]
            for n, word in enumerate(words)
        ]
        assert read_table(saved([["word", "age", "smoker", "label"], *rows])).rows == rows


@pytest.mark.slow
def test_a_real_site_skips_only_summary_rows_that_have_no_class(saved):
    settings = study(columns=["age", "bmi"], classes=["0", "1"])
    path = saved([COLUMNS, *ROWS])
    before = placed(settings, path, reading := approved(settings, path))
    saved([COLUMNS, *ROWS, [], MEAN, SD])
    assert placed(settings, path, reading) == before
    assert placed(settings, path, approved(settings, path)) == before
    saved([COLUMNS, *ROWS, [], MEAN, LOW, HIGH])
    (misfit,) = fit_of(settings, "a", path, reading).misfits
    assert "line 28, 29: a row of totals" in misfit


BODY = [[50 + n, 120 + n, 80 - n, 130 + n, 85, "ab"[n % 2]] for n in range(6)]
JOINED = ["age", "before high", "before low", "after high", "after low", "label"]
STACKED = {
    "names above": [
        ["age", "before", None, "after", None, "label"],
        [None, *["high", "low"] * 2, None],
    ],
    "names below": [
        [None, "before", None, "after", None, None],
        ["age", *["high", "low"] * 2, "label"],
    ],
    "repeated": [
        ["age", *["before"] * 2, *["after"] * 2, "label"],
        [None, *["high", "low"] * 2, None],
    ],
}


@pytest.mark.parametrize("form", ["commas", "xlsx"])
@pytest.mark.parametrize("title", [[], [["Wards"]]])
@pytest.mark.parametrize("name", ["names above", "repeated"])
def test_a_name_above_a_group_is_part_of_its_columns_names(saved, name, title, form):
    table = read_table(saved([*title, *STACKED[name], *BODY], form))
    assert (table.columns, table.rows) == (JOINED, BODY)


def test_merged_cells_say_where_a_group_ends(tmp_path):
    (path := tmp_path / "a.xlsx").write_bytes(
        xlsx(data=[*STACKED["names below"], *BODY], merged=["B1:C1", "D1:E1"])
    )
    assert read_table(path).columns == JOINED
    head = [["age", "pressure", *[None] * 3, "label"], [None, "before", None, "after"]]
    merged = ["A1:A3", "B1:E1", "B2:C2", "D2:E2", "F1:F3"]
    path.write_bytes(xlsx(data=[*head, STACKED["repeated"][1], *BODY], merged=merged))
    table = read_table(path)
    assert table.columns == ["age", *(f"pressure {name}" for name in JOINED[1:5]), "label"]
    assert table.rows == BODY


def test_groups_above_names_that_differ_are_a_title(saved):
    table = read_table(saved([["who", "pressure", *[None] * 3, "what"], JOINED, *BODY]))
    assert (table.columns, table.skipped) == (JOINED, {"title row above the header": 1})


@pytest.mark.parametrize(
    "rows",
    [
        [["Al", "x", None, None], ["Bo", "x", "Rome", "a"], ["Cy", "y", "Oslo", "b"]],
        [["Al", "x", None, None], ["Bo", "y", None, None], ["Cy", "z", None, None]],
        [["Al", 3, None, None], ["Bo", 4, "Rome", "a"], ["Cy", 5, "Oslo", "b"]],
    ],
)
def test_a_first_row_with_gaps_is_no_part_of_a_header_with_gaps(saved, rows):
    assert read_table(saved([["name", None, "city", "label"], *rows])).rows == rows


def test_a_stray_cell_that_widened_every_row_is_skipped(saved):
    rows = [[*row, *[None] * 16_000] for row in [COLUMNS, *ROWS]]
    rows[0][-1] = "note"
    table = read_table(saved(rows))
    assert (table.columns, table.rows) == (COLUMNS, ROWS)
    assert table.skipped == {"stray cell far from the table": 1}


@pytest.mark.parametrize("form", ["commas", "xlsx"])
def test_notes_beside_the_table_are_skipped(saved, form):
    rows = [[*row, None, None, None] for row in [COLUMNS, *ROWS]]
    rows[2][-2:], rows[3][-2] = ["Mean age", 55], "1 = ill"
    table = read_table(saved(rows, form))
    assert (table.columns, table.rows) == (COLUMNS, ROWS)
    assert table.skipped == {"cell of notes beside the table": 3}
