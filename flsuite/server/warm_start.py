"""The server's part in `start_from`: how far an update goes, and what it hands down."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.features.frozen_encoder import differences
from flclassificationdata.names import listed
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.seeds import stream
from flsuite.classifier import NOISY_ROWS, Classifier, State
from flsuite.data.loading import contributors
from flsuite.learning.preliminaries import of_gaps
from flsuite.outcomes.tally import Tally
from flsuite.privacy.carried import carried_over
from flsuite.settings import ModelSettings, Settings
from flsuite.store import operating_points
from flsuite.store.counted import HOW_TO_SETTLE, Counted
from flsuite.store.findings import RunFinding
from flsuite.store.lineage import SourceFiles
from flsuite.store.records import Guarantee, Lineage, RunRecord
from flsuite.store.start import Start, keeps_counted_rows, sources_of

_SPLIT_KEYS = {"test_fraction", "validation", "person", "split", "time", "test_since"}
_DOUBLED = 1.999  # 2, less what masks round away
_ASSUMED_ROWS = 1000  # at least, behind a model whose file does not tell them


def first_state(
    classifier: Classifier[ModelSettings], data: Description, start: Start | None
) -> State:
    fresh = classifier.start(stream(classifier.settings.seed, "start"))
    if start is None:
        return fresh
    try:
        if (before := start.file.header["schema"].get("outcome", "classes")) != data.schema.outcome:
            raise InputError(f'it is for data.outcome = "{before}", not "{data.schema.outcome}"')
        if start.classes != data.schema.classes:
            raise InputError(
                f"its classes are {listed(start.classes)}, and the data's are "
                f"{listed(data.schema.classes)}: set data.classes to the same, in that order"
            )
        if changed := differences(start.encoder, data.encoder):
            raise InputError(
                f"a model keeps its encoding, and the study's differs in {'; '.join(changed[:5])}"
            )
        state = classifier.go_on(fresh, start.earlier)
    except InputError as error:
        raise InputError(f"cannot go on from {start.path}: {error}") from None
    settings = classifier.settings
    if settings.data.remote:
        state = State(state.model | of_gaps(start.earlier.model), state.memory)
    trainers = contributors(settings, data)
    some = trainers if settings.data.remote or len(trainers) < len(data.sites) else None
    own = SourceFiles.of(settings.model_dump(), None if settings.data.remote else data.digest, some)
    _check_rows(settings, start, [own])
    return state


def _check_rows(settings: Settings, start: Start, sources: Sequence[SourceFiles]) -> None:
    """The very same files show by their digest."""
    pairs, adds_up = [*product(sources, start.lineage.sources)], settings.model.adds_up(settings)
    if again := [now for now, before in pairs if now.repeats(before)]:
        sites = list(dict.fromkeys(site for source in again for site in source.sites or []))
        rows = f"these very rows of {listed(sites)}" if sites else "these very rows"
        if settings.disjoint:
            raise InputError(f"disjoint = true, and start_from was trained on {rows}")
        if adds_up:
            remedy = "leave those sites out of data.sites" if sites else "give it only new ones"
            raise InputError(f"start_from has counted {rows}, and would count them twice: {remedy}")


@dataclass
class Descent:
    """A run beside the runs that led to its starting model. Without one, there are none."""

    classifier: Classifier[ModelSettings]
    start: Start | None
    record: RunRecord

    def __post_init__(self) -> None:
        self.settings = self.classifier.settings
        self._adds_up = self.settings.model.adds_up(self.settings)
        self._behind: dict[str, int | None] = {}  # the field of `Lineage`, after this run
        self._share: float | None = None

    def guarantee(self, own: Guarantee | None) -> Guarantee | None:
        if not (own and self.start):
            return own
        # New rows may be those of a person or a client who was there before.
        returns = self.settings.data.person or self.settings.privacy.client_level
        return carried_over(own, self.start.lineage.privacy, None if returns else self._why_new)

    def check_rows(self) -> None:
        """Again, since real sites have now told their digests."""
        if self.start and self.settings.data.remote:
            _check_rows(self.settings, self.start, sources_of(self.record))

    def weighed(self, state: State) -> State:
        """The mean of the old model and the new one, by the rows or the clients behind each.

        Sums are weighed so already. No count is used that an epsilon would have to cover.
        """
        unit = "clients" if self.settings.privacy.client_level else "rows"
        own = self._trained_on(state)
        self._behind = {unit: own}
        if not self.start:
            return state
        least = _ASSUMED_ROWS if unit == "rows" else 1
        before = getattr(self.start.lineage, unit) or max(own or 0, least)
        self._behind = {"rows": self.start.lineage.rows, unit: before + (own := own or before)}
        if self._adds_up:
            self._check_sums(state)
            return state
        self._share = own / (before + own)
        model = self.classifier.between(self.start.earlier.model, state.model, self._share)
        return State(model, state.memory)

    def _check_sums(self, state: State) -> None:
        """Rows that include all the counted ones reach every sum that no row can lower."""
        assert self.start
        if self.settings.privacy.mechanism or not self._may_count_twice:
            return
        rising = {name: old for name, old in self.start.earlier.carried.items() if old.min() >= 0}
        if all((state.memory[name] >= _DOUBLED * old).all() for name, old in rising.items()):
            raise InputError(
                "start_from: these rows may hold all that the model has counted, as a growing "
                f"folder does, and it would count those twice. {HOW_TO_SETTLE}"
            )

    @property
    def _may_count_twice(self) -> bool:
        """Whether neither the counted rows, the sites, the periods nor the user rule that out."""
        start, settings = self.start, self.settings
        if not (start and self._adds_up) or settings.disjoint:
            return False
        if start.counted and keeps_counted_rows(settings):
            return False
        pairs = product(sources_of(self.record), start.lineage.sources)
        return any(now.may_overlap(before) for now, before in pairs)

    def _trained_on(self, state: State) -> int | None:
        assert self.record.data
        settings, sites = self.settings, [site for site in self.record.data.sites if site.trains]
        if settings.privacy.client_level:  # each counts once, and their number is public
            return len(sites)
        # Local steps are scaled by the exact count, as their guarantee says.
        local_steps = settings.model.takes_gradient_steps(settings) and not settings.privacy.summed
        if local_steps or not settings.privacy.mechanism:
            return sum(site.rows_train for site in sites) or None
        return max(round(state.memory[NOISY_ROWS][0]), 1) if NOISY_ROWS in state.memory else None

    def conclude(self, *, stable: bool) -> Lineage:
        named = _SPLIT_KEYS | ({"folds"} if self.settings.seed else set())  # seed 0 is alike
        keys = self.settings.data.model_dump_json(include=named, exclude_none=True)
        split = (
            f"seed {self.settings.seed} and {keys}"
            if stable and not (self.settings.trains_on_all_rows or self.settings.unseen_site)
            else None
        )
        before = self.start.lineage if self.start else Lineage(updates=-1, sources=[], split=split)
        self.record.lineage = Lineage(
            updates=before.updates + 1,
            sources=[*before.sources, *sources_of(self.record)],
            split=split if split == before.split else None,
            rows=self._behind.get("rows"),
            clients=self._behind.get("clients"),
            share=self._share,
            privacy=self.record.privacy,
        )
        if self.start and not (self._why_new or self._adds_up or self.record.lineage.split):
            self.record.lineage.doubt = (
                "If the starting model was trained on any of these rows, they may be held out "
                "now, and flatter both scores, the old one most. If it saw none, set "
                "disjoint = true."
            )
        return self.record.lineage

    def hand_down(
        self, model: Path, data: Description, before: Tally | None, tally: Tally | None
    ) -> None:
        """Add what the saved model takes over from the starting one, and keep its counted rows.

        `before` is the starting model's tally, on the same rows.
        """
        start = self.start
        if start and tally and before:
            validation = self.settings.data.validation
            joined = operating_points.inherited(start.cuts, before, tally, validation=validation)
            if joined and not operating_points.replace_in(model, joined):
                self.record.cuts = joined
        if not (isinstance(data, Dataset) and keeps_counted_rows(self.settings)):
            return
        own = Counted.of(data, data.row_numbers(contributors(self.settings, data)))
        if not start:
            own.save(model)
        elif start.counted:  # or else they would be only a part
            (start.counted + own).save(model)

    def findings(self) -> list[RunFinding]:
        flattered = [RunFinding(kind="final fit")] if self.settings.trains_on_all_rows else []
        return flattered + ([RunFinding(kind="counted twice")] if self._may_count_twice else [])

    @property
    def _why_new(self) -> str | None:
        """Why the starting model has seen none of this run's rows, if that is known."""
        if self.start and self.start.is_apart_in_time(self.settings):
            return "the runs' periods do not overlap"
        return "the study declares that the runs share no row" if self.settings.disjoint else None
