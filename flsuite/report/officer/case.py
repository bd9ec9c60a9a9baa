"""The facts of a run that decide what its page may say."""

from dataclasses import dataclass
from typing import Literal, Self

from flsuite.report.wording.outcome_text import WORDS, Words
from flsuite.store.records import Guarantee, RunRecord


@dataclass(frozen=True)
class Case:
    record: RunRecord
    given: Guarantee
    mode: str
    masks: Literal["SecAgg+", "pairwise"] | None
    colluders: int | None  # None where each site adds all of its own noise
    real: bool  # whether sites kept rows of their own, of which the server had no copy
    unit: Literal["row", "person", "client"]
    exact_figures: bool  # whether counts, scores, the hash and meters left as they are
    current: bool  # from after release 0.2.0: real sites approve, and scoring is a sum

    @classmethod
    def of(cls, record: RunRecord) -> Self:
        """A key that is newer than the record is missing from it, and was off."""
        assert record.privacy
        settings = record.settings
        privacy, secagg = settings["privacy"], settings.get("secagg")
        by_person = record.privacy.mechanism == "record" and settings["data"].get("person")
        return cls(
            record,
            record.privacy,
            settings["mode"],
            masks="pairwise" if secagg == "pairwise" else "SecAgg+" if secagg else None,
            colluders=privacy["colluders"] if privacy.get("noise") == "shared" else None,
            real=bool(settings["data"].get("remote")),
            unit="client" if privacy.get("unit") == "client" else "person" if by_person else "row",
            exact_figures=privacy.get("scores") != "noisy",
            current=int(record.versions.get("protocol", 0)) >= 3,
        )

    @property
    def words(self) -> Words:
        return WORDS[self.record.settings["data"].get("outcome") or "classes"]

    @property
    def product(self) -> str:
        """What the run makes."""
        return "the results" if self.record.analyses_only else "the model"

    @property
    def shared(self) -> bool:
        return self.colluders is not None

    @property
    def record_level(self) -> bool:
        return self.given.mechanism == "record"
