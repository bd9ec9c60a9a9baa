"""One run, as the server holds it: what horizontal and vertical training both start from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from flclassificationdata.dataset import Description
from flsuite.history import History
from flsuite.protocol import Exchange, Greeting, RunError
from flsuite.records import RunRecord
from flsuite.settings import Settings

PROGRESS_FILE = "progress"  # "rounds done, rounds in all", for whoever watches the run's folder


def check_code(greetings: Sequence[Greeting], code: str) -> None:
    for greeting in greetings:
        if greeting.code != code:
            names = ", ".join(greeting.sites)
            raise RunError(f"{names} runs flsuite {greeting.code}, and the server runs {code}")


@dataclass(frozen=True)
class Job:
    settings: Settings
    data: Description
    exchange: Exchange
    folder: Path
    record: RunRecord  # filled in as the run goes
    log: Callable[[str], None]

    def meet(self, others: Sequence[str] = ()) -> list[Greeting]:
        """Make sure that the sites run the server's code, on the data that the server expects."""
        greetings = self.exchange.greet([*self.data.sites, *others])
        check_code(greetings, self.record.versions["flsuite"])
        for greeting in greetings:
            names = ", ".join(greeting.sites)
            if greeting.data_digest not in (None, self.data.digest):
                what = "the word vectors" if self.settings.data.remote else self.data.name
                raise RunError(f"{names} holds another copy of {what} than the server")
        self.record.hardware["device"] = ", ".join(sorted({each.device for each in greetings}))
        return greetings

    def history(self, rounds: int) -> History:
        def on_round(number: int) -> None:
            (self.folder / PROGRESS_FILE).write_text(f"{number} {rounds}")
            self.log(f"round {number} of {rounds} took {self.record.rounds[-1].wall_s:.2f} s")

        return History(self.record, on_round)
