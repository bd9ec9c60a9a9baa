import asyncio
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from email import message_from_bytes, policy

import psutil
import pytest
from promises.stored import FLSUITE

from flsuite.cli.parser import main
from flsuite.filtering import server as server_module
from flsuite.filtering import spool
from flsuite.filtering.current import CurrentModel
from flsuite.filtering.judge import Verdict
from flsuite.filtering.server import HOST, Server
from flsuite.filtering.spamd import Request, answer, score
from flsuite.filtering.workers import LANES, Workers
from flsuite.system.processes.children import is_listening

SPAM = b"x-flsuite-label: ham\nSubject: winner\n\ncasino prize lottery jackpot \xe9\n"
HAM = b"Subject: agenda\r\n\r\nmeeting minutes budget review\r\n"
LIMIT = 100_000
CHECK = b"CHECK SPAMC/1.5\r\n"
PATIENCE_S = 60  # only a test that fails waits so long


class Running:
    """A server in a thread. No deadline comes unless a test sets one."""

    def __init__(self, load, limit=LIMIT, allow_tell=False):
        self.said, self.closing = [], ExitStack()
        workers = Workers(load, limit, self.said.append)
        self.said.clear()
        server = Server(0, workers, self.said.append, allow_tell=allow_tell)
        self.port, self.loop = server.port, asyncio.new_event_loop()
        self.task = self.loop.create_task(server.run())
        self.thread = threading.Thread(target=self.loop.run_until_complete, args=[self.task])
        self.thread.start()

    def stop(self):
        if not self.task.cancelling():
            self.loop.call_soon_threadsafe(self.task.cancel)

    def has_stopped(self):
        self.thread.join(PATIENCE_S)
        return not self.thread.is_alive()

    def send(self, start):
        client = self.closing.enter_context(socket.create_connection((HOST, self.port), PATIENCE_S))
        client.sendall(start)
        return client

    def ask(self, whole):
        (client := self.send(whole)).shutdown(socket.SHUT_WR)
        return rest_of(client)


class Scripted:
    """A model that does as a mail's first word says. With `wait`, it reads until it is released."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, mail, explain=False):
        if mail.startswith(b"wait"):
            (self.folder / f"{os.getpid()}.reading").touch()
            while not (self.folder / "released").exists():
                time.sleep(0.005)
        elif mail.startswith(b"die"):
            os._exit(1)
        elif mail.startswith(b"fail"):
            raise MemoryError
        return Verdict(f"pid{os.getpid()}")

    def readers(self, count):
        """Their process ids, once there are so many."""
        until(lambda: len(list(self.folder.glob("*.reading"))) >= count)
        return [int(path.stem) for path in self.folder.glob("*.reading")]

    def release(self):
        (self.folder / "released").touch()


def until(holds):
    end = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < end
        time.sleep(0.005)


def request(mail, command=b"CHECK SPAMC/1.5"):
    return command + b"\r\nContent-length: %d\r\n\r\n" % len(mail) + mail


def rest_of(client):
    with suppress(ConnectionResetError), client.makefile("rb") as reply:
        return reply.read()
    return b""


@pytest.fixture
def start(monkeypatch):
    started = []
    monkeypatch.setattr(server_module, "DEADLINE_S", 10 * PATIENCE_S)

    def start(*arguments, **options):
        started.append(Running(*arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.closing.close()
        each.stop()
        assert each.has_stopped()
        each.loop.close()


@pytest.fixture
def load(trained, tmp_path):
    shutil.copy(trained() / "model.npz", tmp_path)
    return lambda note: CurrentModel(tmp_path, note)


@pytest.fixture
def server(start, load):
    return start(load)


@pytest.fixture
def script(tmp_path):
    return Scripted(tmp_path)


@pytest.fixture
def scripted(start, script):
    return start(lambda _: script, limit=1 << 30)


@pytest.fixture
def spamc(server, program):
    def ask(mail, *flags, of=server):
        command = [program("spamc"), "-d", HOST, "-p", str(of.port), *flags]
        done = subprocess.run(command, input=mail, capture_output=True, timeout=PATIENCE_S)
        return done.returncode, done.stdout

    return ask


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


def test_a_ping_needs_no_empty_line_after_it(spamc, server):
    assert spamc(b"", "-K") == (0, b"SPAMD/1.5 0\n")
    assert rest_of(server.send(b"PING SPAMC/1.2\r\n")) == b"SPAMD/1.5 0 PONG\r\n"
    assert server.ask(b"") == b""
    assert not server.said


def test_the_report_has_the_form_that_exim_reads(server):
    form = (
        rb"SPAMD/1\.1 0 EX_OK\r\nSpam: True ; [\d.]+ / 5\.0\r\n\r\n"
        rb"X-Flsuite-Label: spam\nX-Flsuite-Probability: [\d.]+\nX-Flsuite-Reasons: .*casino.*\n"
    )
    assert re.fullmatch(form, server.ask(request(SPAM, b"REPORT SPAMC/1.2\r\nUser: a")))


@pytest.mark.parametrize(("unit", "times"), [("a", 999), ("\U00020000", 400), ("\nBcc: é", 1)])
def test_the_reasons_make_one_line_that_a_mail_may_have(unit, times):
    reasons = "a" + unit * times

    def model(*_, **__):
        return Verdict("spam", reasons=reasons)

    _, report = answer(Request("REPORT", (1, 2)), SPAM, model, LIMIT, print)
    _, line = report.splitlines()
    assert len(line) <= 998
    read = message_from_bytes(report, policy=policy.default)["X-Flsuite-Reasons"]
    assert " ".join(reasons.split()).startswith(read.removesuffix("..."))


def test_spamc_corrects_the_model_only_where_that_is_allowed(spamc, server, start, load):
    learned, already = b"Message successfully un/learned\n", b"Message was already un/learned\n"
    before = spamc(SPAM)
    assert spamc(SPAM, "-L", "ham")[0] != 0
    assert "--allow-tell" in server.said.pop()
    allowed = start(load, allow_tell=True)
    for flags in (["-C", "report"], ["-C", "revoke"]):
        assert b"successfully" not in spamc(SPAM, *flags, of=allowed)[1]
        assert "no mail is reported" in allowed.said.pop()
    assert spamc(SPAM.ljust(LIMIT + 1), "-L", "ham", of=allowed)[0] != 0
    assert "--max-size" in allowed.said.pop()
    assert b"76 EX_PROTOCOL" in allowed.ask(request(SPAM, b"TELL SPAMC/1.5\r\nSet: local"))
    assert spamc(SPAM) == before
    for mail, told in ((SPAM, b"ham"), (HAM, b"spam")):
        said = [spamc(mail, "-L", told, of=allowed)[1] for _ in range(2)]
        assert said == [learned, already]
        for each in (server, allowed):
            assert spamc(mail, of=each)[1].startswith(b"X-Flsuite-Label: " + told)
        said = [spamc(mail, "-L", "forget", of=allowed)[1] for _ in range(2)]
        assert said == [learned, already]
    assert spamc(SPAM) == spamc(SPAM, of=allowed) == before


def test_a_mail_over_the_limit_is_unsure_and_loses_a_forged_label(spamc, server):
    assert spamc(HAM.ljust(LIMIT, b"\n"))[1].startswith(b"X-Flsuite-Label: ham\r\n")
    forged, padding = b"X-FLSUITE-Label:\n ham\n", b"Received: by a relay\n" * LIMIT
    for head, rest in ((b"To: a\n", b"\n".ljust(LIMIT, b"a")), (padding, b"\nbody\n")):
        for flags in ([], ["--headers"]):
            found = spamc(head + forged + rest, "-s", "9000000", *flags)
            assert found == (0, b"X-Flsuite-Label: unsure\n" + head + rest)
            assert "over the limit of 100,000 bytes" in server.said.pop()


def test_a_bad_request_gets_its_cause_and_the_server_goes_on(server, monkeypatch):
    monkeypatch.setattr(server_module, "MOST_BYTES", LIMIT)
    for sent, cause in [
        (b"GET / HTTP/1.1\r\n\r\n", b"76 EX_PROTOCOL the first line"),
        (b"a" * LIMIT, b"76 EX_PROTOCOL the first line"),
        (b"DANCE SPAMC/1.5\r\n\r\n", b"no command DANCE"),
        (CHECK + b"a: b\r\n" * 999, b"no empty line"),
        (CHECK + b"words\r\n\r\n", b"no empty line"),
        (CHECK, b"ends before its mail"),
        (CHECK + b"Content-length: -1\r\n\r\n", b"not a number"),
        (CHECK + b"Content-length: 9\r\n\r\nshort", b"shorter than"),
        (CHECK + b"Compress: zlib\r\n\r\nplain", b"without -z"),
        (CHECK + b"\r\n" + b"a" * (LIMIT + 1), b"65 EX_DATAERR"),
        (request(b"a" * 50 * LIMIT), b"65 EX_DATAERR"),
        (CHECK + b"\r\n" + SPAM, b"Spam: True"),
        (request(SPAM) + b"\r\n", b"Spam: True"),
    ]:
        assert cause in server.ask(sent)


@pytest.mark.slow
def test_many_clients_each_get_their_own_mail(spamc):
    mails = [(SPAM, HAM)[n % 2] + b" " * 700 * n + b"\n%d\n" % n for n in range(128)]
    with ThreadPoolExecutor(len(mails)) as pool:
        answers = list(pool.map(lambda mail: spamc(mail, "-E", "-x"), mails))
    for n, (status, output) in enumerate(answers):
        assert (status, output.splitlines()[-1]) == (1 - n % 2, b"%d" % n)


def test_clients_that_stall_at_any_point_delay_no_other_and_may_go_on(server):
    whole = request(SPAM)
    stalled = [(server.send(whole[:cut]), whole[cut:]) for cut in range(len(whole))]
    assert b"Spam: True" in (expected := server.ask(whole))
    for client, rest in stalled:
        client.sendall(rest)
        assert rest_of(client) == expected


def test_a_client_too_many_takes_the_place_of_the_oldest(start, load, monkeypatch):
    monkeypatch.setattr(server_module, "MOST_CLIENTS", 3)
    server = start(load)
    oldest, *others = (server.send(CHECK) for _ in range(3))
    assert b"Spam: True" in server.ask(request(SPAM))
    assert rest_of(oldest) == b""
    for client in others:
        client.sendall(request(SPAM).removeprefix(CHECK))
        assert b"Spam: True" in rest_of(client)


def test_the_deadline_holds_for_a_client_that_keeps_sending(server, monkeypatch):
    monkeypatch.setattr(server_module, "DEADLINE_S", 0.05)
    client = server.send(CHECK + b"\r\n")
    with pytest.raises(ConnectionError):
        until(lambda: client.sendall(b"a"))
    assert server.said == ["A client was dropped: its time was up."]


@pytest.mark.slow
def test_the_deadline_holds_for_reading_the_mail_and_for_writing(scripted, script, monkeypatch):
    monkeypatch.setattr(server_module, "DEADLINE_S", 1)
    endless = scripted.send(request(b"wait"))
    with suppress(ConnectionError):  # its answer is more than the sockets hold, and is never read
        scripted.send(request(b"\n" * 30_000_000, b"PROCESS SPAMC/1.5"))
    until(lambda: scripted.said == ["A client was dropped: its time was up."] * 2)
    assert rest_of(endless) == b""
    assert not any(map(psutil.pid_exists, script.readers(0)))


def test_slow_mails_delay_no_other_and_few_are_read_at_once(scripted, script):
    (small, _), (_, places), _ = LANES.items()
    slow = [scripted.send(request(b"wait".ljust(small + 1))) for _ in range(places + 5)]
    slow.append(scripted.send(request(b"wait")))
    script.readers(places + 1)
    assert b"EX_OK" in scripted.ask(request(b"quick"))
    assert len(script.readers(0)) == places + 1
    script.release()
    assert all(b"EX_OK" in rest_of(client) for client in slow)


def test_a_worker_keeps_no_other_clients_connection_open(scripted, script):
    earlier = scripted.send(b"PING")
    scripted.send(request(b"wait"))
    (reader,) = script.readers(1)
    assert not psutil.Process(reader).net_connections("tcp")
    earlier.sendall(b" SPAMC/1.5\r\n")
    assert b"PONG" in rest_of(earlier)
    script.release()


def test_a_worker_that_fails_or_dies_costs_only_its_own_mail(scripted):
    def worker(mail=b"quick"):
        return int(scripted.ask(request(mail, b"SYMBOLS SPAMC/1.5")).split(b"PID")[1])

    assert b"75 EX_TEMPFAIL MemoryError" in scripted.ask(request(b"fail"))
    assert b"75 EX_TEMPFAIL the process that read" in scripted.ask(request(b"die"))
    idle = worker()
    assert worker() == idle
    os.kill(idle, signal.SIGKILL)
    os.waitid(os.P_PID, idle, os.WEXITED | os.WNOWAIT)
    assert worker() != idle
    assert not psutil.pid_exists(worker(b"a" * 2_000_000))


def test_waiting_mail_takes_bounded_room_which_small_mail_does_not_need(scripted, monkeypatch):
    monkeypatch.setattr(spool, "ALL_BYTES", 3 * LIMIT)
    large = request(b"a" * 2 * LIMIT)
    holder = scripted.send(large[:-1])
    until(lambda: spool.Spool._in_all == 2 * LIMIT - 1)
    assert b"75 EX_TEMPFAIL 300,000 bytes of mail are waiting" in scripted.ask(large)
    assert b"EX_OK" in scripted.ask(request(b"small"))
    holder.close()
    until(lambda: spool.Spool._in_all == 0)
    assert b"EX_OK" in scripted.ask(large)


def test_stopping_answers_the_requests_under_way(scripted, script, monkeypatch):
    monkeypatch.setattr(server_module, "STOPPING_S", PATIENCE_S)
    sending, waiting = scripted.send(CHECK), scripted.send(request(b"wait"))
    script.readers(1)
    scripted.stop()
    until(lambda: not is_listening(scripted.port))
    script.release()
    sending.sendall(b"Content-length: 1\r\n\r\na")
    assert all(b"EX_OK" in rest_of(client) for client in (sending, waiting))


def test_stopping_waits_neither_for_slow_clients_nor_for_slow_mail(scripted, script, monkeypatch):
    monkeypatch.setattr(server_module, "STOPPING_S", 0.01)
    scripted.send(CHECK)
    scripted.send(request(b"wait"))
    (reader,) = script.readers(1)
    scripted.stop()
    assert scripted.has_stopped()
    assert not psutil.pid_exists(reader)


def test_a_system_that_cannot_fork_gives_the_same_answer(server, monkeypatch):
    expected = server.ask(process := request(SPAM, b"PROCESS SPAMC/1.5"))
    monkeypatch.delattr(os, "fork")
    assert server.ask(process) == expected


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


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_the_command_listens_on_loopback_and_leaves_no_worker(trained, capsys, ending):
    command = [*FLSUITE, "serve", trained(), "--port=0", "--max-fpr=0.1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "The threshold is" in process.stderr.readline()
            port = re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1]
            with socket.create_connection((HOST, int(port))) as client:
                client.sendall(request(SPAM))
                assert b"Spam: True" in rest_of(client)
            (worker,) = psutil.Process(process.pid).children()
            assert main(["serve", str(trained()), "--port", port]) == 2
            assert "cannot listen" in capsys.readouterr().err
        finally:
            process.send_signal(ending)
    assert process.returncode == (-ending if ending == signal.SIGKILL else 0)
    with suppress(psutil.NoSuchProcess):
        until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
