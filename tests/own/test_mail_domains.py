import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import load_encoder
from flclassificationdata.features.tokens import domain_words
from flclassificationdata.prepared.remote import describe, prepare_site
from flclassificationdata.readers.by_path import read_inputs
from flclassificationdata.readers.mail import parse_mail
from flclassificationdata.resolve import resolve_data
from flclassificationdata.settings import DataSettings


@pytest.fixture
def tree(tmp_path, write):
    for label in ("ham", "spam"):
        raws = [
            f"From: a@{label}.example\nContent-Type: text/html\n\n"
            f"<a href='http://{label}{n}.example/'>{label}{n}</a>".encode()
            if n % 3
            else f"Subject: {label}{n}\n\n".encode()
            for n in range(10)
        ]
        write(f"mail/{label}", raws)
    return tmp_path / "mail"


def as_set(rows):
    return {tuple(row) for row in rows.toarray().round(5).tolist()}


@pytest.mark.parametrize(
    ("sender", "body", "expected"),
    [
        ('"me@bank.example" <x@Mail.Shop.co.uk>', "", "from:co.uk from:shop.co.uk"),
        ("x@a.example (y@b.example)", "see www.B.example.", "from:a.example link:b.example"),
        ("nobody", "http://bank.example@10.0.0.1:80/a", "link:ip-address"),
        ("", "https://www.a.example/?to=x@b.example", "link:a.example"),
    ],
)
def test_the_domains_of_a_mail(sender, body, expected):
    mail = parse_mail(f"From: {sender}\nSubject: a\n\n{body}".encode(), "a")
    assert domain_words(mail) == expected.split()


def test_training_and_a_saved_encoder_hash_the_same_domains(tree, load):
    texts = [
        f"{label}{n}" + (f" from:{label}.example link:{label}{n}.example" if n % 3 else "")
        for label in ("ham", "spam")
        for n in range(10)
    ]
    oracle = HashingVectorizer(n_features=8192, analyzer=str.split, alternate_sign=False)
    expected = oracle.transform(texts).astype(np.float32)
    data = load(tree, domains=True, clients=2)
    saved = load_encoder(*data.encoder.state())
    assert as_set(data.every_row()) == as_set(expected)
    assert as_set(saved.encode(next(read_inputs(tree, "mail", print)))) == as_set(expected)


def test_a_real_site_reads_domains_and_keeps_its_ledger(tree):
    keys = {"remote": "mail", "sites": ["a", "b"], "classes": ["ham", "spam"]}
    without, settings = (
        resolve_data(DataSettings(**keys, domains=domains), features="hashed")
        for domains in (False, True)
    )
    site = prepare_site(settings, 0, "a", tree, None, sequences=False)
    saved = load_encoder(*describe(settings, sequences=False).encoder.state())
    assert as_set(saved.encode(next(read_inputs(tree, "mail", print)))) == as_set(site.every_row())
    plain = prepare_site(without, 0, "a", tree, None, sequences=False)
    assert site.rows_digest == plain.rows_digest
    assert site.every_row().nnz > plain.every_row().nnz


def test_domains_are_refused_where_there_are_none(tmp_path, tree, write, mails, load, patients):
    texts = write("a.csv", [["text", "label"], *([f"see you at {n}", n % 2] for n in range(20))])
    write("bare/ham", mails("ham")), write("bare/spam", mails("spam"))
    for path in (texts, tmp_path / "bare", write("b.csv", patients)):
        with pytest.raises(InputError, match=r"data\.domains"):
            load(path, domains=True)
    with pytest.raises(InputError, match=r"data\.domains"):
        resolve_data(DataSettings(name="enron", domains=True), features="hashed")
    with pytest.raises(InputError, match="whole messages"):
        load(tree, domains=True, clients=2).encoder.encode(next(read_inputs(texts, "mail", print)))
