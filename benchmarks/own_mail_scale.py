"""Time and memory to prepare own mail, at Enron's size and at ten times that.

The mail is made up: six sites, each with an mbox of ham and a folder of spam. Words follow Zipf's
law over an open vocabulary, so that the vocabulary grows with the corpus.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.settings import DataSettings
from flsuite.system.processes.metering import hardware

ENRON_MAILS, SITES, WORDS_A_MAIL = 33_716, 6, 230
SEPARATOR = "From a@example.org Mon Jan  1 00:00:00 2024\n"


def write_mail(folder: Path, mails: int) -> None:
    random = np.random.default_rng(0)

    def message() -> str:
        words = [f"w{rank:x}" for rank in (random.zipf(1.4, WORDS_A_MAIL) % 2**24).tolist()]
        return f"Subject: {' '.join(words[:5])}\n\n{' '.join(words[5:])}\n\n"

    for site in range(SITES):
        (spam := folder / f"office-{site}" / "spam").mkdir(parents=True)
        with spam.with_name("ham.mbox").open("w") as ham:
            for number in range(mails // SITES // 2):
                ham.write(SEPARATOR + message())
                (spam / f"{number}.eml").write_text(message())


def measure(folder: Path) -> None:
    """In a process of its own, so that the peak is that of this size alone."""
    seconds = []
    for _ in ("cold", "cached"):
        start = time.perf_counter()
        data = prepare(DataSettings(path=str(folder)), 0, sequences=False)
        seconds.append(time.perf_counter() - start)
    own, workers = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu = sum(usage.ru_utime + usage.ru_stime for usage in (own, workers))
    print(
        f"{data.every_row().shape[0]:>9,} mails: {seconds[0]:6.1f} s, cached {seconds[1]:4.1f} s, "
        f"CPU {cpu:6.1f} s, peak {own.ru_maxrss / 1024:5.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure)
        return
    print(hardware(), flush=True)
    for scale in options.scales:
        with tempfile.TemporaryDirectory() as folder:
            write_mail(Path(folder, "mail"), round(scale * ENRON_MAILS))
            command = [sys.executable, __file__, "--measure", str(Path(folder, "mail"))]
            subprocess.run(command, env=os.environ | {"FLSUITE_CACHE": folder}, check=True)


if __name__ == "__main__":
    main()
