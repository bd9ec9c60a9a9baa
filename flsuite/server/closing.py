"""The steps after the fit: the final model is scored, handed out, and set beside other models."""

from collections.abc import Sequence
from dataclasses import dataclass

from flclassificationdata.rows import Arrays
from flsuite.classifier import Question
from flsuite.outcomes.scores import Scores
from flsuite.outcomes.tally import Tally, added
from flsuite.privacy.noisy_scores import NoisyScores
from flsuite.privacy.plan import Planned
from flsuite.protocol.messages import Replies, StepName
from flsuite.server.asking import Sites
from flsuite.server.history import History
from flsuite.store.records import Absence, RunRecord


@dataclass(frozen=True)
class Closing:
    """Each method does nothing if the plan lacks its step."""

    sites: Sites
    history: History
    record: RunRecord

    def score(self, model: Arrays, *, travelled: bool) -> None:
        """A model that has not `travelled` in any round has this exchange count as its traffic."""
        sites, (planned,) = self.sites, self.sites.plan.named(StepName.SCORING)
        question = Question(planned.number, model)

        def close(outcome: Replies, more: bool) -> None:
            self.history.close(planned.number, outcome, counts_as_traffic=not travelled, more=more)

        if planned.step is None:
            sites.enough(planned, question, sites.scorers, close)
            return
        asked = sites.trainers if sites.settings.secagg else sites.scorers  # others have no masks
        outcome, total, _ = sites.summed(planned, question, asked)
        close(outcome, False)
        if total is None:
            raise sites.no_sum(planned, outcome)
        self.history.add_noisy_scores(NoisyScores.of(sites.plan.classifier.schema, model, total))

    def hand_out(self, model: Arrays, everyone: Sequence[str]) -> None:
        known = {absence.site for absence in self.record.absences if absence.final}
        for planned in self.sites.plan.named(StepName.HAND_OUT):
            for outcome in self.sites.each(planned, Question(planned.number, model), everyone):
                missed = {site: why for site, why in outcome.failures.items() if site not in known}
                self._note_absent(planned, "has no copy of the model", missed)

    def score_start(self, model: Arrays) -> Tally | None:
        """The starting model's tally, if it is of all the rows that scored the final model."""
        last = self.record.rounds[-1]
        for planned in self.sites.plan.named(StepName.START_SCORING):
            what = "in scoring the starting model"
            by_site, pooled = self._scored(planned, model, self.sites.scorers, what)
            for site, own in by_site.items():
                last.sites[site].start = own
            if pooled and last.scores and (before := self._scores(pooled)).rows == last.scores.rows:
                last.start = before
                return pooled
        return None

    def tune(self, model: Arrays, everyone: Sequence[str]) -> None:
        """Tuning leaves the run's scores as they are: the joint model has the epsilon."""
        last = self.record.rounds[-1]
        if self.sites.plan.classifier.is_personal:
            self.record.methods["personal"] = "Each site's own model scores its own held-out rows."
        for planned in self.sites.plan.named(StepName.TUNING):
            by_site, pooled = self._scored(planned, model, everyone, "in tuning")
            last.tuned = self._scores(pooled) if pooled else None
            for site, own in by_site.items():
                last.sites[site].tuned = own
            self.history.stop()

    def _scored(
        self, planned: Planned, model: Arrays, sites: Sequence[str], what: str
    ) -> tuple[dict[str, Scores], Tally | None]:
        """By each site that the last round names, and over all."""
        named, by_site = self.record.rounds[-1].sites, dict[str, Scores]()
        pooled: Tally | None = None
        for outcome in self.sites.each(planned, Question(planned.number, model), sites):
            for site, reply in outcome.replies.items():
                if reply.tally:
                    pooled = added([pooled, reply.tally]) if pooled else reply.tally
                    by_site |= {site: self._scores(reply.tally)} if site in named else {}
            self._note_absent(planned, what, outcome.failures)
        return by_site, pooled

    def _scores(self, tally: Tally) -> Scores:
        return self.sites.plan.classifier.outcome.scores(tally)

    def _note_absent(self, planned: Planned, what: str, failures: dict[str, str]) -> None:
        self.record.absences += [
            Absence(
                round=planned.number,
                site=site,
                reason=f"{what}: {why}",
                final=True,
                step=planned.name,
            )
            for site, why in failures.items()
        ]
