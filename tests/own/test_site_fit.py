import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from runs import run, settings_of
from site_fixtures import approved, as_advised, placed, prepared, study
from sklearn import datasets

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import remote_columns
from flclassificationdata.features.trained import Trained
from flclassificationdata.own.mends import Mend, Reading
from flclassificationdata.prepared.fit import fit_of
from flclassificationdata.prepared.remote import describe, held_out_as
from flclassificationdata.prepared.vertical import read_new_rows, read_party
from flclassificationdata.readers.tables import read_table
from flsuite.cli.parser import main
from flsuite.store import saved_model
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.npz import read_archive

STUDY = study(
    columns=["age", "ef", "kg", "smoker"],
    categories=["smoker=yes", "smoker=no"],
    ranges=["age=18..100", "ef=10..80"],
    missing=["age=60"],
)
PLAIN = [["age", "ef", "kg", "smoker", "label"]] + [
    [
        20 + n % 39,
        15 + n,
        "" if n % 9 == 0 else 60.5 + n,
        "no" if n % 3 else "yes",
        "no" if n % 2 else "yes",
    ]
    for n in range(60)
]


def local(rows):
    """The same rows, as a site with its own names, units and codes writes them."""
    return [["age", "EF", "kg (body)", "smoker", "label"]] + [
        [age * 12, f"{ef}%", kg or -99, smoker[0].upper(), int(label == "yes")]
        for age, ef, kg, smoker, label in rows[1:]
    ]


MENDS = Reading(
    columns={
        "age": Mend(times=1 / 12),
        "ef": Mend(times=100),
        "kg": Mend(name="kg (body)", recode={"-99": ""}),
        "smoker": Mend(recode={"y": "yes", "N": "no"}),
        "label": Mend(recode={"1.0": "yes", "0": "no"}),
    }
)


def misfits(path, settings=STUDY, reading=None):
    return fit_of(settings, "a", path, reading or Reading()).misfits


@pytest.mark.slow
def test_every_misfit_is_listed_at_once_and_its_lines_mend_it(write):
    path, plain = write("local.csv", local(PLAIN)), write("plain.csv", PLAIN)
    settings = STUDY.model_copy(update={"ranges": ["age=18..60", "ef=10..80"], "missing": None})
    found = misfits(path, settings)
    assert len(found) == 5
    reading = as_advised(found)
    assert placed(settings, path, reading) == placed(settings, plain, Reading())
    mended, same = prepared(settings, path, reading), prepared(settings, plain)
    assert mended.rows_digest == same.rows_digest
    assert mended.digest != prepared(settings, path, MENDS).digest


def test_codes_for_gaps_are_matched_before_units_are_converted(write):
    rows = [PLAIN[0], [60, 50, 70, "no", "no"], [720, 50, 70, "no", "no"]]
    data = prepared(STUDY, write("a.csv", rows), Reading(columns={"age": Mend(times=1 / 12)}))
    assert data.every_row()[:, :2].tolist() == [[59, 1], [60, 0]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "cell", "told"),
    [
        ("kg", "<5", '"<5" = "5"'),
        ("kg", 'ta"ll\\', '"ta\\"ll\\\\" = "NUMBER"'),
        ("kg", "1e39", "finite number"),
        ("kg", "5%", "another sign of a unit"),
        ("kg", "1,234", "decimal = "),
        ("kg", "9999", '"9999" = ""'),
        ("age", "101", "outside the study's range of 18 to 100"),
        ("smoker", "NA", '"NA" = ""'),
        ("smoker", "pipe", '"pipe" = "ONE OF yes, no"'),
    ],
)
def test_a_cell_that_does_not_fit_is_named(write, column, cell, told):
    reading, rows = approved(STUDY, write("a.csv", PLAIN)), list(map(list, PLAIN))
    rows[7][rows[0].index(column)] = cell
    (misfit,) = misfits(write("a.csv", rows), reading=reading)
    assert told in misfit
    assert "first on line 8" in misfit
    assert list(as_advised([misfit]).columns) == [column]


def test_rows_that_are_left_out_are_counted_and_bad_dates_are_not_left_out(write):
    settings = study(columns=["kg"], time="day", since="2024")
    rows = [
        ["kg", "day", "label"],
        [1, "2023-01-01", "odd"],
        [2, 20240301, ""],
        [3, "2.1.2024", "no"],
    ]
    assert fit_of(settings, "a", write("a.csv", rows), Reading()).notes == [
        "Left out: 1 (outside data.since and data.before).",
        "Left out: 1 (no label).",
    ]
    assert (
        '"31/01/2024" = "2024-01-31"'
        in misfits(write("a.csv", [*rows, [4, "31/01/2024", "no"]]), settings)[0]
    )


@pytest.mark.parametrize(
    "content", [b"", b"kg,label\n", b"kg,label\n1,\n", b"\0\1\2" * 99, b"PK\3\4", None]
)
def test_a_file_with_no_rows_is_a_misfit(tmp_path, write, content):
    path = tmp_path / "a.csv" if content is None else write("a.csv", content)
    assert misfits(path, study(columns=["kg"]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_sound_tables_fit_and_are_read_as_pandas_has_them(tmp_path, name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).data
    frame.assign(label="no").to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    x = prepared(study(columns=list(frame)), tmp_path / "a.csv").every_row()
    assert np.array_equal(x[:, ::2], frame.to_numpy(np.float32))


def test_more_rows_fit_and_another_format_does_not(tmp_path):
    path, settings = tmp_path / "a.csv", study(columns=["kg"])
    text = "Größe und Gewicht\nkg;label;Straße\n" + "70,5;no;Mühlenstraße\n" * 9
    path.write_text(text, "cp1252")
    reading = approved(settings, path)
    assert reading.described() == "Windows-1252 text, cells divided by semicolons, decimal commas"
    assert "70" not in reading.model_dump_json()
    assert "hlen" not in reading.model_dump_json()
    path.write_text(text + "8,672;yes;\n" * 300, "cp1252")
    assert approved(settings, path, reading) == reading
    for other in (text.replace(";", "\t"), text.replace(",", "."), text.partition("\n")[2]):
        path.write_text(other, "cp1252")
        assert misfits(path, settings, reading)
        approved(settings, path)
    path.write_text(text, "utf-8")
    assert "it is UTF-8 text" in misfits(path, settings, reading)[0]


def test_a_further_file_in_the_folder_is_read_like_the_last(write):
    folder = write("site/1.csv", PLAIN).parent
    reading = approved(STUDY, folder)
    write("site/2.csv", PLAIN[:5])
    assert placed(STUDY, folder, reading).total() == 64
    write("site/2.csv", [*PLAIN[:5], [1, 50, 70, "no", "no"]])
    assert "first on line 6 of 2.csv" in misfits(folder, reading=reading)[0]


@pytest.mark.slow
def test_one_code_without_a_label_does_not_turn_the_labels_of_spss_into_codes(tmp_path):
    def save(codes):
        frame, names = pd.DataFrame({"kg": codes, "label": codes}), {"label": {1: "no", 2: "yes"}}
        pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=names)
        return tmp_path / "a.sav"

    reading = approved(settings := study(columns=["kg"]), save([1.0, 2.0]))
    assert "1 row in all: '3'" in misfits(save([1.0, 2.0, 3.0]), settings, reading)[0]


def test_folders_of_mail_are_recoded(tmp_path, write, mails):
    write("m/ham", mails("ham")), write("m/Junk", mails("spam")), write("m/news", mails("news"))
    settings = study(remote="mail", label=None, classes=["ham", "spam"], buckets=64)
    recode = as_advised(misfits(tmp_path / "m", settings)).columns["label"].recode
    assert recode == {"Junk": "spam", "news": "ONE OF ham, spam"}
    reading = Reading(columns={"label": Mend(recode=recode | {"news": ""})})
    data = prepared(settings, tmp_path / "m", approved(settings, tmp_path / "m", reading))
    assert (data.dropped, len(data.train("a")) + len(data.test("a"))) == ({"no label": 10}, 20)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"as_is": True}, "Did you mean 'as-is'"),
        ({"times": "12"}, "`times` needs a finite number"),
        ({"times": 0}, "other than 0"),
        ({"plus": float("nan")}, "`plus` needs"),
        ({"recode": {"Y": "yes", "y ": "no"}}, "twice"),
        ({"recode": {"Y": True}}, "`recode` needs"),
        (3, "are a table"),
    ],
)
def test_a_mend_is_checked(table, message):
    with pytest.raises(InputError, match=message):
        Mend.of(table)


@pytest.mark.slow
def test_mends_import_no_large_library():
    script = "import sys, flclassificationdata.own.mends; assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_held_out_rows_in_another_models_encoding(write):
    path = write("a.csv", PLAIN)
    old = study(columns=["smoker", "kg"], categories=["smoker=no", "smoker=pipe"], fill=["kg=7"])
    encoder, own = remote_columns(old), prepared(STUDY, path).test("a")
    rows = held_out_as(encoder, STUDY, 0, "a", path, Reading())
    assert np.array_equal(rows.x, encoder.encode(read_table(path))[own.x[:, 2].astype(int) - 15])
    assert np.array_equal(rows.y, own.y)
    with pytest.raises(InputError, match="reads the column 'bmi'"):
        held_out_as(remote_columns(study(columns=["bmi"])), STUDY, 0, "a", path, Reading())


@pytest.mark.parametrize("as_table", [False, True])
def test_held_out_mail_in_another_models_features(tmp_path, write, mails, as_table):
    texts = {
        label: [m + b"?" for m in mails(kind, 20)]
        for label, kind in [("no", "ham"), ("yes", "spam")]
    }
    rows = [[label, text.decode()] for label in texts for text in texts[label]]
    write("m/no", texts["no"]), write("m/yes", texts["yes"])
    path = write("a.csv", [["label", "body"], *rows]) if as_table else tmp_path / "m"
    new, old = (
        study(remote="mail", label=None, features=kind, buckets=99) for kind in ("hashed", "tfidf")
    )
    held = held_out_as(
        describe(old, sequences=False).encoder, new, 0, "a", path, approved(new, path)
    )
    assert np.array_equal(held.x.toarray(), prepared(old, path).test("a").x.toarray())


def test_a_party_is_checked_and_mended(write):
    settings = STUDY.model_copy(
        update={
            "id": "id",
            "sites": ["a", "b"],
            "columns": None,
            "categories": None,
            "ranges": None,
        }
    )
    plain, own = (
        [[n or name, *row] for n, row in enumerate(rows)]
        for name, rows in [("id", PLAIN), ("nr", local(PLAIN))]
    )
    plain[5][1], own[5][1] = 60.0000001, 720  # 60 years, and no code for a gap
    path, reading = write("own.csv", own), Reading(columns=MENDS.columns | {"id": Mend(name="nr")})
    named = Reading(columns={"id": Mend(name="nr")})
    assert set(as_advised(misfits(path, settings, named)).columns) == {"label", "age"}
    mended = read_party(settings, 0, path, reading=approved(settings, path, reading))
    same = read_party(settings, 0, write("plain.csv", plain))
    assert (mended.ids, mended.columns) == (same.ids, same.columns)
    assert np.array_equal(mended.labels, same.labels)
    assert np.array_equal(mended.x, same.x, equal_nan=True)
    new = read_new_rows(path, "id", Trained(mended.columns), reading=reading)
    assert np.array_equal(new.x, same.x, equal_nan=True)
    assert "there once" in misfits(write("own.csv", [*own, own[1]]), settings, reading)[0]


def test_a_sites_copy_of_a_model_reads_the_sites_own_files(tmp_path, write, capsys):
    def predicted(reading, rows):
        saved_model.save(model, settings, data, parameters, None, reading=reading)
        status = main(["predict", str(model), str(write("new.csv", [row[:4] for row in rows]))])
        out, err = capsys.readouterr()
        return status, list(csv.reader(io.StringIO(out))), err

    keys = STUDY.model_dump(exclude_defaults=True, exclude={"remote", "sites"})
    trial = {"data": keys | {"path": str(write("b.csv", PLAIN))}, "model.name": "naive-bayes"}
    settings, parameters = settings_of(trial), saved_model.load(run(tmp_path, trial)[1]).parameters
    model, data = tmp_path / "model.npz", describe(STUDY, sequences=False)
    status, expected, _ = predicted(None, PLAIN)
    assert (status, len({row[-1] for row in expected}) > 9) == (0, True)
    assert read_archive(model, 1)[0]["format"] == 1
    status, rows, notes = predicted(
        approved(STUDY, write("a.csv", local(PLAIN)), MENDS), local(PLAIN)
    )
    assert (status, rows, notes.count("as its site writes them")) == (0, expected, 1)
    assert ModelFile.read(model).reading == MENDS
    with pytest.raises(InputError, match="upgrade flsuite"):
        read_archive(model, 1)
    assert "no column 'kg (body)'" in predicted(MENDS, PLAIN)[2]
