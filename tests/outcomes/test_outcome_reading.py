"""A table's number, count or survival times, and its own split."""

from pathlib import Path

import numpy as np
import pytest
from outcome_fixtures import COLUMNS, KEYS, cohort, study
from runs import settings_of
from site_fixtures import approved, prepared

from flclassificationdata.errors import InputError, NumberLabelError
from flclassificationdata.own import outline
from flclassificationdata.own.mends import UNMENDED
from flclassificationdata.prepared.fit import fit_of
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.rows import pool
from flclassificationdata.settings import DataSettings

FRAME = cohort(120)


def read(folder, outcome, frame=FRAME, **keys):
    settings = DataSettings(**study(folder, outcome, frame, **keys)["data"])
    return prepare(settings, 0, sequences=False)


def outcomes(data):
    return data._rows.y


def with_cells(column, *cells):
    frame = FRAME.astype({column: object})
    frame.loc[: len(cells) - 1, column] = cells
    return frame


def test_a_number_keeps_its_digits_in_any_notation(tmp_path):
    frame = FRAME.assign(pressure=FRAME.pressure + 123_456_789)
    keys = study(tmp_path, "number", frame)["data"]
    frame[[*COLUMNS, "site", "pressure"]].to_csv(keys["path"], sep=";", decimal=",", index=False)
    data = prepare(DataSettings(**keys), 0, sequences=False)
    np.testing.assert_allclose(outcomes(data), frame.pressure, rtol=1e-15)
    assert (data.schema.outcome, data.schema.classes) == ("number", ())


def test_rows_without_a_number_are_counted_out(tmp_path):
    data = read(tmp_path, "number", with_cells("pressure", "", "NA", -99, -99, "?"))
    assert data.dropped == {"no label": 5}
    np.testing.assert_array_equal(outcomes(data), FRAME.pressure[5:])


def test_a_range_of_the_label_is_public_and_no_feature(tmp_path):
    data = read(tmp_path, "number", ranges=["Pressure=50..250", "age=18..100"])
    assert data.schema.outcome_range == (50, 250)
    assert "pressure" not in data.schema.columns


@pytest.mark.parametrize(
    ("outcome", "column", "cell", "message"),
    [
        ("count", "falls", 1.5, r"row 2.*'falls' holds 1.5, where it needs a count"),
        ("count", "falls", -2, r"row 2.*'falls' holds -2, where it needs a count"),
        ("survival", "days", -3, r"row 2.*'days' holds -3, where it needs a follow-up time"),
        ("number", "pressure", "high", r"row 2.*'pressure' holds 'high'"),
    ],
)
def test_a_cell_that_is_no_such_outcome_is_refused(tmp_path, outcome, column, cell, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, outcome, with_cells(column, cell))


@pytest.mark.parametrize("words", [(0, 1), ("No", "Yes"), (False, True), ("Alive", "Dead")])
def test_the_event_is_the_usual_word_even_where_it_is_the_commoner(tmp_path, words):
    data = read(tmp_path, "survival", FRAME.assign(died=np.array(words)[FRAME.died]))
    assert FRAME.died.mean() > 0.5
    np.testing.assert_array_equal(outcomes(data), FRAME[["days", "died"]])
    assert data.schema.columns == tuple(COLUMNS)


@pytest.mark.parametrize(
    ("name", "cells", "event"), [("status", FRAME.died + 1, "2"), ("censored", 1 - FRAME.died, "0")]
)
def test_other_marks_of_the_event_must_be_named(tmp_path, name, cells, event):
    frame = FRAME.drop(columns="died").assign(**{name: cells})
    with pytest.raises(InputError, match=r"marks the event\? Name it in data.positive"):
        read(tmp_path, "survival", frame, label=name)
    data = read(tmp_path, "survival", frame, label=name, positive=event)
    np.testing.assert_array_equal(outcomes(data)[:, 1], FRAME.died)


@pytest.mark.parametrize(
    ("outcome", "copy"), [("number", np.log(FRAME.pressure)), ("survival", FRAME.days / 30.4)]
)
def test_a_copy_of_the_outcome_stops_the_study(tmp_path, outcome, copy):
    with pytest.raises(InputError, match=r'data.exclude = \["other"\]'):
        read(tmp_path, outcome, FRAME.assign(other=copy))


def test_a_study_of_classes_is_told_the_keys_for_its_outcome(tmp_path):
    def as_classes(outcome):
        keys = study(tmp_path, outcome, FRAME)["data"]
        return DataSettings(**keys | {"outcome": None, "duration": None})

    number, event = as_classes("number"), as_classes("survival")
    with pytest.raises(InputError, match=r'set data.outcome = "number"'):
        prepare(number, 0, sequences=False)
    with pytest.raises(InputError, match=r'data.outcome = "survival"\s+data.duration = "days"'):
        prepare(event, 0, sequences=False)
    with pytest.raises(NumberLabelError):
        outline(Path(number.path), number)


FOLDED = FRAME.assign(fold=np.where(np.arange(len(FRAME)) % 4, "Train", "Test"))


def held_out(data):
    return sorted(np.concatenate(list(data._split.test.values())))


@pytest.mark.parametrize("keys", [{}, {"outcome": None, "duration": None, "exclude": ["days"]}])
def test_a_column_of_train_and_test_is_the_split(tmp_path, keys):
    own = study(tmp_path, "survival", FOLDED)["data"] | keys
    data = prepare(DataSettings(**own), 0, sequences=False)
    assert held_out(data) == list(range(0, len(FRAME), 4))
    assert data.schema.columns == tuple(COLUMNS)
    assert any("'fold' is the table's own split" in note for note in data.notes)


@pytest.mark.parametrize("keys", [{"test_fraction": 0.5}, {"folds": 2}, {"exclude": ["fold"]}])
def test_a_study_can_draw_its_own_split_instead(tmp_path, keys):
    data = read(tmp_path, "number", FOLDED, **keys)
    assert held_out(data) != list(range(0, len(FRAME), 4))
    assert data.schema.columns == tuple(COLUMNS)
    assert len(held_out(data)) == pytest.approx(24 if "exclude" in keys else 60, abs=12)


def test_a_stray_cell_does_not_turn_the_split_into_a_feature(tmp_path):
    frame = FOLDED.copy()
    frame.loc[0, "fold"] = "tset"
    with pytest.raises(InputError, match=r"row 2: the column 'fold' .* holds 'tset'"):
        read(tmp_path, "number", frame)


def test_persons_on_both_sides_of_the_tables_split_are_warned_of(tmp_path):
    frame = FOLDED.assign(patient=np.arange(len(FRAME)) // 2, site="north")
    (warning,) = read(tmp_path, "number", frame, person="patient", as_is=["patient"]).warnings
    assert "has 30 persons on both sides" in warning


def at_a_site(folder, outcome, frame):
    path = Path(study(folder, outcome, frame)["data"]["path"])
    return DataSettings(remote="table", sites=["a"], columns=COLUMNS, **KEYS[outcome]), path


@pytest.mark.parametrize("outcome", KEYS)
def test_a_real_site_holds_out_the_rows_that_an_experiment_does(tmp_path, outcome):
    settings, path = at_a_site(tmp_path, outcome, FRAME.assign(site="a"))
    real = prepared(settings, path, approved(settings, path))
    simulated = read(tmp_path, outcome, FRAME.assign(site="a"), holdout="hashed")
    np.testing.assert_array_equal(real.test("a").y, simulated.test("a").y)
    assert len(pool([real.train("a"), real.test("a")])) == len(FRAME)


@pytest.mark.parametrize(
    ("outcome", "column", "cell", "message"),
    [
        ("count", "falls", 1.5, "'falls' needs a count"),
        ("survival", "days", -3, "'days' needs a follow-up time"),
        ("survival", "died", "moved", "'died' has labels outside"),
        ("number", "pressure", "high", "'pressure' has 1 cell that cannot be read"),
    ],
)
def test_a_real_site_names_such_a_cell_as_a_misfit(tmp_path, outcome, column, cell, message):
    settings, path = at_a_site(tmp_path, outcome, with_cells(column, cell))
    (misfit,) = fit_of(settings, "a", path, UNMENDED).misfits
    assert message in misfit


@pytest.mark.parametrize(
    ("outcome", "keys", "message"),
    [
        ("number", {"model.name": "forest"}, 'cannot predict it .forest.*model.name = "linear"'),
        ("survival", {"model.name": "boosting"}, "cannot predict it"),
        ("survival", {"privacy.epsilon": 1.0}, "risk sets"),
        ("survival", {"strategy": "fedavg"}, "Remove strategy"),
        ("survival", {"data.duration": None}, "needs data.duration"),
        ("count", {"privacy.epsilon": 1.0}, r'data.ranges = \["falls=LOW..HIGH"\]'),
        ("count", {"data.ranges": ["falls=-1..9"]}, "starts at 0"),
        ("count", {"data.positive": "1"}, "has no classes"),
        ("count", {"metric": "auc"}, "has rmse, mae and r2"),
        ("count", {"audit": True}, "made for classes"),
        ("count", {"data.partition": "dirichlet"}, "skews classes"),
    ],
)
def test_what_does_not_go_with_an_outcome_is_refused(tmp_path, outcome, keys, message):
    with pytest.raises(InputError, match=message):
        settings_of(study(tmp_path, outcome, FRAME), **keys)
