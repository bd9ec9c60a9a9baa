"""`flsuite filter` beside a release's `predict`, and `flsuite serve` beside bogofilter. Linux only.

python benchmarks/mail_filter.py SPAMASSASSIN --release CHECKOUT [--mails N] [--starts N]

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
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median

import flsuite
from flsuite.system.processes.metering import hardware

FLSUITE = [sys.executable, "-P", "-m", "flsuite"]
HOST = "127.0.0.1"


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


def call(command: Sequence[object], mail: bytes, env: dict[str, str] | None = None) -> None:
    done = subprocess.run(list(map(str, command)), input=mail, env=env, capture_output=True)
    if not done.stdout or done.stderr.startswith((b"flsuite:", b"Traceback")):
        raise RuntimeError(done.stderr)


def ask(port: int, mail: bytes) -> None:
    """As a mail server does that speaks the protocol itself."""
    with socket.create_connection((HOST, port)) as connection:
        connection.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n" % len(mail) + mail)
        if b"EX_OK" not in connection.recv(1024):
            raise RuntimeError("the server refused a mail")


def in_turns(
    ways: dict[str, Callable[[bytes], None]], mails: list[bytes], server: int | None
) -> dict[str, tuple[list[float], list[float]]]:
    """Each way's wall and CPU seconds for each mail. CPU is that of all processes that work."""
    clock = ~server << 3 | 2 if server else None  # Linux's CPU clock of a process

    def now() -> tuple[float, float]:
        return time.perf_counter(), cpu_s() + (time.clock_gettime(clock) if clock else 0)

    taken = {name: ([], []) for name in ways}
    for mail in [mails[0], *mails]:
        for name, way in ways.items():
            before = now()
            way(mail)
            for times, start, end in zip(taken[name], before, now(), strict=True):
                times.append(end - start)
    return {name: (wall[1:], cpu[1:]) for name, (wall, cpu) in taken.items()}


def starts(models: dict[str, Path], mails: list[bytes], release: Path, home: Path) -> None:
    """The release predicts with a Naive Bayes model that it trains itself."""

    def predict(mail: bytes) -> None:
        (path := home / "mail.eml").write_bytes(mail)
        env = os.environ | {"PYTHONPATH": str(release)}
        call([*FLSUITE, "predict", home / "released" / "model.npz", path], b"", env)

    (study := home / "study.toml").write_text('model.name="naive-bayes"\ndata.path="train"')
    env = os.environ | {"PYTHONPATH": str(release)}
    call([*FLSUITE, "run", study, "--out", home / "release", "--set", "data.clients=3"], b"", env)
    next((home / "release" / "runs").iterdir()).rename(home / "released")
    ways = {"release's predict": predict}
    for name, model in ({"release's model": home / "released"} | models).items():
        ways[f"filter, {name}"] = partial(call, [*FLSUITE, "filter", model])
    taken = {name: cpu for name, (_, cpu) in in_turns(ways, mails, None).items()}
    for name, cpu in taken.items():
        share = fmean(cpu) / fmean(taken["release's predict"])
        print(f"{name:<26}{fmean(cpu):5.2f} CPU s, at most {max(cpu):.2f}: {share:.2f}", flush=True)


def answers(name: str, model: Path, mails: list[bytes], bogofilter: list[object]) -> None:
    with subprocess.Popen([*FLSUITE, "serve", model, "--port=0"], stderr=subprocess.PIPE) as server:
        try:
            port = int(re.search(rb":(\d+)", server.stderr.readline())[1])
            spamc = ["spamc", "-d", HOST, "-p", port, "-x", "-s", 10 << 20, "-c"]
            ways = {
                "bogofilter": partial(call, [*bogofilter, "-T"]),
                f"serve, {name}": partial(ask, port),
                "the same through spamc": partial(call, spamc),
            }
            for way, (wall, cpu) in in_turns(ways, mails, server.pid).items():
                print(
                    f"{way:<26}{1e3 * fmean(cpu):5.1f} CPU ms; wall: median "
                    f"{1e3 * median(wall):.1f} ms, mean {1e3 * fmean(wall):.1f} ms",
                    flush=True,
                )
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archives", type=Path, metavar="SPAMASSASSIN")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--mails", type=int, default=650, help="for `serve`")
    parser.add_argument("--starts", type=int, default=10, help="for `filter`")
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
        if options.release:
            starts(models, mails[: options.starts], options.release.resolve(), home)


if __name__ == "__main__":
    main()
