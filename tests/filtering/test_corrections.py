import io
import mailbox
import os
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from promises.stored import DATA, RELEASE, restore

import flsuite
from flclassificationdata.readers import limits
from flclassificationdata.readers.mail.message import Mail
from flsuite.cli.parser import main
from flsuite.filtering.current import CurrentModel
from flsuite.prediction.rule import DecisionRule
from flsuite.prediction.sorting import Sorter
from flsuite.store import corrections
from flsuite.store.corrections import Corrections, Fingerprint, correct, corrections_path

SPAMMY = b"Subject: prize\n\nwinner casino pills lottery cheap bonus jackpot\n"
HAMMY = b"Subject: agenda\n\nmeeting minutes budget report lunch project review\n"


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained("logistic", rounds=10), tmp_path / "model")


@pytest.fixture
def learn(capsysbinary):
    def said(model, *arguments, status=0):
        capsysbinary.readouterr()
        assert main(["learn", *map(str, (model, *arguments))]) == status
        return b"".join(capsysbinary.readouterr()).decode()

    return said


def saved(folder, *mails):
    folder.mkdir()
    for number, mail in enumerate(mails):
        (folder / f"{number:03}.eml").write_bytes(mail)
    return folder


def labels(model, path):
    return [row["label"] for row in flsuite.predict(model, path)]


def text(rng, count):
    return " ".join(f"w{number}" for number in rng.integers(10**6, size=count)).encode()


@pytest.mark.parametrize(("label", "mail"), [("ham", SPAMMY), ("spam", HAMMY)])
def test_thirty_corrections_hold_change_no_other_mail_and_can_be_taken_back(
    model, office, tmp_path, learn, label, mail
):
    rng = np.random.default_rng(0)
    wrong = saved(tmp_path / "wrong", *(mail + text(rng, 30) for _ in range(30)))
    before = [flsuite.predict(model, path) for path in (wrong, office / "new")]
    assert label not in labels(model, wrong)

    assert f"Corrected 30 mails to {label}" in learn(model, label, wrong)
    assert labels(model / "model.npz", wrong) == [label] * 30
    assert flsuite.predict(model, office / "new") == before[1]
    assert "30 had that correction already" in learn(model, label, wrong)

    assert "Took back 30 corrections" in learn(model, "forget", wrong)
    assert flsuite.predict(model, wrong) == before[0]
    assert not corrections_path(model).exists()


def test_the_mail_is_known_again_as_it_was_delivered(model, tmp_path, learn, filtered, monkeypatch):
    delivered = b"From a@example.org Mon Jan  1 00:00:00 2024\nReceived: by b; 1 Jan 2024\n"
    delivered += filtered(SPAMMY, model)[0].replace(b"\n", b"\r\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(delivered)))
    learn(model, "Inbox", "-")
    assert filtered(SPAMMY, model)[0].startswith(b"X-Flsuite-Label: ham\n")
    assert "Corrected 1 mail to spam. The model has 1 " in learn(
        model, "spam", saved(tmp_path / "again", SPAMMY)
    )
    assert filtered(SPAMMY, model)[0].startswith(b"X-Flsuite-Label: spam\n")


def test_the_next_issue_of_a_rescued_newsletter_comes_through(model, tmp_path, learn):
    rng = np.random.default_rng(0)
    frame = SPAMMY + text(rng, 60)
    first, second = (saved(tmp_path / name, frame + b" " + text(rng, 40)) for name in "ab")
    assert labels(model, second) != ["ham"]
    learn(model, "ham", first)
    (row,) = flsuite.predict(model, second, explain=True)
    assert row["label"] == "ham"
    assert "towards ham by a similar corrected mail" in row["reasons"]


def test_a_long_footer_and_a_bare_greeting_condemn_nothing_else(model, tmp_path, learn):
    footer = text(np.random.default_rng(0), 200)
    others = (
        HAMMY + footer,
        HAMMY.replace(b"agenda", b"") + footer,
        b"Subject: hi\n\nhi",
        b"To: b\n\n",
    )
    before = flsuite.predict(model, good := saved(tmp_path / "good", *others))
    spam = [b"Subject: %s\n\nbuy now " % own + footer for own in (b"x", b"")]
    spam += [b"From: a@a.example\nSubject: hi\n\nhi", b"From: a@a.example\n\n"]
    learn(model, "spam", saved(tmp_path / "spam", *spam))
    assert labels(model, tmp_path / "spam") == ["spam"] * 4
    assert flsuite.predict(model, good) == before
    assert labels(model, saved(tmp_path / "again", spam[0].replace(b"now", b"today"))) == ["spam"]


def test_a_rescued_mails_footer_is_no_pass_for_other_senders(model, tmp_path, learn):
    footer = text(np.random.default_rng(0), 100)
    spam = saved(tmp_path / "spam", b"From: a@a.example\n" + SPAMMY + footer)
    before = flsuite.predict(model, spam)
    learn(model, "ham", saved(tmp_path / "good", b"From: b@b.example\n" + HAMMY + footer))
    assert flsuite.predict(model, spam) == before


def test_a_move_towards_ham_turns_no_unsure_mail_into_spam():
    first, second = (Mail("", "", " ".join(map(str, range(n)))) for n in (20, 50))
    kept = Corrections.of({(own := Fingerprint.of(first)).digest: ("ham", own)})
    sort = Sorter(DecisionRule(["ham", "spam"], 1), 1, None, lambda _: False, kept)
    assert not sort(second, np.log([[0.001, 0.999]])).is_known
    assert sort(second, np.log([[0.4, 0.6]])).is_known


@pytest.mark.slow
def test_corrections_outlast_the_next_model_of_any_kind(trained, tmp_path, learn):
    mail, link = saved(tmp_path / "mail", SPAMMY), tmp_path / "current"
    link.symlink_to(first := shutil.copytree(trained(), tmp_path / "first"))
    for name in (link, first):
        learn(name, "ham", mail)
    link.unlink()
    link.symlink_to(second := restore("models/lstm-on-mail", tmp_path))
    shutil.copy(second / "model.npz", first)
    assert labels(link, mail) == labels(link / "model.npz", mail) == labels(first, mail) == ["ham"]
    assert labels(first, DATA / "inbox.mbox") == labels(second, DATA / "inbox.mbox")


def test_a_running_server_follows_corrections_and_keeps_them_if_their_file_is_damaged(
    model, tmp_path, learn, filtered
):
    said = []
    served = CurrentModel(model, said.append)
    assert served(SPAMMY).is_spam
    learn(model, "ham", saved(tmp_path / "mail", SPAMMY))
    assert served(SPAMMY, explain=True).fields["X-Flsuite-Reasons"] == "corrected to ham"
    assert [served.tell(HAMMY, told) for told in (True, True, None, None)] == [True, False] * 2

    assert served(SPAMMY).label == "ham"
    corrections_path(model).write_bytes(b"PK")
    assert served(SPAMMY).label == "ham"
    assert "the earlier corrections stay in service" in said[-1]
    assert "delete it to take all corrections back" in filtered(SPAMMY, model, status=75)[1]
    assert "damaged" in learn(model, "spam", tmp_path / "mail", status=2)

    (model / "model.npz").touch()  # a new model cannot be loaded until the file is gone
    assert served(SPAMMY).label == "ham"
    corrections_path(model).unlink()
    assert served(SPAMMY).is_spam
    assert "the new model is in service" in said[-1]


def test_the_file_holds_no_text_and_is_as_open_as_the_model(model, tmp_path, learn):
    (model / "model.npz").chmod(0o640)
    mask = os.umask(0o077)
    learn(model, "ham", saved(tmp_path / "mail", SPAMMY))
    os.umask(mask)
    assert stat.S_IMODE((path := corrections_path(model)).stat().st_mode) == 0o640
    assert b"casino" not in b"".join(array.tobytes() for array in np.load(path).values())


def test_bad_input_changes_nothing(model, tmp_path, learn, monkeypatch):
    mail = saved(tmp_path / "mail", SPAMMY, HAMMY)
    assert "one of ham, spam, forget, not 'eggs'" in learn(model, "eggs", mail, status=2)
    assert "missing" in learn(model, "ham", mail, tmp_path / "missing", status=2)
    for name in ("logistic-on-table", "secureboost-on-parties"):
        assert "not a model of mail" in learn(RELEASE / "models" / name, "0", mail, status=2)
    monkeypatch.setattr(corrections, "MOST", 1)
    assert "at most 1 corrections" in learn(model, "ham", mail, status=2)
    monkeypatch.setattr(limits, "MAIL_LINES", 1)
    assert "cannot be corrected" in learn(model, "ham", mail, status=1)
    assert not corrections_path(model).exists()


def test_a_whole_mailbox_is_not_given_one_label(model, office, tmp_path, learn):
    box = mailbox.Maildir(tmp_path / "box")
    box.add(HAMMY)
    box.add_folder("Junk").add(SPAMMY)
    assert "both the folder .Junk and other mail" in learn(model, "ham", tmp_path / "box", status=2)
    assert "both the folder spam.mbox" in learn(model, "spam", office / "new", status=2)
    assert "Corrected 1 mail" in learn(model, "spam", tmp_path / "box" / ".Junk")
    assert "Took back 1 " in learn(model, "forget", tmp_path / "box")


def test_corrections_at_the_same_time_are_all_kept(model):
    mails = [Fingerprint.of(Mail("", "", f"mail {number}")) for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda own: correct(model, "spam", [own]), mails))
    assert len(Corrections.read(corrections_path(model))) == 12


@pytest.mark.parametrize("seed", range(5))
def test_likeness_is_the_jaccard_index_of_word_pairs(seed):
    rng = np.random.default_rng(seed)
    texts = [list(map(str, rng.integers(8, size=rng.integers(40)))) for _ in range(21)]
    mails, names = [Mail("", "", " ".join(own)) for own in texts], ["ham", "spam"] * 10
    prints = zip(names, map(Fingerprint.of, mails[1:]), strict=True)
    kept = Corrections.of({own.digest: (name, own) for name, own in prints})
    found = Corrections.of(kept.mails()).likeness(mails[0]).same_sender
    new, *old = (set(pairwise(own)) for own in texts)
    shares = [len(new & own) / (len(new | own) + 5) for own in old]
    assert found == pytest.approx({"ham": max(shares[::2]), "spam": max(shares[1::2])})


@pytest.mark.parametrize("name", ["naive-bayes", "logistic", "forest"])
def test_a_report_gives_the_reasons_that_predict_does(trained, tmp_path, name):
    mails = [SPAMMY, HAMMY, b"Subject: qzxqj\n\nvvkwq"]
    rows = flsuite.predict(trained(name), saved(tmp_path / "mail", *mails), explain=True)
    served = CurrentModel(trained(name), print)
    assert [row["reasons"] for row in rows] == [served(own, True).reasons for own in mails]
    assert "+" in rows[0]["reasons"].split(", ")[0]
    assert rows[2]["reasons"].startswith("unlike the training mail")
    assert "reasons" not in flsuite.predict(trained(name), tmp_path / "mail")[0]
