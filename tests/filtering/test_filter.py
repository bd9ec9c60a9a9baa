import email
import email.policy
import mailbox
import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from promises.stored import DATA, FLSUITE, RELEASE, read_csv, restore

import flsuite
from flclassificationdata.readers import limits
from flsuite.filtering.headers import LABEL, PROBABILITY, stamped

SPAM = b"Subject: winner\nTo: a@example.org\n\ncasino prize lottery jackpot\n"
FIELDS = {LABEL: "spam", PROBABILITY: "0.9"}
OURS = b"X-Flsuite-Label: spam\nX-Flsuite-Probability: 0.9\n"
SEPARATOR = b"From a@example.org Mon Jan  1 00:00:00 2024\n"


def stamp(mail, fields=FIELDS):
    return b"".join(stamped(mail, fields))


def messages(path):
    with closing(mailbox.mbox(path)) as box:
        return [box.get_bytes(key, from_=True) for key in box.iterkeys()]


def verdict(output):
    message = email.message_from_bytes(output)
    return message[LABEL], float(message[PROBABILITY])


@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"\n", b"\r", b" ", b"From ", b"a: b"])))
def test_any_bytes_come_back_around_the_two_lines(pieces):
    mail = b"".join(pieces)
    ours = (OURS.replace(b"\n", end) for end in (b"\n", b"\r\n", b"\r"))
    assert mail in {stamp(mail).replace(lines, b"", 1) for lines in ours}
    assert stamp(mail, {}) == mail


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("mail", "expected"),
    [
        (b"To: a\n", OURS + b"To: a\n"),
        (b"\nbody\n", OURS + b"\nbody\n"),
        (b" stray\nTo: a\n\n", b" stray\n" + OURS + b"To: a\n\n"),
        (SEPARATOR + b"To: a\n\nFrom b\n", SEPARATOR + OURS + b"To: a\n\nFrom b\n"),
        (b"x-flsuite-LABEL :\n ham\n\tmore\nTo: a\n b\n\nc", OURS + b"To: a\n b\n\nc"),
        (b"To: a\nno header\nX-FLSUITE-PROBABILITY:0\n\n c", OURS + b"To: a\nno header\n\n c"),
        (b"To: a\nX-Flsuite-Label: ham", OURS + b"To: a\n"),
        (b"X-Flsuite-Labels: a\n\n" + OURS, OURS + b"X-Flsuite-Labels: a\n\n" + OURS),
        (b"To: a\n X-Flsuite-Label: b\n", OURS + b"To: a\n X-Flsuite-Label: b\n"),
    ],
)
def test_the_lines_go_first_and_only_forged_ones_go(mail, expected, end):
    mail, expected = mail.replace(b"\n", end), expected.replace(b"\n", end)
    assert stamp(mail) == expected == stamp(expected)


def test_any_label_stays_within_its_line():
    output = stamp(SPAM, {LABEL: "垃圾\nBcc: " + "é" * 60})
    message = email.message_from_bytes(output, policy=email.policy.default)
    assert (message[LABEL], output.partition(b"\n")[2]) == ("垃圾 Bcc: " + "é" * 60, SPAM)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("naive-bayes", {}),
        ("naive-bayes", {"data.domains": True, "strategy": "fedbayes-average"}),
        ("logistic", {"rounds": 2}),
        ("forest", {"model.trees": 3}),
    ],
)
def test_it_agrees_with_predict(trained, office, filtered, tmp_path, name, keys):
    model, path = trained(name, **keys), tmp_path / "both.mbox"
    path.write_bytes(b"".join(part.read_bytes() for part in (office / "new").iterdir()))
    wishes = {"positive": "spam", "max_fpr": 0.1, "unsure_from": 0.3}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in wishes.items()]
    for options, arguments in (({}, []), (wishes, flags[1:])):
        rows = flsuite.predict(model, path, probabilities=True, **options)
        for mail, row in zip(messages(path), rows, strict=True):
            found = verdict(filtered(mail, model, *arguments)[0])
            assert found == (row["label"], pytest.approx(row["p_spam"], abs=2e-6))


def test_the_band_is_unsure_from_its_lower_edge_to_below_the_threshold(trained, office):
    model, path = trained(), office / "new"
    chances = [row["p_spam"] for row in flsuite.predict(model, path, probabilities=True)]
    low, high = sorted(chances)[5], sorted(chances)[15]
    rows = flsuite.predict(model, path, threshold=high, unsure_from=low, positive="spam")
    expected = ["spam" if p >= high else "unsure" if p >= low else "ham" for p in chances]
    assert [row["label"] for row in rows] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["naive-bayes-on-mail", "logistic-on-mail", "forest-on-enron", "lstm-on-mail"]
)
def test_a_released_model_answers_as_it_did(name, tmp_path, filtered):
    model = restore(f"models/{name}", tmp_path)
    rows = read_csv(model / "predictions.csv")
    for mail, row in zip(messages(DATA / "inbox.mbox"), rows, strict=True):
        label, chance = verdict(filtered(mail, model)[0])
        own = chance if row["label"] == "spam" else 1 - chance
        assert (label, own) == (row["label"], pytest.approx(float(row["confidence"]), abs=2e-4))
    assert verdict(filtered(b"Subject: qzxqj\n\nvvkwq", model)[0])[0] == "unsure"


@pytest.mark.parametrize("keys", [{"name": "naive-bayes"}, {"name": "logistic", "rounds": 2}])
@pytest.mark.parametrize(
    "mail", [b"", b"To: a\n\n", b"Subject: !\n\n!!", b"Subject: qzxqj\n\nvvkwq"]
)
def test_mail_with_no_known_word_is_unsure(trained, filtered, keys, mail):
    assert verdict(filtered(mail, trained(**keys), "--threshold=0")[0])[0] == "unsure"


def test_predict_is_unsure_of_a_spam_filter_and_else_when_asked(trained, office, tmp_path, capsys):
    (path := tmp_path / "a.eml").write_bytes(b"Subject: qzxqj\n\nvvkwq")
    assert flsuite.predict(trained(), path)[0]["label"] == "unsure"
    assert "1 mail unlike the training mail" in capsys.readouterr().err

    (tmp_path / "topics").mkdir()
    for name, topic in (("ham", "work"), ("spam", "games")):
        shutil.copy(office / "train" / f"{name}.mbox", tmp_path / "topics" / f"{topic}.mbox")
    model = trained(**{"data.path": str(tmp_path / "topics")})
    (plain,), (asked,) = (flsuite.predict(model, path, unsure=own) for own in (False, True))
    assert plain["label"] in ("work", "games")
    assert asked == plain | {"label": "unsure"}


def test_after_any_error_the_mail_goes_on_without_a_label(trained, filtered, tmp_path):
    model, cut = trained(), tmp_path / "cut.npz"
    cut.write_bytes((model / "model.npz").read_bytes()[:-200])
    for arguments, cause in [
        ([tmp_path / "missing"], "No such file"),
        ([cut], "damaged"),
        ([RELEASE / "models" / "logistic-on-table"], "not a model of mail"),
        ([RELEASE / "models" / "secureboost-on-parties"], "not a model of mail"),
        ([model, "--threshold=2"], "from 0 to 1"),
        ([model, "--unsure-from=0.7"], "above the threshold"),
        ([model, "--positive=eggs"], "the classes are"),
        ([model, "--treshold=1"], "unrecognized"),
        ([], "required"),
    ]:
        out, said = filtered(b"X-Flsuite-Label: ham\n" + SPAM, *arguments, status=75)
        assert (out, cause in said) == (SPAM, True), said


def test_a_mail_past_a_limit_is_unsure_and_whole(trained, filtered, monkeypatch):
    model = trained()
    monkeypatch.setattr(limits, "MAIL_BYTES", len(SPAM) - 1)
    out, said = filtered(SPAM, model)
    assert (out, "more than the limit" in said) == (b"X-Flsuite-Label: unsure\n" + SPAM, True)


@pytest.mark.slow
def test_the_usual_models_need_no_heavy_import(trained):
    command = [sys.executable, "-X", "importtime", *FLSUITE[1:], "filter"]
    command += [trained("logistic", rounds=2), "--max-fpr=0.1"]
    done = subprocess.run(command, input=SPAM, capture_output=True, check=True)
    loaded = set(re.findall(r"\| +(\w+)", done.stderr.decode()))
    assert loaded & {"numpy", "pandas", "pydantic", "scipy", "sklearn", "torch"} == {"numpy"}


def test_a_mailboxs_own_folder_names_give_the_labels_that_recipes_look_for(
    trained, office, tmp_path, filtered
):
    (tmp_path / "box").mkdir()
    for name, folder in (("ham", "Posteingang"), ("spam", "Junk-E-Mail")):
        shutil.copy(office / "train" / f"{name}.mbox", tmp_path / "box" / f"{folder}.mbox")
    model = trained(**{"data.path": str(tmp_path / "box")})
    ham = b"Subject: agenda\n\nmeeting minutes budget report lunch project review\n"
    assert [verdict(filtered(mail, model)[0])[0] for mail in (SPAM, ham)] == ["spam", "ham"]
