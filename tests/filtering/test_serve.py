import re
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from promises.stored import FLSUITE

from flsuite.cli.parser import main
from flsuite.filtering.current import CurrentModel
from flsuite.filtering.judge import Verdict
from flsuite.filtering.spamd import HOST, MOST_CLIENTS, Spamd, score

SPAM = b"x-flsuite-label: ham\nSubject: winner\n\ncasino prize lottery jackpot \xe9\n"
HAM = b"Subject: agenda\r\n\r\nmeeting minutes budget review\r\n"
LIMIT = 100_000


@pytest.fixture
def server(trained, tmp_path):
    shutil.copy(trained() / "model.npz", tmp_path)
    said = []
    with Spamd(0, CurrentModel(tmp_path, said.append), LIMIT, said.append) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.said = said
        yield server
        server.shutdown()


@pytest.fixture
def spamc(server, program):
    def ask(mail, *flags):
        command = [program("spamc"), "-d", HOST, "-p", str(server.server_address[1]), *flags]
        done = subprocess.run(command, input=mail, capture_output=True, timeout=60)
        return done.returncode, done.stdout

    return ask


def raw(address, request):
    with socket.create_connection(address, 30) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as reply:
            return reply.read()


@pytest.mark.parametrize(("mail", "spam"), [(SPAM, True), (HAM, False), (b"To: a\n\n", False)])
def test_each_mode_of_spamc(spamc, trained, filtered, mail, spam):
    expected = filtered(mail, trained())[0]
    label = re.match(rb"X-Flsuite-Label: (\w+)", expected)[1]
    for flags in ([], ["--headers"]):
        assert spamc(mail, "-x", *flags) == (0, expected)
    assert spamc(mail, "-E") == (spam, expected)
    status, summary = spamc(mail, "-c")
    assert (status, float(summary.removesuffix(b"/5.0\n")) >= 5) == (spam, spam)
    assert spamc(mail, "-y") == (0, b"FLSUITE_" + label.upper())
    report = spamc(mail, "-R")[1]
    assert report.startswith(summary + b"X-Flsuite-Label: " + label)
    assert spamc(mail, "-r")[1] == (report if spam else b"")


def test_it_answers_a_ping_and_declines_to_learn(spamc):
    assert spamc(b"", "-K") == (0, b"SPAMD/1.5 0\n")
    assert spamc(SPAM, "-L", "spam")[0] != 0


def test_a_mail_over_the_limit_comes_back_as_it_was(spamc, server):
    mail = HAM.ljust(LIMIT, b"\n")
    assert spamc(mail)[1].startswith(b"X-Flsuite-Label: ham\r\n")
    for large in (mail + b"\n", mail * 50):
        assert spamc(large, "-s", "9000000") == (0, large)
        assert "over the limit of 100,000 bytes" in server.said.pop()


@pytest.mark.slow
def test_many_clients_each_get_their_own_mail_while_one_stalls(spamc, server):
    mails = [(SPAM, HAM)[n % 2] + b"%d\n" % n for n in range(2 * MOST_CLIENTS)]
    with socket.create_connection(server.server_address), ThreadPoolExecutor(len(mails)) as pool:
        answers = list(pool.map(lambda mail: spamc(mail, "-E", "-x"), mails))
    for n, (status, output) in enumerate(answers):
        assert (status, output.splitlines()[-1]) == (1 - n % 2, b"%d" % n)


def test_the_report_has_the_form_that_exim_reads(server):
    request = b"REPORT SPAMC/1.2\r\nUser: a\r\nContent-length: %d\r\n\r\n" % len(SPAM) + SPAM
    form = rb"SPAMD/1\.1 0 EX_OK\r\nSpam: True ; [\d.]+ / 5\.0\r\n\r\nX-Flsuite-Label: spam\n"
    assert re.match(form, raw(server.server_address, request))


def test_a_bad_request_gets_its_cause_and_the_server_goes_on(server):
    check = b"CHECK SPAMC/1.5\r\n"
    for request, cause in [
        (b"GET / HTTP/1.1\r\n\r\n", b"76 EX_PROTOCOL the first line"),
        (b"DANCE SPAMC/1.5\r\n\r\n", b"no command DANCE"),
        (check + b"a: b\r\n" * 99, b"no empty line"),
        (check + b"Content-length: -1\r\n\r\n", b"not a number"),
        (check + b"Content-length: 9\r\n\r\nshort", b"shorter than"),
        (check + b"Compress: zlib\r\n\r\nplain", b"without -z"),
        (check + b"\r\n" + b"a" * (LIMIT + 1), b"65 EX_DATAERR"),
        (check + b"\r\n" + SPAM, b"Spam: True"),
    ]:
        assert cause in raw(server.server_address, request)


def test_a_new_model_is_taken_up_and_a_broken_one_is_not(
    spamc, server, trained, filtered, tmp_path
):
    other, before = trained("logistic", rounds=2), spamc(SPAM)
    (tmp_path / "model.npz").write_bytes(b"half a copy")
    assert spamc(SPAM) == spamc(SPAM) == before
    assert ["the earlier model stays" in line for line in server.said] == [True]
    shutil.copy(other / "model.npz", tmp_path)
    assert before != spamc(SPAM) == (0, filtered(SPAM, other)[0])


def test_a_private_model_is_taken_up_once_its_record_has_come(trained, tmp_path):
    private = trained(
        **{"privacy.epsilon": 20.0, "privacy.repeatable": True, "privacy.scores": "exact"}
    )
    shutil.copy(trained() / "model.npz", tmp_path)
    said = []
    judge = CurrentModel(tmp_path, said.append, max_fpr=0.4)
    for name, outcome in (("model.npz", "holds none"), ("run.json", "new model is in service")):
        shutil.copy(private / name, tmp_path)
        judge(SPAM)
        assert outcome in said[-1]


def test_rounding_never_moves_a_score_across_the_threshold():
    cases = [(False, -1e-9), (False, 0), (True, 0), (True, float("inf")), (False, -2)]
    assert [score(Verdict("", 0.5, *case)) for case in cases] == [4.9, 4.9, 5, 99.9, 3]


def test_the_command_listens_on_loopback_until_it_is_ended(trained, capsys):
    command = [*FLSUITE, "serve", trained(), "--port=0", "--max-fpr=0.1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "The threshold is" in process.stderr.readline()
            port = re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1]
            assert b"PONG" in raw((HOST, int(port)), b"PING SPAMC/1.5\r\n\r\n")
            assert main(["serve", str(trained()), "--port", port]) == 2
            assert "cannot listen" in capsys.readouterr().err
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
