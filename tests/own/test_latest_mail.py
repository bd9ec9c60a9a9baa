"""Mail is dated by its arrival, and `compare` holds out the latest part of it."""

import mailbox
import random
import re
import time
import tomllib
from datetime import datetime, timedelta
from email.utils import format_datetime

import pytest
from scipy import stats

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.tokens import Texts
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.settings import DataSettings
from flsuite.cli.parser import main
from flsuite.experiments.starter_study import write_study
from flsuite.experiments.study import read_study
from flsuite.filtering.judge import Judge
from flsuite.report.statistics.arms import arms_of
from flsuite.report.statistics.gains import decisions
from flsuite.store.results import load_results

START = datetime(2024, 1, 1, 12)
FORGED = datetime(2038, 1, 19)


def on(day):
    return day if isinstance(day, datetime) else START + timedelta(day)


def mail(name, received=None, sent=None):
    """Its only word is its name. The lower Received header is the sender's own work."""
    lines = []
    if received is not None:
        for day in (received, FORGED):
            lines.append(f"Received: from a (b; c)\n\tby d;\n\t{format_datetime(on(day))} (UTC)")
    if sent is not None:
        lines.append(f"Date: {format_datetime(on(sent))}")
    return "\n".join([*lines, "From: a@example.org", "Subject:", "", name, ""]).encode()


def named(prefix, day):
    return prefix + "".join(chr(ord("a") + int(digit)) for digit in f"{day:04}")


def folder(prefix, days):
    return [mail(named(prefix, day), day, FORGED) for day in days]


def names_in(content):
    texts = Texts.load(content.arrays)
    return [texts.words[texts.ids[start]] for start in texts.offsets[:-1]]


def arrivals(path):
    content = own.read(path, DataSettings(path=str(path)))
    days = (day and day - START.toordinal() for day in content.arrays["arrivals"].tolist())
    return dict(zip(names_in(content), days, strict=True))


def sides(path, seed=0, **keys):
    """The names of the mails that each site trains on, and of those that it holds out."""
    settings = DataSettings(path=str(path), time="Received", **keys)
    split, names = (
        prepare(settings, seed, sequences=False)._split,
        names_in(own.read(path, settings)),
    )
    return [
        {site: {names[row] for row in rows} for site, rows in side.items()}
        for side in (split.train, split.test)
    ]


def pooled(side):
    return set().union(*side.values())


@pytest.fixture
def two_sites(tmp_path, write):
    """Years of ham beside weeks of spam, and sites that share no day."""
    for site, start in [("north", 0), ("south", 2000)]:
        write(f"mail/{site}/ham", folder(f"{site}ham", range(start, start + 1000, 20)))
        write(f"mail/{site}/spam", folder(f"{site}spam", range(start + 975, start + 1000)))
    return tmp_path / "mail"


def test_a_mail_is_dated_by_its_server_and_only_else_by_a_date_that_can_be_true(tmp_path, write):
    write("mail/ham", folder("ham", range(1, 6)))
    spam = [mail("served", 3, 9), mail("late", 4000), mail("sent", None, 7), mail("bare")]
    spam += [mail("future", None, FORGED), mail("past", None, datetime(1970, 1, 2))]
    write("mail/spam", [*spam, mail("twice", 8), mail("twice", 2), mail("twice")])
    expected = {"served": 3, "late": 4000, "sent": 7, "twice": 2, "bare": 0, "future": 0, "past": 0}
    assert arrivals(tmp_path / "mail") == expected | {named("ham", k): k for k in range(1, 6)}


@pytest.mark.parametrize(("stored", "expected"), [([4, 5, 6], [4, 5, 6]), ([9, 9, 9], [1, 2, 3])])
def test_an_mbox_dates_its_mail_unless_all_was_stored_on_one_day(tmp_path, write, stored, expected):
    write("mail/ham", folder("ham", range(1, 4)))
    box, names = mailbox.mbox(tmp_path / "mail" / "spam.mbox"), ["one", "two", "three"]
    for sent, (name, day) in enumerate(zip(names, stored, strict=True), 1):
        message = mailbox.mboxMessage(mail(name, None, sent))
        message.set_from("a@example.org", on(day).timetuple())
        box.add(message)
    box.close()
    assert [arrivals(tmp_path / "mail")[name] for name in names] == expected


@pytest.mark.parametrize("clock", ["%H:%M:%S +0000 %Y", "%H:%M:%S %Y -0500", "%H:%M CET %Y"])
def test_a_zone_in_a_separator_is_not_taken_for_the_year(tmp_path, write, clock):
    write("mail/ham", folder("ham", range(1, 4)))
    lines = {
        name: time.strftime(f"From a %a %b %d {clock}\n", on(day).timetuple())
        for name, day in [("one", 4), ("two", 5)]
    }
    write("mail/spam.mbox", b"\n".join(line.encode() + mail(name) for name, line in lines.items()))
    assert [arrivals(tmp_path / "mail")[name] for name in lines] == [4, 5]


def test_each_site_holds_out_the_latest_fifth_of_each_class_whatever_the_seed(two_sites):
    train, test = sides(two_sites)
    for site, start in [("north", 0), ("south", 2000)]:
        ham = {named(f"{site}ham", start + day) for day in range(800, 1000, 20)}
        assert test[site] == ham | {named(f"{site}spam", start + day) for day in range(995, 1000)}
        assert len(train[site] - test[site]) == 60
    assert sides(two_sites, 7) == [train, test]
    assert sides(two_sites, 7, clients=3) == sides(two_sites, 0, clients=3)
    assert pooled(sides(two_sites, clients=3)[1]) == pooled(test)


def test_each_seed_is_validated_on_a_period_of_its_own_and_trained_only_on_what_came_before(
    two_sites,
):
    ham = [named("northham", day) for day in range(0, 1000, 20)]
    for seed, (start, end) in enumerate([(32, 40), (26, 32), (21, 26)]):
        train, held = sides(two_sites, seed, validation=True)
        assert train["north"] & set(ham) == set(ham[:start])
        assert held["north"] & set(ham) == set(ham[start:end])


def test_a_late_copy_of_an_early_mail_is_trained_on_at_any_site_and_under_any_label(
    two_sites, write
):
    for place, name in [("south/spam", "northspamajhf"), ("north/spam", "northhamaaaa")]:
        write(f"mail/{place}/copy.eml", mail(name, 3000))
    train, test = sides(two_sites)
    assert "northspamajhf" in train["north"] & train["south"]
    assert "northhamaaaa" in train["north"]
    assert not pooled(train) & pooled(test)


def test_mail_with_no_date_is_kept_and_split_at_random(two_sites, write):
    bare = {named("bare", number) for number in range(300)}
    write("mail/north/ham/old", list(map(mail, bare)))
    train, test = map(pooled, sides(two_sites))
    assert bare <= train | test
    assert 0.12 < len(bare & test) / len(bare) < 0.28


def test_the_split_does_not_pass_for_one_in_which_no_mail_moves_another(two_sites):
    data = prepare(DataSettings(path=str(two_sites), time="Received"), 0, sequences=False)
    assert not data.stable_split


@pytest.mark.parametrize(
    "keys", [{"since": "2024"}, {"folds": 5}, {"test_fraction": 0.3}, {"holdout": "stratified"}]
)
def test_another_way_to_hold_mail_out_is_refused_beside_it(two_sites, keys):
    with pytest.raises(InputError, match=f"data.{next(iter(keys))} cannot go with data.time"):
        sides(two_sites, **keys)


def compared(path, **keys):
    said = []
    study = write_study(
        [path], path.parent / "out", {"model.name": "logistic"} | keys, 1, said.append
    )
    return study, tomllib.loads(study.read_text()), "\n".join(said)


@pytest.mark.slow
def test_compare_scores_the_latest_mail_and_fits_its_exact_filters_on_all(two_sites):
    study, keys, said = compared(two_sites)
    assert "The test mail is the latest 20% of each class at each site." in said
    assert (keys["data"]["time"], keys["seeds"]) == ("Received", [0, 1, 2])
    fitted = {run.arm for run in read_study(study, {}) if run.settings.final_fit}
    assert fitted == {"local", "central", "federated"}
    assert "time" not in tomllib.loads(study.with_name("real-sites.toml").read_text())["data"]


@pytest.mark.slow
def test_compare_leaves_a_user_their_own_split(two_sites):
    _, keys, said = compared(two_sites, **{"data.test_fraction": 0.3})
    assert "time" not in keys["data"]
    assert "The test mail" not in said


@pytest.mark.slow
@pytest.mark.parametrize(("day", "why"), [(None, "has no usable date"), (3, "is of one day")])
def test_compare_says_where_dates_cannot_serve_and_takes_folds(tmp_path, write, day, why):
    write("mail/ham", folder("ham", range(40)))
    write("mail/spam", [mail(named("spam", number), day, day) for number in range(30)])
    _, keys, said = compared(tmp_path / "mail")
    assert f"drawn at random, which flatters a filter: most mail in 'spam' {why}." in said
    assert keys["data"]["folds"] == 5
    assert "time" not in keys["data"]


@pytest.mark.slow
def test_compare_promises_what_the_filter_does_and_its_intervals_know_the_luck_of_mail(
    tmp_path, write, capsys
):
    chance, words, latest = random.Random(0), [named("w", k) for k in range(60)], {}
    for label, count, own_words in [("ham", 300, words[:34]), ("spam", 200, words[26:])]:
        texts = (chance.sample(own_words, 4) + chance.sample(words, 16) for _ in range(count))
        mails = [mail(" ".join(text), day) for day, text in enumerate(texts)]
        write(f"mail/{label}", mails)
        latest[label] = mails[-count // 5 :]
    study, *_ = compared(tmp_path / "mail", **{"data.clients": 2, "final_fit": False})
    study.write_text(study.read_text().partition('[[arms]]\nname = "private"')[0])
    assert main(["run", str(study), "--out", str(study.parent), "--cores", "1"]) == 0
    said, model = " ".join(capsys.readouterr().out.split()), study.parent / "latest" / "federated"

    judge = Judge(model, lambda note: None)
    caught, lost = (sum(judge(raw).is_spam for raw in latest[label]) for label in ("spam", "ham"))
    assert 0 < caught < 40
    assert f"On the latest mail it catches {caught} of 40 “spam” ({caught / 40:.0%})" in said
    limit = re.search(rf"flags {lost} of 60 “ham” \(of new mail, likely under ([\d.]+)%", said)
    exact = stats.binomtest(lost, 60, alternative="less").proportion_ci().high
    assert float(limit[1]) == pytest.approx(100 * exact, abs=0.1)
    assert f"flsuite filter {model}" in said

    (decision,) = decisions(arms_of(load_results(study.parent)))
    score = decision.arm.score("auc")
    auc = score.mean  # its variance by Hanley and McNeil, 1982
    pairs = (
        auc * (1 - auc) + 39 * (auc / (2 - auc) - auc**2) + 59 * (2 * auc**2 / (1 + auc) - auc**2)
    )
    assert score.margin == pytest.approx(2 * (pairs / (40 * 60)) ** 0.5, rel=0.35)
    assert all(site.gain.margin > 0.03 for site in decision.sites)
