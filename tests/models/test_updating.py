"""`start_from`, against training on all rows at once and against scoring by `predict`."""

import lzma
import shutil
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federation import write_mail
from mailbox_fixtures import made_up_text
from record_fixtures import tally_of
from runs import TORCH, assert_same_model, parameters
from sklearn.naive_bayes import GaussianNB

import flsuite
from flclassificationdata.errors import InputError
from flclassificationdata.own.dates import day_of
from flsuite.cli.parser import main
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.experiments.runner import name_runs
from flsuite.experiments.study import expand
from flsuite.outcomes.tally import FINAL_BINS
from flsuite.store import latest, operating_points, saved_model
from flsuite.store.records import RunRecord
from flsuite.store.results import Label, LabelledRun, Results
from flsuite.store.succession import kept_aside
from flsuite.system.files.npz import read_archive, write_archive

pytestmark = pytest.mark.slow

RELEASE = Path(__file__).parents[1] / "promises" / "release-1"
BAYES, LOGISTIC = {"model.name": "naive-bayes"}, {"model.name": "logistic", "rounds": 3}
PRIVATE = {"privacy.epsilon": 2.0, "data.ranges": ["age=0..100", "dose=-5..5"]}


def patients(seed, rows=240, sites="ab"):
    rng = np.random.default_rng(seed)
    age, dose = rng.uniform(20, 90, rows).round(2), rng.normal(size=rows).round(3)
    table = {"age": age, "dose": dose, "ward": rng.choice(["east", "west"], rows)}
    table["label"] = np.where(age + 10 * dose + rng.normal(0, 8, rows) > 60, "ill", "well")
    return pd.DataFrame(table | {"site": rng.choice(list(sites), rows)})


def planned(keys):
    return expand(keys, {}, Path())


@pytest.fixture
def train(tmp_path):
    """On a frame or a path. Gives the record, with the run's folder and settings beside it."""

    def train(data, keys, start=None):
        out = Path(tempfile.mkdtemp(dir=tmp_path))
        if isinstance(data, pd.DataFrame):
            data.to_csv(out / "rows.csv", index=False)
            data, keys = out / "rows.csv", {"data.site": "site"} | keys
        keys = keys | ({"data.path": str(data)} if data else {})
        (run,) = planned(keys | ({"start_from": str(start)} if start else {}))
        execute(run.settings, out, 1)
        (folder,) = (out / "runs").iterdir()
        return RunRecord.load(folder), folder, run.settings

    return train


@pytest.mark.parametrize("masks", [False, "pairwise"])
def test_naive_bayes_month_by_month_is_that_of_all_months_at_once(train, tmp_path, masks):
    model = None
    for month in range(3):
        for number, office in enumerate(["north", "south", "west"][: 2 + (month == 2)]):
            write_mail(tmp_path / str(month) / office, 10 * month + number)
            for label in ("ham", "spam"):
                shutil.copytree(
                    tmp_path / str(month) / office / label,
                    tmp_path / "all" / office / label / str(month),
                )
        record, model, _ = train(tmp_path / str(month), BAYES | {"secagg": masks}, model)
    whole = train(tmp_path / "all", BAYES)[1]
    assert_same_model(model, whole, rtol=1e-3 if masks else 1e-12)
    assert record.lineage.updates == 2


def test_gaussian_naive_bayes_is_that_of_scikit_learn_on_both_sets_of_rows(train):
    _, first, before = train(patients(0), BAYES)
    _, second, after = train(patients(1, sites="abc").iloc[:, ::-1], {}, first)
    parts = [data.train(site) for data in map(load_dataset, (before, after)) for site in data.sites]
    x, y = np.vstack([part.x for part in parts]), np.concatenate([part.y for part in parts])
    oracle, ours = GaussianNB().fit(x.astype(float), y), parameters(second)
    np.testing.assert_allclose(ours["mean"], oracle.theta_, rtol=1e-9)
    np.testing.assert_allclose(ours["variance"], oracle.var_, rtol=1e-9)
    np.testing.assert_allclose(ours["prior"], oracle.class_prior_)


@pytest.mark.parametrize(
    "keys",
    [
        LOGISTIC,
        LOGISTIC | PRIVATE | {"privacy.noise": "shared"},
        {"model.name": "boosting", "model.trees": 4, "model.batch": 2, "model.depth": 2},
        {"model.name": "boosting", "model.trees": 4, "model.batch": 2} | PRIVATE,
        {"model": TORCH, "rounds": 2},
        BAYES | PRIVATE,
    ],
)
def test_an_update_keeps_the_encoding_and_scores_the_old_model(train, keys):
    first = train(patients(0), keys)[1]
    new = patients(1, sites="abc")
    new.loc[:20, "ward"], new.loc[10:30, "age"] = "annex", np.nan
    record, second, settings = train(new, keys | {"disjoint": True}, first)

    module = next(first.glob("code/*.py"), None)
    old, updated = (saved_model.load(folder, module) for folder in (first, second))
    assert updated.encoder == old.encoder
    for name, array in old.parameters.items():
        if name in ("centre", "scale", "edges", "low", "high", "column", "value"):
            np.testing.assert_array_equal(updated.parameters[name][: len(array)], array)
    assert any(not np.array_equal(updated.parameters[k], v) for k, v in old.parameters.items())
    lost = any("'ward' has 21 cells" in note for note in record.data.notes)
    assert lost != ("ward = (other)" in record.data.columns)

    held = load_dataset(settings).test("c")
    named = old.classifier.predict(old.parameters, held.x).argmax(axis=1)
    last = record.rounds[-1]
    assert last.sites["c"].start.accuracy == pytest.approx(np.mean(named == held.y))
    assert last.start.rows == last.scores.rows


def test_gradient_steps_begin_at_the_saved_weights(train):
    first = train(patients(0), LOGISTIC)[1]
    second = train(patients(1), {"rounds": 1, "model.learning_rate": 1e-9}, first)[1]
    assert_same_model(first, second, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "data"),
    [("logistic-on-table", "patients.csv"), ("logistic-on-mail", "mail"), ("lstm-on-mail", "mail")],
)
def test_a_model_of_the_first_release_goes_on(train, tmp_path, name, data):
    (file,) = (RELEASE / "models" / name).glob("model.npz*")
    content = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
    (start := tmp_path / "model.npz").write_bytes(content)
    keys = {"rounds": 1, "model.learning_rate": 1e-9}
    assert_same_model(train(RELEASE / "data" / data, keys, start)[1], start, atol=1e-5)


@pytest.mark.parametrize(("kind", "data"), [("table", "patients.csv"), ("mail", "mail")])
def test_a_naive_bayes_that_saved_no_counts_cannot_go_on(tmp_path, kind, data):
    start = RELEASE / "models" / f"naive-bayes-on-{kind}"
    with pytest.raises(InputError, match=r"no counts to add to.*flsuite 0\.1\. Train it afresh"):
        flsuite.run({"start_from": start, "data.path": RELEASE / "data" / data}, tmp_path)


PERSONS = {"data.person": "patient"}


@pytest.mark.parametrize(
    ("before", "after", "epsilon"),
    [
        (PRIVATE, {}, 2.5),
        (PRIVATE, {"disjoint": True}, 2.0),
        (PRIVATE | PERSONS, PERSONS | {"disjoint": True}, 2.5),
        (PRIVATE, PERSONS, None),
        ({}, {}, None),
        ({}, {"disjoint": True}, 0.5),
    ],
)
def test_epsilon_covers_the_runs_before(train, tmp_path, before, after, epsilon):
    def rows(seed, keys):
        table = patients(seed).assign(patient=lambda t: t.site + (t.index // 2).astype(str))
        return table if "data.person" in keys else table.drop(columns="patient")

    columns = {"data.columns": ["age", "dose"]}
    first = train(rows(0, before), LOGISTIC | columns | before)[1]
    alone = shutil.copy(first / "model.npz", tmp_path)  # the file itself tells
    record = train(rows(1, after), LOGISTIC | after | {"privacy.epsilon": 0.5}, alone)[0]
    assert (record.privacy.epsilon, record.privacy.epsilon_run) == (epsilon, 0.5)
    assert record.privacy.delta == {None: None, 2.5: 2e-5}.get(epsilon, 1e-5)
    assert any("earlier runs" in what for what in record.privacy.excludes) == (epsilon == 0.5)
    assert all(own.digest is None for own in record.lineage.sources[:1]) == bool(before)


def test_the_noise_of_private_counts_adds_up(train):
    keys = PRIVATE | {"data.categories": ["ward=east", "ward=west"]}  # so both have all the budget
    first = train(patients(0), BAYES | keys)[1]
    second = train(patients(1), keys | {"disjoint": True}, first)[1]
    one, two = (saved_model.ModelFile.read(f).arrays["carried/noise/sums"] for f in (first, second))
    assert two == pytest.approx(2**0.5 * one)


@pytest.mark.parametrize(
    ("before", "new", "after", "message"),
    [
        (BAYES, patients(0), {}, "would count them twice"),
        (LOGISTIC, patients(0), {"disjoint": True}, "was trained on these very rows"),
        (BAYES, patients(1), LOGISTIC, "a model of 'naive-bayes', not of 'logistic'"),
        (BAYES, patients(1), {"privacy.epsilon": 1.0}, "both be private, or neither"),
        (BAYES, patients(1), {"strategy": "fedbayes-average"}, "keeps no counts"),
        (BAYES, patients(1).drop(columns="dose"), {}, "no column 'dose'"),
        (BAYES, patients(1).replace("ill", "dead"), {}, "'dead', which is not among"),
        (BAYES, patients(1), {"data.classes": ["well", "ill"]}, "in that order"),
        (BAYES, patients(1), {"data.fill": ["age=3"]}, "keeps its encoding of 'age'"),
        ({"model.name": "forest", "model.trees": 2}, patients(1), {}, "trees keep no counts"),
        (LOGISTIC, patients(1), {"strategy": "newton"}, "one set of rows"),
    ],
)
def test_what_has_no_meaning_is_refused(train, before, new, after, message):
    first = train(patients(0), before)[1]
    with pytest.raises(InputError, match=message):
        train(new, after, first)


def test_runs_follow_the_content_of_the_starting_model_and_not_its_place(train, tmp_path):
    first, other = (train(patients(seed), BAYES)[1] / "model.npz" for seed in (0, 1))
    patients(2).to_csv(tmp_path / "new.csv", index=False)

    def names(start):
        return name_runs(
            planned({"data.path": str(tmp_path / "new.csv"), "start_from": str(start)})
        )

    copy = shutil.copy(first, tmp_path)
    assert names(copy) == names(first)
    shutil.copy(other, copy)
    assert names(copy) != names(first)


def test_the_user_sees_both_models_side_by_side(train, tmp_path, capsys):
    first = train(patients(0, rows=40), LOGISTIC)[1]
    patients(1).to_csv(tmp_path / "new.csv", index=False)
    study = f'start_from = "{first.relative_to(tmp_path).as_posix()}"\nrounds = 3\n'
    (tmp_path / "update.toml").write_text(study + 'data = {path = "new.csv", site = "site"}')
    assert main(["run", str(tmp_path / "update.toml"), "--out", str(tmp_path / "out")]) == 0
    said = " ".join(capsys.readouterr().out.split())
    (row,) = flsuite.run(tmp_path / "update.toml", tmp_path / "out")
    both = f"has an AUC of {row['auc_start']:.3f}, and the updated one {row['auc']:.3f}"
    assert both in said
    assert both in (tmp_path / "out" / "report.html").read_text()


def dated(rows=300):
    return patients(0, rows).assign(seen=[f"{n % 28 + 1}.{n % 3 + 1}.2024" for n in range(rows)])


def test_periods_of_one_file_add_up_to_the_whole_and_share_an_epsilon(train):
    keys, model, private = BAYES | {"data.time": "seen"}, None, None
    for month in (1, 2, 3):
        period = keys | {"data.since": date(2024, month, 1), "data.before": f"2024-{month + 1:02}"}
        model = train(dated(), period, model)[1]
        record, private, _ = train(dated(), period | PRIVATE, private)
    assert_same_model(model, train(dated(), keys)[1], rtol=1e-9)
    assert (record.privacy.epsilon, record.lineage.doubt) == (2.0, None)
    with pytest.raises(InputError, match="count them twice"):
        train(dated(), keys | {"data.since": "2024-03-02"}, model)


def test_a_split_by_time_holds_out_the_later_rows(train):
    rows = dated()
    rows.loc[rows.seen.str.endswith(".3.2024") & (rows.index > 250), "site"] = "late"
    rows.loc[0, "seen"] = ""
    record, _, settings = train(rows, BAYES | {"data.time": "seen", "data.test_since": "2024-03"})
    data, later = load_dataset(settings), rows.seen.str.endswith(".3.2024")
    held = np.concatenate([data.test(site).x[:, 0] for site in data.sites])
    np.testing.assert_allclose(np.sort(held), np.sort(rows.age[later]), rtol=1e-6)
    assert (record.totals.rows_train, record.data.dropped) == (199, {"no date": 1})
    assert data.trainers == ["a", "b"]


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        *((cell, date(2024, 3, 4)) for cell in ("2024-03-04", "2024/3/4 10:00", "4. 3. 2024")),
        *((cell, date(2024, 3, 4)) for cell in (20240304, "2024-03-04T23:59:00-08:00")),
        ("Mon, 4 Mar 2024 23:59:00 -0800", date(2024, 3, 4)),
        ("2024-03", date(2024, 3, 1)),
        *((cell, None) for cell in ("03/04/2024", "2024-02-30", "", None, "soon", 45355)),
    ],
)
def test_a_date_is_read_as_written_or_not_at_all(cell, day):
    assert day_of(cell) == (day.toordinal() if day else 0)


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (dated().replace("2.2.2024", "2/2/2024"), {}, "the month may be first"),
        (dated(), {"data.since": "2025"}, "run from 2024-01-01 to 2024-03-28"),
        (dated(), {"data.test_since": "2025"}, "no row is from that day on"),
        (dated(), {"data.since": "2024-03", "data.before": "2024-02"}, "must be earlier"),
        (dated(), {"data.since": "March"}, "write a day as"),
        (dated(), {"final_fit": True} | PRIVATE, "final_fit cannot go with privacy"),
    ],
)
def test_dates_that_do_not_fit_are_refused(train, rows, keys, message):
    with pytest.raises(InputError, match=message):
        train(rows, BAYES | {"data.time": "seen"} | keys)


def test_mail_is_dated_by_its_header(train, tmp_path):
    write_mail(tmp_path / "mail", 0, count=90)
    for mail in (tmp_path / "mail").rglob("*.eml"):
        month = "Jan" if int(mail.stem) < 50 else "Feb"
        mail.write_text(f"Date: 5 {month} 2024 10:00:00 +0000\n{mail.read_text()}")
    keys = BAYES | {"data.time": "Date", "data.test_since": "2024-02", "data.clients": 2}
    totals = train(tmp_path / "mail", keys)[0].totals
    assert (totals.rows_train, totals.rows_test) == (50, 40)


def test_the_latest_model_of_an_arm_is_its_final_fit_on_all_rows(tmp_path):
    (rows := patients(0)[["age", "dose", "label", "site"]]).to_csv(tmp_path / "t.csv", index=False)
    study = BAYES | {"data.path": str(tmp_path / "t.csv"), "data.site": "site", "final_fit": True}
    (scored,) = flsuite.run(study | {"name": "wards/all"}, tmp_path / "out")
    assert scored["rows_train"] + scored["rows_test"] == len(rows)
    oracle = GaussianNB().fit(rows[["age", "dose"]], rows.label)
    latest = parameters(tmp_path / "out" / "latest" / "wards-all")
    np.testing.assert_allclose(latest["mean"], oracle.theta_, rtol=1e-5)


BOOSTING = {"model.name": "boosting", "model.trees": 8, "model.batch": 4, "model.depth": 2}


def margins(folder, x):
    model = saved_model.load(folder)
    return np.diff(model.classifier.predict(model.parameters, x)).ravel()


@pytest.mark.parametrize("keys", [LOGISTIC, BOOSTING | {"model.validation": 0}])
def test_an_update_moves_the_model_by_its_share_of_the_rows(train, tmp_path, keys):
    before, first, _ = train(patients(0, 1200), keys)
    misleading = patients(1, 60).replace({"ill": "well", "well": "ill"})
    record, second, settings = train(misleading, keys, first)
    old, new = before.totals.rows_train, record.totals.rows_train
    assert (record.lineage.rows, record.lineage.share) == (old + new, new / (old + new))

    header, arrays = read_archive(first / "model.npz", saved_model.FORMAT)
    header["lineage"]["rows"] = new
    write_archive(tmp_path / "light.npz", header, arrays)
    halfway, x = (
        train(misleading, keys, tmp_path / "light.npz")[1],
        load_dataset(settings).every_row(),
    )
    moved, half = (margins(own, x) - margins(first, x) for own in (second, halfway))
    assert np.abs(half).mean() > 0.1
    np.testing.assert_allclose(moved, 2 * half * new / (old + new), atol=1e-3)


@pytest.mark.parametrize("keys", [LOGISTIC, BOOSTING])
def test_a_private_update_is_weighed_by_counts_with_noise(train, keys):
    keys, rows = keys | PRIVATE | {"privacy.repeatable": True}, patients(0, 2000)
    before, first, _ = train(rows, keys)
    stored = saved_model.ModelFile.read(first).header["lineage"]["rows"]
    assert 0 < abs(stored - before.totals.rows_train) < 150
    record = train(patients(1, 500), keys, first)[0]
    assert record.lineage.share == pytest.approx(0.2, abs=0.06)
    assert record.lineage.rows != stored + record.totals.rows_train


def office(folder, seed, ham, spam, disguised=False):
    """Disguised spam reads like good mail."""
    rng = np.random.default_rng(seed)
    for label, count in (("ham", ham), ("spam", spam)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            _, text = made_up_text(rng, spam=label == "spam" and not disguised)
            (folder / label / f"{seed}-{number}.eml").write_text(f"Subject: note\n\n{text}\n")
    return folder


def flagged(model, mails, **options):
    return np.mean([row["label"] == "spam" for row in flsuite.predict(model, mails, **options)])


def published(keys, out):
    """The records of a study's runs, with `latest/` filled and no report."""
    entries, plan = [], planned({k: str(v) if isinstance(v, Path) else v for k, v in keys.items()})
    for run, name in zip(plan, name_runs(plan), strict=True):
        execute(run.settings, out, 1)
        record = RunRecord.load(out / "runs" / name)
        entries.append(LabelledRun(Label(run=name, arm="federated", sweep={}), record))
    latest.publish(Results(out, "", entries[:1], 0, 0, entries[1:]))
    return [entry.record for entry in entries]


def test_corrections_wreck_no_filter_and_a_final_fit_keeps_its_counts(tmp_path, capsys):
    keys = LOGISTIC | {"rounds": 10, "data.buckets": 1024, "final_fit": True}
    twin, _ = published(
        keys | {"data.path": office(tmp_path / "old", 0, 900, 300)}, tmp_path / "first"
    )
    start, good = tmp_path / "first/latest/federated", office(tmp_path / "good", 2, 300, 0) / "ham"
    counts = saved_model.ModelFile.read(tmp_path / "first/runs" / twin.run).header["cuts"]
    assert saved_model.ModelFile.read(start).header["cuts"] == counts

    office(tmp_path / "missed", 1, 1, 90, disguised=True)
    study = 'start_from = "first/latest/federated"\ndata.path = "missed"\nrounds = 10\n'
    (tmp_path / "update.toml").write_text(study + "final_fit = true")
    capsys.readouterr()
    out = tmp_path / "out"
    assert main(["run", str(tmp_path / "update.toml"), "--out", str(out)]) == 0
    said, page = " ".join(capsys.readouterr().out.split()), (out / "report.html").read_text()
    assert said.startswith("The old model stays in latest/federated, since the held-out rows have")
    assert "The old model stays" in page
    assert "and the updated one" not in said + page
    assert (out / "latest/federated/model.npz").read_bytes() == (start / "model.npz").read_bytes()
    for updated in (out / "runs").iterdir():
        assert flagged(updated, good) <= 90 / 990  # of the mail that reads so, this much is spam
        assert flagged(updated, good, max_fpr=0.05) <= 0.1


def test_a_large_update_reaches_latest_and_a_bad_one_after_it_does_not(train, tmp_path):
    first = train(patients(0, rows=30), LOGISTIC)[1]
    keys = {"start_from": first, "data.path": tmp_path / "new.csv", "data.site": "site"}
    patients(1, 600).to_csv(keys["data.path"], index=False)
    (sound,) = published(keys | {"rounds": 10}, out := tmp_path / "out")
    assert sound.scores.auc > sound.rounds[-1].start.auc
    patients(2, 30).to_csv(keys["data.path"], index=False)
    (small,) = published(keys | {"rounds": 1}, out)
    assert (kept_aside(sound), "it takes 10" in kept_aside(small)) == (None, True)
    assert_same_model(out / "latest" / "federated", out / "runs" / sound.run)


@pytest.mark.parametrize("keys", [{"final_fit": True}, PRIVATE])
def test_counts_that_no_models_file_holds_are_handed_on_in_the_record(tmp_path, keys):
    keys, first = LOGISTIC | keys | {"data.path": tmp_path / "t.csv", "data.site": "site"}, None
    for seed, rows in enumerate([1000, 40]):
        patients(seed, rows).to_csv(keys["data.path"], index=False)
        records = published(keys, out := tmp_path / str(seed))
        first, keys = first or records[0], keys | {"start_from": out / "latest/federated"}
    file = saved_model.ModelFile.read(out / "runs" / records[-1].run)
    held = sum(sum(own.scores.confusion[0]) for own in (first, records[0]))
    assert (
        "cuts" in file.header,
        operating_points.cuts_of(file.path, file.header, 1).negatives,
    ) == (
        False,
        held,
    )


def test_spam_stays_the_positive_class_of_a_private_filter(train, tmp_path):
    keys = BAYES | {"privacy.epsilon": 8.0, "data.buckets": 64}
    first = train(office(tmp_path / "old", 0, 30, 15), keys)[1]
    record = train(office(tmp_path / "missed", 1, 1, 30), keys | {"disjoint": True}, first)[0]
    assert record.data.positive == "spam"


def counted_by_bayes(folder):
    return saved_model.ModelFile.read(folder).arrays["carried/sum/counts"].sum()


def test_naive_bayes_leaves_out_the_rows_that_a_growing_file_still_holds(train):
    rows, model = patients(0, 400), None
    for end in (200, 300, 400):
        record, model, _ = train(rows[:end], BAYES, model)
    assert_same_model(model, train(rows, BAYES)[1], rtol=1e-9)
    assert record.totals.rows_train + record.data.dropped["counted by the starting model"] == (
        counted_by_bayes(model)
    )


def test_naive_bayes_leaves_out_the_mail_that_its_final_fit_has_counted(train, tmp_path):
    keys = BAYES | {"data.path": office(tmp_path / "mail", 0, 30, 15), "final_fit": True}
    published(keys, tmp_path / "out")
    record, second, _ = train(
        office(tmp_path / "mail", 1, 30, 15), {}, tmp_path / "out/latest/federated"
    )
    assert record.data.dropped["counted by the starting model"] == 45
    assert counted_by_bayes(second) == 45 + record.totals.rows_train


def coarse(seed, rows, step):
    table = patients(seed, rows)
    return table.assign(age=table.age // step, dose=table.dose.round())


def test_rows_that_repeat_by_chance_are_counted_or_the_update_stops(train):
    before, first, _ = train(coarse(0, 200, 0.5), BAYES)
    record, second, _ = train(coarse(1, 200, 0.5), {}, first)
    assert any("Chance explains that" in note for note in record.data.notes)
    assert counted_by_bayes(second) == before.totals.rows_train + record.totals.rows_train
    with pytest.raises(InputError, match=r"also repeat by chance.*set disjoint = true"):
        train(pd.concat([coarse(0, 200, 0.5), coarse(1, 200, 0.5)]), {}, first)

    few = train(coarse(0, 200, 30), BAYES)[1]
    with pytest.raises(InputError, match="also repeat by chance"):
        train(coarse(1, 200, 30), {}, few)
    assert not train(coarse(1, 200, 30), {"disjoint": True}, few)[0].data.dropped


@pytest.mark.parametrize("privacy", [{}, PRIVATE])
def test_naive_bayes_warns_where_nothing_tells_which_rows_it_counted(train, tmp_path, privacy):
    first = train(patients(0), BAYES | privacy)[1]
    assert (first / "counted.npz").exists() != bool(privacy)
    alone = shutil.copy(first / "model.npz", tmp_path)
    assert "now counts twice" in train(patients(1), privacy, alone)[0].warning
    record, second, _ = train(patients(1), privacy | {"disjoint": True}, alone)
    assert "twice" not in (record.warning or "")
    assert not (second / "counted.npz").exists()


def test_the_sums_of_a_model_alone_show_a_growing_file(train, tmp_path):
    alone = shutil.copy(train(patients(0), BAYES)[1] / "model.npz", tmp_path)
    with pytest.raises(InputError, match=r"as a growing folder does.*set disjoint = true"):
        train(pd.concat([patients(0), patients(1)]), {}, alone)


def test_inherited_counts_bound_those_of_all_held_out_rows():
    rng = np.random.default_rng(0)

    def counts(odds, labels):
        return tally_of(-np.logaddexp(0, np.c_[odds, -odds]), labels, FINAL_BINS)

    labels = (np.arange(1100) % 5 == 0).astype(int)
    odds = rng.normal(6 * labels - 4, 2)
    earlier = operating_points.to_header(counts(odds[:1000], labels[:1000]), False)
    before, now = (counts(odds[1000:] + rise, labels[1000:]) for rise in (0, 1))
    joined = operating_points.Cuts.load(
        operating_points.inherited(earlier, before, now, validation=False)[1]
    )
    assert (joined.negatives, joined.positives) == (880, 220)
    for rate in (0.002, 0.01, 0.05):
        passing = np.sum(odds[labels == 0] + 1 >= (cut := joined.within(rate)).odds)
        assert passing == pytest.approx(cut.false_positives, abs=2)
        assert cut.false_positives == pytest.approx(rate * 880, abs=3)
