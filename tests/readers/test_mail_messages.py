import base64
import re
import socket
import subprocess
import sys
from email.message import EmailMessage
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.readers.mail import Mail, parse_mail
from flclassificationdata.readers.mail.charset_labels import MailDecoder

SENTENCES = {
    "cp1252": "Grüße vom Büro, es kostet 5 € im Café",
    "cp1250": "Zażółć gęślą jaźń we Wrocławiu",
    "cp1254": "Şişli'de çalışma değerlendirmesi",
    "cp1251": "Привет, как дела? Встреча завтра утром",
    "koi8-r": "Привет, как дела? Встреча завтра утром",
    "iso-8859-7": "Καλημέρα, τι κάνετε σήμερα το πρωί",
    "cp1255": "שלום עולם מה שלומך היום",
    "shift_jis": "会議は明日の午後三時からです",
    "euc-jp": "会議は明日の午後三時からです",
    "iso-2022-jp": "会議は明日の午後三時からです",
    "gb2312": "我们明天下午三点开会，请准时参加",
    "big5": "我們明天下午三點開會，請準時參加",
    "euc-kr": "안녕하세요 내일 회의가 있습니다",
    "utf-8": "Grüße Привет 会議 🙂",
}


def read(raw):
    mail = parse_mail(raw, "m")
    return mail.subject, mail.text


def html(markup):
    return read(b"Content-Type: text/html\n\n" + markup.encode())[1]


@pytest.mark.slow
@given(
    st.data(),
    st.sampled_from(sorted(SENTENCES)),
    st.sampled_from(["base64", "quoted-printable", "8bit"]),
)
def test_what_the_standard_library_writes_reads_back(data, charset, transfer):
    words = st.lists(st.sampled_from(SENTENCES[charset].split()), min_size=1, max_size=30)
    subject, text = (" ".join(data.draw(words)) for _ in range(2))
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(text, charset=charset, cte=transfer)
    found_subject, found_text = read(message.as_bytes())
    assert found_text == text
    # Python's writer misplaces spaces between encoded words when it folds.
    assert found_subject.replace(" ", "") == subject.replace(" ", "")


@pytest.mark.slow
@pytest.mark.parametrize("charset", SENTENCES)
@pytest.mark.parametrize(
    "label", [b"", b'""', b"x-unknown", b"us-ascii", b"utf-8", b"zip", b"\xff"]
)
def test_a_useless_label_gives_a_reported_guess_that_the_encoding_overrides(charset, label):
    words = SENTENCES[charset].encode(charset)
    raw = b"Subject: %s\nContent-Type: text/plain; charset=%s\n\n%s" % (words, label, words)
    guessed, told = parse_mail(raw, "m"), parse_mail(raw, "m", charset)
    assert (told.subject, told.text, told.guessed) == (SENTENCES[charset], SENTENCES[charset], ())
    assert bool(guessed.guessed) == (charset != "utf-8")
    assert guessed.text == words.decode(*guessed.guessed)


@pytest.mark.parametrize("label", ["", "; charset=koi8-r"])
def test_the_encoding_leaves_utf8_and_labelled_text_alone(label):
    text = SENTENCES["koi8-r"]
    raw = f"Content-Type: text/plain{label}\n\n{text}".encode("koi8-r" if label else "utf-8")
    assert parse_mail(raw, "m", "cp1252").text == text


@pytest.mark.slow
@given(st.text(st.characters(exclude_categories=["C"]), min_size=1))
def test_valid_utf8_is_never_left_to_a_guess(text):
    decode = MailDecoder()
    assert (decode(text.encode(), None), decode.guesses) == (text, [])


@pytest.mark.parametrize(
    ("written", "label"),
    [
        ("utf-8", "iso-8859-1"),
        ("utf-8", "gb2312"),
        ("utf-8", "utf-16"),
        ("cp1252", "iso-8859-1"),
    ],
)
def test_the_bytes_outvote_a_wrong_label(written, label):
    raw = f"Content-Type: text/plain; charset={label}\n\n{SENTENCES[written]}".encode(written)
    assert read(raw)[1] == SENTENCES[written]


def test_a_long_unlabelled_text_is_guessed_right():
    long = " ".join([SENTENCES["koi8-r"], "Мы обсудим план работы на следующую неделю"] * 6)
    assert read(long.encode("koi8-r"))[1] == long


@given(st.integers(1, 14))
def test_a_subject_split_inside_a_character(cut):
    data = "会議は明日".encode()
    words = [base64.b64encode(piece).rstrip(b"=") for piece in (data[:cut], data[cut:])]
    raw = b"Subject: Re: =?UTF-8?B?%s?=\r\n =?utf-8?b?%s?= ok\r\n\r\nx" % tuple(words)
    assert read(raw)[0] == "Re: 会議は明日 ok"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_message_saved_by_an_editor(encoding, end):
    saved = "\nTo: a@example.org\nSubject: Grüße\n\nZwei\nZeilen für dich\n".replace("\n", end)
    assert read(saved.encode(encoding)) == ("Grüße", "Zwei\nZeilen für dich")


@pytest.mark.parametrize(
    ("raw", "subject", "text"),
    [
        (b"", "", ""),
        (b"just words", "", "just words"),
        (b"Subject: s\n\na stray \0NUL", "s", "a stray NUL"),
        (b"Content-Type: text/plain; charset=utf-16\n\n\xff\xfeh\0i\0", "", "hi"),
        ("Subject: e\u0301\nu\u0308".encode(), "é", "ü"),
        (b"Note: bring cake\n\nand tea", "", "Note: bring cake\n\nand tea"),
        (b"https://example.org/a\nsee it", "", "https://example.org/a\nsee it"),
        (b"From here on\nwe walk", "", "From here on\nwe walk"),
        (b"Subject: hi\r\n indented\r\nNote: kept\r\nend", "hi", "indented\nNote: kept\nend"),
        (b"Subject: hi\r\nfirst\r\n\r\nsecond", "hi", "first\n\nsecond"),
        (b"From: a@example.org\nSubject: hi\nno blank line", "hi", "no blank line"),
        (b"From: a@example.org\nSubject: hi\n \nspaces in it", "hi", "spaces in it"),
        (b"To: a\nSubject: lost\nits indent\nMessage-ID: <1>\n\nbody", "lost its indent", "body"),
        (b"Content-Type: text/html charset=cp1251\n\n<b>\xe4\xe0</b>", "", "да"),
        (
            b"Subject: s\nContent-Transfer-Encoding: base64 \n\naGk=\n-- \nfooter",
            "s",
            "hi\n--\nfooter",
        ),
        (b"Subject: s\nContent-Transfer-Encoding: base64\n\nnot encoded", "s", "not encoded"),
        (b"Content-Type: multipart/mixed\n\nno parts", "", "no parts"),
        (
            b"Content-Type: multipart/mixed; boundary=a\n\n--b\nContent-Type: text/html\n\n<p>x",
            "",
            "x",
        ),
    ],
)
def test_missing_and_broken_headers_cost_no_text(raw, subject, text):
    assert read(raw) == (subject, text)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>fr<b>e</b>e<!-- x -->dom</p><p>now", "freedom\nnow"),
        ("<td>a</td><td title='1 > 0'>b<br/>c</p>d", "a\nb\nc\nd"),
        ("<style>p {x}</style><script>a<b && '<p>'</script>seen", "seen"),
        ("caf&eacute; &amp;&nbsp;&#1076;&#x430; a < b", "café & да a < b"),
        ("<title>open<body><b>text</b>", "open\ntext"),
        ("<style>p {x}<body>text", "text"),
        ("a <!-- open <p>text", "a open\ntext"),
        ('<a href="open>link</a> text', "link text"),
        ("<html><body>a</body></html>footer", "a\nfooter"),
        pytest.param("<div><font>a<br>" * 3000, "\n".join("a" * 3000), id="left open"),
    ],
)
def test_html(markup, text):
    assert html(markup) == text


@given(
    st.lists(
        st.tuples(st.sampled_from(["p", "div", "li", "b", "font"]), st.text('aé<&>"Ж', min_size=1))
    )
)
def test_blocks_part_words_and_inline_tags_do_not(pieces):
    markup = "".join(f"<{tag}>{escape(word)}</{tag}>" for tag, word in pieces)
    expected = "".join(word if tag in ("b", "font") else f" {word} " for tag, word in pieces)
    assert html(markup).split() == expected.split()


@pytest.mark.parametrize(
    ("plain", "expected"),
    [("one two three four five", "one two three four five"), ("Use HTML", "1 2 3 4 5 6")],
)
def test_one_alternative_and_nested_mail_but_no_attachments(plain, expected):
    inner = EmailMessage()
    inner["From"], inner["Subject"] = "hidden@example.org", "inner subject"
    inner.set_content("inner text")
    message = EmailMessage()
    message.set_content(plain)
    message.add_alternative("<p>1 2 3 4 5 6</p>", subtype="html")
    message.add_attachment("attached text", filename="notes.txt")
    message.add_attachment(b"%PDF words", maintype="application", subtype="pdf")
    message.add_attachment(inner)
    assert read(message.as_bytes())[1] == f"{expected}\n\ninner subject\n\ninner text"


@pytest.mark.parametrize(
    ("headers", "text"),
    [
        ("Content-Type: text/plain; name=a.txt", ""),
        ("Content-Disposition: ATTACHMENT", ""),
        ("Content-Disposition: inline; filename*0=a.txt", "words"),
        ("Content-Disposition: unknown", "words"),
    ],
)
def test_a_named_part_is_an_attachment_unless_it_is_inline(headers, text):
    assert read(f"{headers}\n\nwords".encode())[1] == text


def test_an_attached_message_in_base64():
    headers = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
    assert read(headers + base64.encodebytes(b"To: a\nSubject: s\n\nhi"))[1] == "s\n\nhi"


FRAGMENTS = [
    b"; boundary*0=a; boundary*=b",
    *[
        b"Subject: ",
        b"=?utf-8?b?",
        b"=?utf-7?q?+2AA-",
        b"?=",
        b"\n",
        b"\r",
        b"\n\n",
        b"--b\n",
        b" ",
    ],
    *[b"Content-Type: ", b"multipart/alternative; boundary=b", b"message/rfc822", b"text/html"],
    *[b"; charset=utf-16", b"; name*=x''%ff", b"; boundary*=\xff''b", b"Content-Disposition: "],
    *[b"Content-Transfer-Encoding: ", b"base64", b"x-uuencode", b"<![", b"&#xd800;", b"From "],
]


@pytest.mark.slow
@given(
    st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=4), max_size=30), max_size=10)
)
def test_any_bytes_give_printable_text(messages):
    for fragments in messages:
        assert not re.search("[\ud800-\udfff]", "".join(read(b"".join(fragments))))


def test_parsing_starts_no_program_and_opens_no_socket(monkeypatch):
    html("imports are done")
    monkeypatch.delattr(subprocess, "Popen")
    monkeypatch.delattr(socket, "socket")
    raw = b'Received: from a.example by b.example\nSubject: s\n\n<html><img src="//c.example/i">x'
    assert parse_mail(raw, "m") == Mail("m", "s", "x")


@pytest.mark.slow
def test_importing_the_readers_loads_no_parser():
    code = "import sys, flclassificationdata.readers.by_path; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"lxml", "chardet", "openpyxl", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("ending", [b"\n", b" \t\n", b"  \r\n"])
def test_spaces_after_a_soft_line_break_split_no_word(ending):
    raw = b"Content-Transfer-Encoding: quoted-printable\n\nthe meet=" + ending + b"ing =3D lunch\n"
    assert parse_mail(raw, "a").text.strip() == "the meeting = lunch"
