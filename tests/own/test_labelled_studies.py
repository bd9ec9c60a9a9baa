"""The keys of a study on files with value labels."""

import pandas as pd
import pyreadstat
from site_fixtures import approved, placed, prepared, study

from flclassificationdata.own.mends import Reading
from flclassificationdata.own.party_tables import read_party_file, read_party_table
from flclassificationdata.own.table_files import read_tables
from flclassificationdata.settings import DataSettings


def test_a_real_site_reads_stata_and_keeps_the_answers_that_the_study_lists(tmp_path, write):
    answers = {1: "yes", 2: "no", 9: "refused"}
    codes = pd.DataFrame({"age": [40, 99, 60], "smoker": [1, 2, 9], "label": [1, 2, 1]})
    labels = {"age": {99: "not known"}, "smoker": answers, "label": answers}
    pyreadstat.write_dta(codes, path := tmp_path / "t.dta", variable_value_labels=labels)
    clean = write("t.csv", b"age,smoker,label\n40,yes,yes\n,no,no\n60,refused,yes\n")
    settings = study(columns=list(codes)[:2], categories=[f"smoker={a}" for a in answers.values()])
    assert placed(settings, path, approved(settings, path)) == placed(settings, clean, Reading())


def test_a_column_that_is_taken_as_it_is_keeps_its_labelled_codes_at_any_site(tmp_path):
    codes = pd.DataFrame({"id": [1, 2, 3], "age": [97, 99, 98], "label": [1, 0, 1]})
    labels = {"age": {99: "not known"}}
    pyreadstat.write_sav(codes, path := tmp_path / "t.sav", variable_value_labels=labels)
    settings = study(columns=["age"], classes=["0", "1"], as_is=["age"])
    assert sorted(prepared(settings, path).every_row()[:, 0]) == [97, 98, 99]
    settings = DataSettings(id="id", as_is=["age"])
    _, arrays = read_party_table(
        read_party_file(path, settings, Reading()), settings, ["age"], Reading(), holds_labels=False
    )
    assert arrays["x"].ravel().tolist() == [97, 99, 98]


def test_a_range_makes_numbers_of_a_scale_that_has_a_label_for_every_step(tmp_path):
    codes = pd.DataFrame({"pain": [1, 2, 3], "label": [1, 0, 1]})
    labels = {"pain": {1: "none", 2: "mild", 3: "bad"}}
    pyreadstat.write_sav(codes, path := tmp_path / "t.sav", variable_value_labels=labels)
    assert read_tables(path, DataSettings(ranges=["pain=1..3"]))[0].column("pain") == [1, 2, 3]
