import json
import os
import re
import subprocess
import sys
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.builtin.enron.archives import parse_preprocessed
from flclassificationdata.builtin.enron.lexicon import english_tokeniser
from flclassificationdata.features.tokens import Tokeniser, pack_words, split_words, unpack_words

TOKENISER = Tokeniser(frozenset(["the", "don"]), {"offers": "offer"})


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't miss THE offers, by e-mail!", "miss offer mail"),
        ("v1agra 2001 4you snake_case", "snake case"),
        ("Größe, naïve, cafe\u0301", "größe naïve café"),
        ("ＦＲＥＥ of\u00adfers vi\u200bagra", "free offer viagra"),
        ("Привет, да! Καλημέρα नमस्ते مرحبا שלום", "привет καλημέρα नमस्ते مرحبا שלום"),
        ("免费发票abc 무료", "免费 费发 发票 abc 무료"),
    ],
)
def test_text_rules(text, tokens):
    assert TOKENISER(split_words(text)) == tokens.split()


@given(st.text(st.characters(max_codepoint=127)))
def test_spaces_around_punctuation_change_nothing(text):
    assert split_words(re.sub(r"[^A-Za-z0-9]", r" \g<0> ", text)) == split_words(text)


@given(st.text(st.characters(max_codepoint=127)))
def test_the_fast_path_for_ascii_equals_the_general_one(text):
    assert split_words(f"{text} é") == [*split_words(text), "é"]


@pytest.mark.slow
@given(st.text())
def test_words_survive_packing(text):
    assert unpack_words(pack_words(split_words(text))) == split_words(text)


@pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
def test_a_preprocessed_mail_loses_only_its_subject_prefix(charset):
    mail = parse_preprocessed("Subject: re : café\r\nsubject : menu".encode(charset), "a.txt")
    assert (mail.subject, mail.text) == ("re : café", "subject : menu")


ASK_NLTK = """
import json, sys
from nltk.corpus import stopwords
from nltk.stem import WordNetLemmatizer
lemmas = list(map(WordNetLemmatizer().lemmatize, json.load(sys.stdin)))
json.dump([stopwords.words("english"), lemmas], sys.stdout)
"""


@pytest.mark.slow
def test_the_tables_equal_nltk_on_every_word_of_the_corpus(real_data):
    tokeniser = english_tokeniser()
    found = set()
    for path in (real_data / "enron-spam" / "preprocessed").glob("*.tar.gz"):
        with tarfile.open(path) as archive:
            archive.fileobj.seek(0)
            found.update(archive.fileobj.read().split())
    words = {word.decode() for word in found if word.isalpha() and word.islower() and len(word) > 2}
    assert len(words) > 100_000
    words = sorted(words | set(tokeniser.lemmas))
    # In a process of its own, as NLTK keeps its search path and its corpora in globals.
    answer = subprocess.check_output(
        [sys.executable, "-c", ASK_NLTK],
        input=json.dumps(words).encode(),
        env=os.environ | {"NLTK_DATA": str(real_data / "nltk_data")},
    )
    stop_words, lemmas = json.loads(answer)
    assert tokeniser.stop_words == set(stop_words)
    expected = [lemma for word, lemma in zip(words, lemmas, strict=True) if word not in stop_words]
    assert tokeniser(words) == expected
