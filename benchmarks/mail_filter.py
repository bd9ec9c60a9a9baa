"""`flsuite filter`, and `flsuite serve` beside bogofilter and beside slow clients. Linux only.

python benchmarks/mail_filter.py SPAMASSASSIN [--mails N] [--starts N] [--seconds S]

SPAMASSASSIN is a folder with archives of that public corpus. Both filters learn from the same four
fifths of it, and are timed on a sample of the rest, in turns. It needs spamc and bogofilter.
"""

import argparse
import os
import random
import re
import resource
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import fmean, median

import psutil

import flsuite
from flsuite.system.processes.metering import hardware

FLSUITE = [sys.executable, "-P", "-m", "flsuite"]
HOST = "127.0.0.1"
DRIP_S = 10
SLOW = b"Content-Type: text/html\n\n" + b"<b>a" * 1_250_000  # within the readers' limits
LARGE = b"Content-Type: image/png\n\n" + (b"A" * 76 + b"\n") * 130_000


def unpack(archives: Path, home: Path) -> list[bytes]:
    """Writes the training mail to `train/LABEL/`, and returns the rest, shuffled."""
    mails = []
    for path in sorted(archives.glob("*.tar.bz2")):
        with tarfile.open(path) as archive:
            members = (each for each in archive if each.isfile() and "cmds" not in each.name)
            label = "ham" if "ham" in path.name else "spam"
            mails += [(label, archive.extractfile(member).read()) for member in members]
    random.Random(0).shuffle(mails)
    for number, (label, mail) in enumerate(mails[len(mails) // 5 :]):
        (home / "train" / label).mkdir(parents=True, exist_ok=True)
        (home / "train" / label / str(number)).write_bytes(mail)
    return [mail for _, mail in mails[: len(mails) // 5]]


def cpu_s() -> float:
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime


def call(command: Sequence[object], mail: bytes) -> None:
    done = subprocess.run(list(map(str, command)), input=mail, capture_output=True)
    if not done.stdout or done.stderr.startswith((b"flsuite:", b"Traceback")):
        raise RuntimeError(done.stderr)


def ask(port: int, mail: bytes) -> float:
    """As a mail server does that speaks the protocol itself. The seconds until the answer."""
    start = time.perf_counter()
    with socket.create_connection((HOST, port)) as connection:
        connection.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n" % len(mail))
        connection.sendall(mail)
        if b"EX_OK" not in connection.recv(1024):
            raise ConnectionError("the server refused a mail")
    return time.perf_counter() - start


@contextmanager
def serving(model: Path) -> Iterator[tuple[psutil.Popen, int]]:
    with psutil.Popen([*FLSUITE, "serve", model, "--port=0"], stderr=subprocess.PIPE) as server:
        try:
            said = next(line for line in server.stderr if line.startswith(b"Answering"))
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield server, int(re.search(rb":(\d+)", said)[1])
        finally:
            with suppress(psutil.NoSuchProcess):
                server.terminate()


def in_turns(
    ways: dict[str, Callable[[bytes], object]], mails: list[bytes], servers: Sequence[int] = ()
) -> dict[str, tuple[list[float], list[float]]]:
    """Each way's wall and CPU seconds for each mail. CPU is that of all processes that work."""
    clocks = [~pid << 3 | 2 for pid in servers]  # Linux's CPU clock of a process

    def now() -> tuple[float, float]:
        return time.perf_counter(), cpu_s() + sum(map(time.clock_gettime, clocks))

    taken = {name: ([], []) for name in ways}
    for mail in [mails[0], *mails]:
        for name, way in ways.items():
            before = now()
            way(mail)
            for times, start, end in zip(taken[name], before, now(), strict=True):
                times.append(end - start)
    return {name: (wall[1:], cpu[1:]) for name, (wall, cpu) in taken.items()}


def starts(models: dict[str, Path], mails: list[bytes]) -> None:
    ways = {name: partial(call, [*FLSUITE, "filter", model]) for name, model in models.items()}
    for name, (_, cpu) in in_turns(ways, mails).items():
        print(f"{f'filter, {name}':<26}{fmean(cpu):5.2f} CPU s, at most {max(cpu):.2f}", flush=True)


def answers(name: str, model: Path, mails: list[bytes], bogofilter: list[object]) -> None:
    with serving(model) as (server, port):
        ask(port, b"")  # which starts the worker
        spamc = ["spamc", "-d", HOST, "-p", port, "-x", "-s", 10 << 20, "-c"]
        ways = {
            "bogofilter": partial(call, [*bogofilter, "-T"]),
            f"serve, {name}": partial(ask, port),
            "the same through spamc": partial(call, spamc),
        }
        pids = [each.pid for each in (server, *server.children())]
        for way, (wall, cpu) in in_turns(ways, mails, pids).items():
            print(
                f"{way:<26}{1e3 * fmean(cpu):5.1f} CPU ms; wall: median "
                f"{1e3 * median(wall):.1f} ms, mean {1e3 * fmean(wall):.1f} ms",
                flush=True,
            )


def drip(port: int, over: threading.Event, clients: int) -> str:
    """Each sends a byte every ten seconds, every other one of its mail, and reconnects."""
    line, sockets = b"CHECK SPAMC/1.5\r\nContent-length: 9999\r\n\r\n", {}
    with ExitStack() as closing:
        while True:
            for n in range(clients):
                with suppress(KeyError, ConnectionError):
                    connection, left = sockets.pop(n)
                    connection.send(left[:1] or b"a")
                    sockets[n] = connection, left[1:]
                with suppress(ConnectionError):  # the server is stopping
                    if n not in sockets:
                        connection = closing.enter_context(socket.create_connection((HOST, port)))
                        sockets[n] = (
                            connection,
                            line[connection.send(line if n % 2 else line[:1]) :],
                        )
            if over.wait(DRIP_S):
                return ""


def press(port: int, over: threading.Event, clients: int, mail: bytes) -> str:
    """Each sends this mail again and again."""

    def again(_: int) -> list[float]:
        waits = []
        while not over.is_set():
            try:
                waits.append(ask(port, mail))
            except ConnectionError:
                over.wait(1)
        return waits

    with ThreadPoolExecutor(clients) as pool:
        waits = [wait for own in pool.map(again, range(clients)) for wait in own]
    return f"; {len(waits)} of theirs answered, in a median of {median(waits):.1f} s"


def memory_mb(server: psutil.Process) -> float:
    """With its workers. A page that they share counts once."""
    total = 0
    for each in (server, *server.children()):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_full_info().pss
    return total / 1e6


def beside_others(model: Path, mails: list[bytes], seconds: float) -> None:
    """One client asks about an ordinary mail twenty times a second, and then SIGTERM comes."""
    others = {
        "nobody": partial(drip, clients=0),
        "64 slow clients": partial(drip, clients=64),
        "1,000 slow clients": partial(drip, clients=1000),
        "3,000 slow clients": partial(drip, clients=3000),
        "1 slow mail": partial(press, clients=1, mail=SLOW),
        "8 slow mails": partial(press, clients=8, mail=SLOW),
        "100 mails of 10 MB": partial(press, clients=100, mail=LARGE),
    }
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for name, load in others.items():
        over, waits, peak = threading.Event(), [], 0.0
        with serving(model) as (server, port), ThreadPoolExecutor(1) as pool:
            theirs, end = pool.submit(load, port, over), time.monotonic() + seconds
            try:
                for mail in cycle(mails):
                    time.sleep(0.05)
                    waits.append(ask(port, mail))
                    peak = max(peak, memory_mb(server))
                    if (now := time.monotonic()) > end:
                        break
                server.terminate()
                server.wait()
                stopping = time.monotonic() - now
            finally:
                over.set()
        print(
            f"{f'beside {name}':<26} {len(waits)} answers: median {1e3 * median(waits):.1f} ms, "
            f"longest {1e3 * max(waits):.0f} ms; {peak:.0f} MB; stops in {stopping:.1f} s"
            f"{theirs.result()}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archives", type=Path, metavar="SPAMASSASSIN")
    parser.add_argument("--mails", type=int, default=650, help="for `serve`")
    parser.add_argument("--starts", type=int, default=10, help="for `filter`")
    parser.add_argument("--seconds", type=float, default=25, help="beside each kind of client")
    options = parser.parse_args()
    print(hardware())
    for name in ("OMP", "OPENBLAS", "MKL"):  # a mail system sets none
        os.environ.pop(f"{name}_NUM_THREADS", None)
    with tempfile.TemporaryDirectory() as scratch:
        mails, models = unpack(options.archives, home := Path(scratch)), {}
        os.environ["FLSUITE_CACHE"] = str(home / "cache")
        for name in ("naive-bayes", "logistic"):
            study = {"model.name": name, "data.path": home / "train", "data.clients": 3}
            models[name] = home / name / flsuite.run(study, home / name)[0]["model_path"]
        bogofilter = ["bogofilter", "-C", "-d", home / "bogofilter"]
        for label, flag in (("ham", "-n"), ("spam", "-s")):
            subprocess.run([*bogofilter, flag, "-B", *home.glob(f"train/{label}/*")], check=True)

        for name, model in models.items():
            answers(name, model, mails[: options.mails], bogofilter)
        files = [home / f"new-{number}" for number, _ in enumerate(mails[: options.mails])]
        for file, mail in zip(files, mails, strict=False):
            file.write_bytes(mail)
        before = cpu_s()
        call([*bogofilter, "-T", "-B", *files], b"")
        print(
            f"{'bogofilter, in one batch':<26}{1e3 * (cpu_s() - before) / len(files):5.1f} CPU ms"
        )
        starts(models, mails[: options.starts])
        beside_others(models["logistic"], mails, options.seconds)
    print(f"load average over the last five minutes: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
