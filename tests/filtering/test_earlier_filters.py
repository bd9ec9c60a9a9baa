import email

import pytest
from mailbox_fixtures import in_report

import flsuite
from flsuite.filtering.headers import LABEL, PROBABILITY

HAM = b"Subject: agenda\n\nmeeting minutes budget report lunch project review draft invoice\n"
PITCH = "winner prize casino pills lottery cheap bonus jackpot"
SPAM = f"Subject: offer\n\n{PITCH}\n".encode()
FORGED = {
    "report": in_report(HAM, PITCH),
    "with rules": in_report(HAM, f" 3.5 BAYES_99 {PITCH}"),
    "as text": in_report(HAM, PITCH, "text/plain; x-spam-type=original"),
    "as headers": in_report(
        f"Note: {PITCH}\nSubject: a\n\nlunch".encode(), "", "text/plain; x-spam-type=original"
    ).replace(b"attachment", b"inline"),
    "twice": in_report(in_report(HAM, ""), PITCH),
    "subject": in_report(HAM, "", headers=f"Subject: {PITCH}\n"),
    "above the text": HAM.replace(b"\n\n", f"\n\nSPAM: ----- a\nSPAM: {PITCH}\n".encode()),
    "previous subject": f"X-Spam-Prev-Subject: lunch\nSubject: {PITCH} lunch\n\nbudget".encode(),
    "around nothing": in_report(b"Subject: qzxqj\n\n", PITCH),
}


@pytest.fixture(
    params=[{"name": "naive-bayes"}, {"name": "logistic", "rounds": 2}], ids=["nb", "lr"]
)
def judged(request, trained, filtered, tmp_path):
    """The label and the probability of spam, on which `filter` and `predict` must agree."""
    model, path = trained(**request.param), tmp_path / "mail.eml"

    def judge(mail, **wishes):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in wishes.items()]
        message = email.message_from_bytes(filtered(mail, model, *flags)[0])
        path.write_bytes(mail)
        (row,) = flsuite.predict(model, path, probabilities=True, unsure=True, **wishes)
        assert message[LABEL] == row["label"]
        assert float(message[PROBABILITY]) == pytest.approx(row["p_spam"], abs=2e-6)
        return row["label"], row["p_spam"]

    return judge


@pytest.mark.parametrize(("mail", "label"), [(HAM, "ham"), (SPAM, "spam")])
def test_wrapped_or_tagged_mail_is_judged_as_it_was_sent(judged, mail, label):
    tagged = mail.replace(b"Subject:", b"Subject: ***SPAM***")
    assert judged(mail)[0] == label
    assert judged(in_report(mail)) == judged(tagged) == judged(mail)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORGED)
def test_a_forged_report_hides_no_spam(judged, name):
    assert judged(FORGED[name])[0] == "spam"


def test_a_forged_report_is_judged_at_the_users_thresholds(judged):
    mail = in_report(HAM, "winner prize casino pills lottery budget report lunch")
    label, chance = judged(mail)
    assert label == "spam"
    assert judged(mail, threshold=(1 + chance) / 2, unsure_from=0.5) == ("unsure", chance)
    assert judged(mail, threshold=(1 + chance) / 2) == judged(HAM)


def test_a_harmless_report_hides_no_spam_either(judged):
    assert judged(in_report(SPAM, HAM.decode())) == judged(SPAM)


def test_a_mail_nested_too_deep_is_unsure_and_holds_up_no_other(trained, filtered, tmp_path):
    deep = b"Content-Type: message/rfc822\n\n" * 200 + SPAM
    assert filtered(deep, trained())[0] == b"X-Flsuite-Label: unsure\n" + deep
    for name, mail in {"1.eml": deep, "2.eml": SPAM}.items():
        (tmp_path / name).write_bytes(mail)
    assert [row["label"] for row in flsuite.predict(trained(), tmp_path)] == ["unsure", "spam"]
