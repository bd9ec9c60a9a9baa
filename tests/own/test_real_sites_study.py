import numpy as np
from site_fixtures import as_advised

from flclassificationdata.prepared.remote import prepare_site
from flsuite.data.loading import load_dataset
from flsuite.experiments.starter_study import write_study
from flsuite.experiments.study import read_study


def studies(path, out, **keys):
    """The settings of compare's federated arm, and those for real sites."""
    study = write_study([path], out, {"model.name": "logistic", "seeds": [0]} | keys, None, print)
    here = next(run for run in read_study(study, {}) if run.arm == "federated")
    (real,) = read_study(out / "real-sites.toml", {})
    return here.settings, real.settings


def test_a_real_site_reads_its_table_as_compare_did(tmp_path, write, patients):
    keys = {"data.site": "clinic", "data.missing": ["age=999"], "model.penalty": 0.5}
    here, real = studies(write("all.csv", patients), tmp_path / "out", **keys)
    assert (real.data.sites, real.secagg) == (["north", "south", "west"], "pairwise")
    assert (real.model, real.data.missing, real.data.fill) == (here.model, ["age=999"], None)
    own = write("north.csv", [row for row in patients if row[0] in ("clinic", "north")])
    whole, site = (
        load_dataset(here),
        prepare_site(real.data, 0, "north", own, None, sequences=False),
    )
    assert (site.schema.classes, site.positive) == (whole.schema.classes, whole.positive)
    assert [(c.name, c.categories) for c in site.encoder.columns] == [
        (c.name, c.categories) for c in whole.encoder.columns
    ]
    assert site.test("north").y.tolist() == whole.test("north").y.tolist()


def test_offices_get_a_study_of_mail(tmp_path, write, mails):
    for site in ("north", "south"):
        for label in ("ham", "spam"):
            folder = write(f"mail/{site}/{label}", mails(label, 20, site))
    data = studies(folder.parents[1], tmp_path / "out")[1].data
    assert (data.remote, data.sites, data.classes) == ("mail", ["north", "south"], ["ham", "spam"])


def test_what_compare_found_or_was_told_is_carried_to_real_sites(tmp_path, write, patients):
    rows = [[*patients[0], "patient_id"]]
    for number, (clinic, age, smoker, weight, label) in enumerate(patients[1:]):
        smoker = {"yes": "Y"}.get(smoker, smoker) if clinic == "west" else smoker
        age *= 12 if clinic == "south" else 1
        rows.append([clinic, age, smoker, weight or -99, label, number // 9])
    keys = {"data.site": "clinic", "data.person": "clinic+patient_id"}
    keys["data.convert"] = ["age@south*1/12", "smoker@west:Y=yes"]
    here, real = studies(write("all.csv", rows), tmp_path / "out", **keys)
    assert (real.data.person, real.data.missing) == ("patient_id", ["weight=-99"])
    advice = (tmp_path / "out" / "real-sites.toml").read_text().split("# The site ")[1:]
    assert [own.split()[0] for own in advice] == ["south", "west"]
    for own in advice:
        name, reading = own.split()[0], as_advised([own.replace("# ", "")])
        path = write(f"{name}.csv", [row for row in rows if row[0] in ("clinic", name)])
        site = prepare_site(real.data, 0, name, path, None, sequences=False, reading=reading)
        whole = load_dataset(here)
        ages = [np.r_[d.train(name).x[:, 0], d.test(name).x[:, 0]] for d in (site, whole)]
        np.testing.assert_allclose(*np.sort(ages), rtol=1e-6)


def test_copies_stay_together_at_real_sites(tmp_path, write, patients):
    path = write("all.csv", [*patients, *patients[1:]])
    assert studies(path, tmp_path / "out", **{"data.site": "clinic"})[1].data.split == "grouped"
