"""The manual's recipes, as the page has them, under the programs that they are for."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from email import message_from_bytes
from pathlib import Path

import pytest
from promises.stored import FLSUITE

from flsuite.system.processes.children import await_port, free_port, running

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "guides" / "mail-servers.md").read_text("utf-8")
HAM = b"Subject: agenda\n\nmeeting minutes budget review\nFrom here\nX-Flsuite-Label: a\n"
SPAM = b"Subject: winner\n\ncasino prize lottery jackpot pills bonus\n"
FORGED = (
    b"x-FLSUITE-label: spam\nTo: a\nX-Flsuite-Label:\n spam\nX-Flsuite-Label : spam\n"
    b"X-FLSUITE-PROBABILITY: forged\nx-flsuite-reasons: forged\n\tforged\n"
)
MAX_SIZE = 50_000
MAILBOX = {
    "2.3": "mail_location = maildir:~/Maildir\n",
    "2.4": "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n"
    "mail_driver = maildir\nmail_path = ~/Maildir\n",
}
AGENT = "mail_plugins = sieve\nssl = no\nlog_path = /dev/stderr\nstats_writer_socket_path =\n"


def recipe(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def delivered(maildir, sent):
    """The folder and the labels of the one mail that came, whose body must be whole."""
    (file,) = maildir.glob("**/new/*")
    mail = file.read_bytes().replace(b"\r\n", b"\n")
    file.unlink()
    head, body = mail.split(b"\n\n", 1)
    assert body.rstrip(b"\n") == sent.split(b"\n\n", 1)[1].rstrip(b"\n")
    assert b"forged" not in head
    labels = message_from_bytes(mail).get_all("X-Flsuite-Label", [])
    assert head.lower().count(b"x-flsuite-label") == len(labels)
    return "Junk" if ".Junk" in file.parts else "Inbox", labels


@pytest.fixture
def procmail(program, tmp_path):
    def deliver(mail, model, command=FLSUITE):
        text = recipe("procmail").replace("/opt/flsuite/bin/flsuite", " ".join(command))
        (rc := tmp_path / "rc").write_text(
            f"MAILDIR={tmp_path}\nSHELL=/bin/false\nDEFAULT=./\n"
            f"PYTHONPATH={os.environ.get('PYTHONPATH', '')}\n"
            + text.replace("/srv/office/latest/federated", str(model))
        )
        subprocess.run([program("procmail"), "-m", rc], input=mail, check=True)
        return delivered(tmp_path, mail)

    return deliver


def test_procmail_sorts_mail_by_the_filters_label_alone(procmail, trained):
    assert procmail(SPAM, trained()) == ("Junk", ["spam"])
    assert procmail(FORGED + HAM, trained()) == ("Inbox", ["ham"])


def test_procmail_delivers_without_a_forged_label_if_the_filter_fails(procmail, tmp_path):
    assert procmail(FORGED + HAM, tmp_path / "missing") == ("Inbox", [])
    starts = (b"", b" indented\n", b"To: a\nno field\n", b"To: a\0b\n", b"To: a\n" * 100_000)
    for mail in (SPAM, *(start + FORGED + b"\nbody\n" for start in starts)):
        assert procmail(mail, "model", command=[f"{tmp_path}/missing"]) == ("Inbox", [])


@pytest.fixture(scope="module")
def port(trained):
    port = free_port()
    with running([*FLSUITE, "serve", trained(), f"--port={port}", f"--max-size={MAX_SIZE}"]) as own:
        await_port(port, own, "serve")
        yield port


@pytest.fixture
def dovecot(program):
    """Its delivery agent, which needs no running server, and refuses to deliver as root."""
    agent = Path(program("sievec")).parents[1] / "lib" / "dovecot" / "dovecot-lda"
    server = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin")
    version = subprocess.check_output([server, "--version"], text=True)[:3]
    user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    identity = {} if os.getuid() else {"user": user.pw_uid, "group": user.pw_gid}

    def deliver(mail, port, spamc="spamc"):
        with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
            (home := Path(folder)).chmod(0o777)
            if spamc:
                (home / "spamc").symlink_to(program(spamc))
            (home / "flsuite.sieve").write_text(recipe("sieve").replace("7830", str(port)))
            settings = f"{MAILBOX[version]}{AGENT}base_dir = {home}\n"
            settings += re.sub(
                "/etc/dovecot|/usr/local/lib/sieve", folder, recipe(f"dovecot-{version}")
            )
            (home / "conf").write_text(settings)
            env = {"HOME": folder, "USER": user.pw_name}
            subprocess.run(
                [agent, "-c", home / "conf"], input=mail, env=env, check=True, **identity
            )
            return delivered(home, mail)

    return deliver


def test_dovecot_sorts_mail_by_the_servers_label_alone(dovecot, port):
    assert dovecot(SPAM, port) == ("Junk", ["spam"])
    assert dovecot(FORGED + HAM, port) == ("Inbox", ["ham"])
    # Dovecot 2.3 crashes if it is to delete a header from this one.
    assert dovecot(b"To: a\nno field\n" + SPAM, port)[1]


def test_dovecot_delivers_a_large_mail_without_a_forged_label(dovecot, port):
    assert dovecot(FORGED + HAM + b"a\n" * MAX_SIZE, port) == ("Inbox", ["unsure"])
    assert dovecot(FORGED + HAM + (b"a" * 70 + b"\n") * 150_000, port) == ("Inbox", [])


@pytest.mark.parametrize("spamc", ["spamc", "false", None])
def test_dovecot_delivers_without_a_forged_label_if_serve_or_spamc_fails(dovecot, spamc):
    assert dovecot(FORGED + HAM + b"a\n" * 200_000, free_port(), spamc) == ("Inbox", [])
