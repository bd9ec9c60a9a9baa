"""What the checks find at a real site is acted on and pinned, or is a misfit."""

import numpy as np
import pandas as pd
import pytest
from site_fixtures import approved, as_advised, placed, prepared, study

from flclassificationdata.own.mends import UNMENDED, Mend, Reading
from flclassificationdata.prepared.fit import fit_of
from flclassificationdata.prepared.remote import prepare_site

STUDY = study(columns=["kg", "cm"])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    numbers = {"kg": rng.normal(75, 9, 300).round(1), "cm": rng.normal(170, 9, 300).round(1)}
    return pd.DataFrame(numbers | {"label": rng.choice(["no", "yes"], 300)})


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(path := tmp_path / "a.csv", index=False)
        return path

    return save


def changed(table, column, cell, rows=30):
    return table.assign(**{column: table[column].astype(object).mask(table.index < rows, cell)})


def misfits(settings, path, reading=UNMENDED):
    return fit_of(settings, "a", path, reading).misfits


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "cell", "meant"),
    [("kg", -99, None), ("kg", "999.0", None), ("kg", "<50", 50), ("label", -99, None)],
)
def test_a_clear_cell_is_read_as_meant_but_not_under_an_earlier_approval(
    table, saved, column, cell, meant
):
    earlier = approved(STUDY, saved(table))
    clean = placed(STUDY, saved(changed(table, column, meant)), UNMENDED)
    path = saved(changed(table, column, cell))
    assert misfits(STUDY, path, earlier)
    assert "(30) as" in " ".join(fit_of(STUDY, "a", path, UNMENDED).notes)
    assert placed(STUDY, path, pinned := approved(STUDY, path)) == clean
    assert list(pinned.as_mends().columns) == [column]


def test_a_pinned_code_is_a_gap_whatever_the_other_rows_are(table, saved):
    pinned = approved(STUDY, saved(changed(table, "kg", -99)))
    table["kg"] -= 170
    x = prepared(STUDY, saved(changed(table, "kg", -99, 1)), pinned).every_row()
    assert x[0, 1] == 1


def test_as_is_keeps_a_number_that_looks_like_a_code(table, saved):
    path, mended = saved(changed(table, "kg", -99)), Reading(columns={"kg": Mend(as_is=True)})
    for settings, reading in [(STUDY, mended), (study(columns=["kg"], as_is=["kg"]), UNMENDED)]:
        assert prepared(settings, path, approved(settings, path, reading)).every_row()[0, 0] == -99


def test_a_stray_mark_is_forgiven(table, saved):
    clean = placed(STUDY, saved(changed(table, "label", "yes")), UNMENDED)
    path = saved(changed(table, "label", "yes."))
    assert placed(STUDY, path, approved(STUDY, path)) == clean
    assert "'yes.' without the stray mark" in " ".join(fit_of(STUDY, "a", path, UNMENDED).notes)


@pytest.mark.parametrize("name", ["patient_id", "akte"])
def test_visits_stay_together_and_reach_the_trees(table, saved, name):
    visits = table.assign(cm=table.index // 5 + 140, **{name: table.index // 5 + 70001})
    earlier = approved(STUDY, saved(visits.assign(**{name: table.index + 70001})))
    assert "not so when the study was approved" in misfits(STUDY, saved(visits), earlier)[0]
    data = prepared(STUDY, saved(visits), approved(STUDY, saved(visits)))
    train, test = data.train("a"), data.test("a")
    assert len(test)
    assert set(train.x[:, 2]).isdisjoint(test.x[:, 2])
    assert len(set(train.persons)) == len(set(train.x[:, 2]))
    as_is = Reading(columns={name: Mend(as_is=True)})
    assert approved(STUDY, saved(visits), as_is).form.person is None


def test_copies_stay_together_and_make_another_run(table, saved):
    earlier, alone = approved(STUDY, saved(table)), prepared(STUDY, saved(table))
    path = saved(pd.concat([table, table]))
    assert misfits(STUDY, path, earlier)
    data = prepared(STUDY, path, pinned := approved(STUDY, path))
    assert set(map(tuple, data.train("a").x)).isdisjoint(map(tuple, data.test("a").x))
    assert prepared(STUDY, saved(table), pinned).rows_digest != alone.rows_digest


@pytest.mark.parametrize(
    ("name", "values", "told"),
    [
        ("followup_years", lambda t: t.kg / 10, "censored"),
        ("treated", lambda t: (t.label == "yes") * 1, "can be read from"),
        ("score", lambda t: (t.kg + 8).mask(t.index < 90, 99).clip(upper=99).round(), "heap"),
        ("patient_id", lambda t: t.index // 5, "data.person"),
    ],
)
def test_two_readings_are_a_misfit_that_its_lines_or_the_study_settle(
    table, saved, name, values, told
):
    path, keys = saved(table.assign(**{name: values(table)})), {"columns": ["cm", name]}
    (misfit,) = misfits(study(**keys), path)
    assert told in misfit
    approved(study(**keys), path, as_advised([misfit]))
    approved(study(**keys, as_is=[name]), path)


@pytest.mark.parametrize("private", [False, True])
def test_a_swamping_cell_is_a_gap_where_no_noise_clips_it(table, saved, private):
    path = saved(table.assign(kg=table.kg.mask(table.index == 7, 75000)))
    settings = study(columns=["kg"])
    reading = approved(settings, path)
    data = prepare_site(
        settings, 0, "a", path, None, sequences=False, reading=reading, private=private
    )
    assert data.every_row()[7].tolist() == ([75000, 0] if private else [0, 1])
    assert "would swamp its column: 'kg' holds '75000" in " ".join(data.notes)


def test_months_and_letters_are_misfits_though_no_range_is_declared(table, saved):
    settings = study(columns=["age", "smoker"], categories=["smoker=no", "smoker=yes"])
    plain = table.assign(age=table.kg // 1 - 20, smoker=np.where(table.cm > 170, "yes", "no"))
    clean = prepared(settings, saved(plain)).every_row()
    path = saved(plain.assign(age=plain.age * 12, smoker=plain.smoker.str[0].str.upper()))
    found = misfits(settings, path)
    assert len(found) == 2
    np.testing.assert_allclose(prepared(settings, path, as_advised(found)).every_row(), clean)


def test_percentages_lie_outside_a_range_of_plain_numbers(table, saved):
    settings, shares = study(columns=["ef"], ranges=["ef=10..80"]), (table.kg // 1 - 40).clip(10)
    path = saved(table.assign(ef=[f"{share:.0f}%" for share in shares]))
    (misfit,) = misfits(settings, path)
    x = prepared(settings, path, as_advised([misfit])).every_row()
    np.testing.assert_allclose(x[:, 0], shares, rtol=1e-6)
