"""What one site sends and receives in a round of the LSTM, with and without SecAgg+.

Traffic depends on the network's size and the number of sites, so a few mails are enough.
"""

import tempfile
from pathlib import Path

import flsuite

STUDY = """
rounds = 3
secagg = [false, true]
data = {name = "enron", fraction = 0.01}
model = {name = "lstm"}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        study = Path(name, "traffic.toml")
        study.write_text(STUDY)
        for row in flsuite.run(study, name):
            sent, received = row["bytes_sent"] / 1000, row["bytes_received"] / 1000
            print(f"secagg = {row['secagg']!s:<6}{sent:7.1f} kB sent {received:7.1f} kB received")


if __name__ == "__main__":
    main()
