"""A real federation on loopback: a server behind its proxy, and three offices with their mail."""

import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import tomli_w
from mailbox_fixtures import made_up_text

from flsuite.cli.parser import main
from flsuite.store.records import RunRecord
from flsuite.system.processes import children

OFFICES = ["north", "south", "west"]
FLSUITE = [sys.executable, "-m", "flsuite"]


def write_mail(folder, seed, count=40):
    rng = np.random.default_rng(seed)
    for number in range(count):
        label = folder / ("spam" if number % 3 == 0 else "ham")
        label.mkdir(parents=True, exist_ok=True)
        _, text = made_up_text(rng, spam=number % 3 == 0)
        (label / f"{number}.eml").write_text(f"Subject: zebrafinch\n\n{text}\n")


def change_toml(path, change):
    content = tomllib.loads(path.read_text())
    change(content)
    path.write_text(tomli_w.dumps(content))


def until(condition, *alive, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert all(process.poll() is None for process in alive), "a process ended early"
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def rounds_done(out):
    with suppress(StopIteration, FileNotFoundError, IndexError):
        return int(next(out.glob("runs/*/progress")).read_text().split()[0])
    return 0


def only_run(out):
    (folder,) = (out / "runs").iterdir()
    return RunRecord.load(folder), folder


class Federation:
    def __init__(self, folder):
        self.folder, self.mail = folder / "federation", folder / "mail"
        self.port, self.link_port = children.free_port(), children.free_port()
        self.processes, self.data = {}, {office: self.mail / office for office in OFFICES}
        arguments = ["--sites", ",".join(OFFICES), "--host", "127.0.0.1", "--port", str(self.port)]
        assert main(["deploy", "init", str(self.folder), *arguments]) == 0
        self.server, self.study = self.folder / "server", self.folder / "server" / "study.toml"
        own = {"interface": "127.0.0.1", "link_port": self.link_port}
        change_toml(self.server / "server.toml", lambda content: content.update(own))
        link = {"address": f"127.0.0.1:{self.link_port}"}
        change_toml(self.study, lambda content: content["superlink"].update(link))
        quick = {"name": "naive-bayes"}  # it takes one round
        change_toml(self.study, lambda content: content.update(model=quick))
        self.private_study = Path(shutil.copy(self.study, self.server / "private.toml"))
        change_toml(self.study, lambda content: content.pop("privacy"))
        for number, office in enumerate(OFFICES):
            write_mail(self.mail / office, number, 90 if office == "north" else 40)  # to score
            if office != "north":  # it takes a process after every run
                path = self.folder / "sites" / office / "site.toml"
                change_toml(path, lambda content: content["node"].update({"train-alone": False}))

    def start(self, name, *command):
        with self.log(name).open("wb") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)

    def log(self, name):
        return self.folder / f"{name}.log"

    def start_server(self):
        self.start("server", *FLSUITE, "deploy", "server", self.server)
        until(lambda: children.is_listening(self.port), self.processes["server"])

    def start_sites(self, *offices, flags=("--rehearsal",)):
        for office in offices:
            bundle = self.folder / "sites" / office
            data = ("--data", self.data[office])
            self.start(office, *FLSUITE, "deploy", "site", bundle, *data, *flags)
        for office in offices:
            log = self.log(office)
            until(lambda log=log: "connected" in log.read_text(), self.processes[office])

    def child(self, name, word):
        """The process below a party's whose command line holds the word."""
        below = psutil.Process(self.processes[name].pid).children()
        (found,) = [process for process in below if word in " ".join(process.cmdline())]
        return found

    def arguments(self, out, *overrides):
        changes = [part for override in overrides for part in ("--set", override)]
        return ["run", str(self.study), "--out", str(out), *changes]

    def stop(self, *names):
        ending = [self.processes.pop(name) for name in names or list(self.processes)]
        for process in ending:
            process.terminate()
        for process in ending:
            process.wait(60)
