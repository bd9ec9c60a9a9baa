"""Value labels and missing codes, apart from the files that state them."""

import pytest
from data_fixtures import table_of
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables.codebooks import (
    as_coded,
    as_numbered,
    as_trained,
    codebook,
    with_codebooks,
    withheld,
)
from flclassificationdata.readers.tables.joining import joined
from flclassificationdata.readers.tables.table import to_cells

ENDS = {1: "none", 5: "worst"}
SMOKER = {1: "yes", 2: "no", 9: "refused"}


def plain(cells):
    return table_of("new", ["a"], [[cell] for cell in cells], list(range(1, len(cells) + 1)))


def coded(codes, labels, measure=""):
    book = codebook({str(code): label for code, label in labels.items()}, [], [], measure)
    return with_codebooks(plain(codes), {"a": book})


@pytest.mark.parametrize(
    ("labels", "measure", "read"),
    [
        (ENDS, "nominal", [1, 5]),
        ({0: "left", 5: "centre", 10: "right"}, "", [0, 5, 10]),
        ({0: "none", 2: "mild", 5: "bad", 10: "worst"}, "scale", [0, 2, 5, 10]),
        ({18: "18 or less", 90: "90 or more"}, "", [18, 90]),
        ({1: "not at all", 2: "..", 3: "..", 4: "fully"}, "", [1, 2, 3, 4]),
        ({1: "poor", 2: "2", 3: "good"}, "", [1, 2, 3]),
        ({1: "other", 2: "other", 3: "home"}, "", ["other (1)", "other (2)", "home"]),
        ({1: "white", 2: "black", 9: "other"}, "scale", ["white", "black", "other"]),
        ({10: "heart", 20: "lung", 30: "skin"}, "scale", ["heart", "lung", "skin"]),
        ({1: "yes", 5: "no"}, "", ["yes", "no"]),
        (SMOKER, "", ["yes", "no", None]),
        ({98: "Refused", 99: "Don't know (vol.)"}, "", [None, None]),
        (ENDS | {8: "keine Angabe"}, "", [1, 5, None]),
        ({0: "granted", 1: "refused"}, "", ["granted", "refused"]),
        ({0: "present", 1: "missing"}, "", ["present", "missing"]),
        ({1: "known", 2: "unknown primary"}, "", ["known", "unknown primary"]),
    ],
)
def test_the_labels_decide_how_a_code_reads(labels, measure, read):
    assert coded(list(labels), labels, measure).column("a") == read
    assert [coded([code], labels, measure).column("a")[0] for code in labels] == read


def test_a_code_with_no_label_leaves_the_others_their_labels():
    assert coded([1, 2, 3], SMOKER).column("a") == ["yes", "no", 3]


def test_labels_on_the_first_two_numbers_of_a_count_do_not_make_categories():
    assert coded(range(20), {0: "never", 1: "once"}).column("a") == list(range(20))


def test_a_labelled_gap_is_noted_and_can_be_kept():
    table = coded([1, 9], SMOKER)
    assert "'a' (9 = 'refused')" in table.notes[0]
    assert table.column("a", keeping=["Refused"]) == ["yes", "refused"]
    kept = as_coded(table, ["A"])
    assert (kept.column("a"), kept.notes) == (["yes", "refused"], [])
    assert as_coded(coded([40, 99], {99: "not known"}), ["a"]).column("a") == [40, 99]


@pytest.mark.parametrize(
    ("labels", "categories", "new", "read"),
    [
        (SMOKER, ["no", "yes"], plain([2, 1, 9]), ["no", "yes", None]),
        (SMOKER, ["no", "yes"], plain(["No", "yes", "refused"]), ["no", "yes", None]),
        (SMOKER, ["no", "yes"], coded([0, 1], {0: "no", 1: "yes"}), ["no", "yes"]),
        (ENDS, None, plain(["worst", 3]), [5, 3]),
        ({99: "not known"}, None, plain([40, 99]), [40, None]),
        (None, ["no", "yes"], coded([2, 1], SMOKER), ["no", "yes"]),
        (None, ["1", "2"], coded([2, 1], SMOKER), [2, 1]),
        (None, None, coded([2, 1], SMOKER), [2, 1]),
    ],
)
def test_new_rows_read_as_in_training(labels, categories, new, read):
    trained = labels and coded([], labels).codebooks["a"]
    assert to_cells(as_trained(new, "a", trained, categories)) == read


@pytest.mark.parametrize(
    ("labels", "categories", "new", "message"),
    [
        (ENDS, None, coded([1], {1: "worst", 5: "none"}), "1 = 'worst'.*in training.*1 = 'none'"),
        (SMOKER, ["yes"], coded([1], {1: "often", 2: "never"}), "the same codes and labels"),
        ({1: "2", 2: "3"}, ["2", "3"], plain([2]), "2, which may be a code or a label"),
    ],
)
def test_new_rows_whose_meaning_is_in_doubt_are_refused(labels, categories, new, message):
    with pytest.raises(InputError, match=message):
        as_trained(new, "a", coded([], labels).codebooks["a"], categories)


@pytest.mark.parametrize(
    ("labels", "numbers"), [(SMOKER, [1, 2, None]), ({1: "10", 2: "20"}, [10, 20])]
)
def test_a_column_that_is_declared_as_numbers_is_so_in_new_rows_too(labels, numbers):
    table = coded(list(labels), labels)
    trained = as_numbered(table, ["a"])
    assert trained.column("a") == numbers
    for book in (trained.codebooks.get("a"), withheld(trained.codebooks.get("a"))):
        assert to_cells(as_trained(table, "a", book, None)) == numbers


def test_a_private_model_keeps_no_label_and_guesses_no_code():
    kept = withheld(coded([1], SMOKER).codebooks["a"])
    assert kept == {"labels": {}, "named": True, "gaps": [], "ranges": []}
    assert to_cells(as_trained(coded([2], SMOKER), "a", kept, ["yes", "no"])) == ["no"]
    with pytest.raises(InputError, match="the code 2, whose meaning is not known"):
        as_trained(plain([2]), "a", kept, ["yes", "no"])


@given(st.lists(st.permutations(["low", "middle", "high"]), min_size=2, max_size=4))
def test_files_that_number_their_answers_in_any_order_join_by_label(orders):
    tables = [coded([1, 2, 3], dict(enumerate(order, 1))) for order in orders]
    assert joined("all", tables).column("a") == [label for order in orders for label in order]


def test_a_file_of_codes_joins_labelled_ones_only_if_those_agree():
    tables = [coded([1, 9], SMOKER), plain([2, 9])]
    assert joined("all", tables).column("a") == ["yes", None, "no", None]
    with pytest.raises(InputError, match="the code 2, whose meaning is not known"):
        joined("all", [*tables, coded([1], {1: "no", 2: "yes"})])
