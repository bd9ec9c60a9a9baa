"""The figures of a run, by round and site, as the replies bring them in."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from statistics import fmean, median, median_low

from pydantic import BaseModel

from flclassificationdata.rows import Array
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.tally import Tally, added
from flsuite.privacy.noisy_scores import NoisyScores
from flsuite.protocol.messages import Meters, Replies
from flsuite.server.clients import as_one_reply
from flsuite.store.records import (
    ALL_CLIENTS,
    Absence,
    Data,
    Round,
    RunRecord,
    SiteRound,
    Totals,
)
from flsuite.system.processes.metering import peak_rss_mb


class _Rest(BaseModel):
    """What a checkpoint keeps beside the finished rounds."""

    open: Round
    absences: list[Absence]
    resumed: list[int]
    wall_s: float


class History:
    def __init__(
        self,
        record: RunRecord,
        outcome: Outcome,
        on_round: Callable[[int], None],
        *,
        crowd: bool = False,
    ) -> None:
        """Fills the record's rounds and absences, and tells `on_round` of each finished round.

        A `crowd` is entered as one site. So is the training of cohorts that must stay secret.
        """
        secret = (
            record.settings.get("cohort") and record.settings["privacy"].get("unit") == "client"
        )
        self._crowd, self._secret, self.nameless = crowd, bool(secret), crowd or bool(secret)
        self.unanswered = bool(record.settings.get("cohort"))  # whether all cohorts were empty
        self.hits: dict[str, tuple[int, int]] = {}  # of the latest scoring: correct rows, and all
        self.outcome, self.rounds = outcome, record.rounds
        self._absences, self._resumed = record.absences, record.resumed
        self._networked = record.settings["mode"] == "federated"  # the others have no traffic
        self._on_round = on_round
        self.tally: Tally | None = None  # the latest, over all sites
        self.noisy: NoisyScores | None = None  # in its place, if scores are noisy
        self._metered = record.settings["privacy"].get("scores") != "noisy"
        self._cohort = int(record.settings.get("cohort") or 0)
        self._open = _new_round(0, None if record.settings["data"].get("remote") else 0.0)
        self._peaks: dict[str, float] = {}
        self._last_counted: dict[str, SiteRound] = {}
        self._start = time.perf_counter()

    def rest(self) -> str:
        wall_s = time.perf_counter() - self._start
        rest = _Rest(open=self._open, absences=self._absences, resumed=self._resumed, wall_s=wall_s)
        return rest.model_dump_json()

    def resume(self, number: int, rounds: list[Round], rest: str) -> None:
        """Go on after exchange `number`, from the rounds and the `rest` as they stood then."""
        saved = _Rest.model_validate_json(rest)
        self.rounds[:], self._absences[:], self._open = rounds, saved.absences, saved.open
        self._resumed[:] = [*saved.resumed, number]
        self._start -= saved.wall_s
        self.unanswered &= all(entry.answered == 0 for entry in rounds)

    @property
    def unscored(self) -> bool:
        """Whether there is a model that no site has scored yet."""
        return bool(self.rounds) and self.rounds[-1].scores is None

    def add_exchange(
        self, number: int, outcome: Replies, cpu_s: float, wall_s: float, *, skipped: bool
    ) -> None:
        """Count a question's costs into the next full round: of a `skipped` one, only the times."""
        self._add_absences(number, outcome)
        self._add_peaks(outcome)
        entry = self._open
        self._add_sent(entry, outcome, in_secret=self._secret and number > 0)
        training = [0.0, *(reply.meters.train_cpu_s or 0 for reply in outcome.replies.values())]
        outcome = as_one_reply(outcome) if self.nameless else outcome
        for name, reply in outcome.replies.items():
            site = _visit(entry, name)
            site.peak_rss_mb = reply.meters.site_peak_mb
            if (seconds := reply.meters.train_cpu_s) is not None:
                site.train_loss = None if skipped else reply.meters.train_loss
                site.train_cpu_s = (site.train_cpu_s or 0) + seconds
        entry.aggregate_cpu_s += cpu_s
        entry.cpu_slowest_s += max(training) + cpu_s
        entry.cpu_sum_s += sum(training) + cpu_s
        entry.wall_s += wall_s
        self._add_traffic(None if skipped else entry, outcome)

    @property
    def simulated_s(self) -> float:
        return self._open.simulated_s or 0.0

    def wait(self, seconds: float) -> None:
        """Let simulated time pass. Real sites have none."""
        if self._open.simulated_s is not None:
            self._open.simulated_s += seconds

    def add_cohort(self, drawn: int, answered: int) -> None:
        self.unanswered &= not answered
        if not self._secret:  # the account of a sample holds only while its size is unknown
            self._open.drawn, self._open.answered = drawn, answered

    def finish_round(self, number: int, coefficients: Array | None) -> None:
        if len(self.rounds) > 1:  # only the first and the last round keep theirs
            self.rounds[-1].coefficients = None
        self._open.round = number
        self._open.coefficients = None if coefficients is None else coefficients.tolist()
        self.rounds.append(self._open)
        self._open = _new_round(self._open.sent_bytes, self._open.simulated_s)
        self._on_round(number)

    def close(
        self, number: int, outcome: Replies, *, counts_as_traffic: bool, more: bool = False
    ) -> None:
        """Take in the exchange that scores the final model, or `more` of it."""
        if not more:  # it may be a second try
            self._absences[:] = [absence for absence in self._absences if not absence.final]
        self._add_absences(number, outcome, final=True)
        for site in () if more else self.rounds[-1].sites.values():
            site.scores = None  # a skipped last round may have scored the model too
        self.add_scores(outcome, more=more)
        self.stop()
        if counts_as_traffic:
            self._add_sent(self.rounds[-1], outcome)
        self._add_traffic(self.rounds[-1] if counts_as_traffic else None, outcome)

    def stop(self) -> None:
        self._wall_s = time.perf_counter() - self._start

    def add_scores(self, outcome: Replies, *, more: bool = False) -> None:
        """File the scores that an exchange brought under the latest round, which made the model.

        If they are `more` of the same scoring, they add to those before.
        """
        self._add_peaks(outcome)
        if not more:
            self.tally, self.hits = None, {}
        tallies = {site: reply.tally for site, reply in outcome.replies.items() if reply.tally}
        if not tallies:
            return
        latest, named = self.rounds[-1], {} if self._crowd else tallies
        by_site = dict(zip(named, self.outcome.scores_of_each([*named.values()]), strict=True))
        self.tally = added(filter(None, [self.tally, *tallies.values()]))
        latest.scores = self.outcome.scores(self.tally)
        self.hits |= {name: self.outcome.hits(counts) for name, counts in tallies.items()}
        if self._crowd:
            self._add_crowd_scores([outcome.replies[name].meters for name in tallies])
            return
        for name, own in by_site.items():
            site, meters = _visit(latest, name), outcome.replies[name].meters
            site.scores = own
            site.eval_cpu_s, site.inference_us = meters.eval_cpu_s, meters.inference_us
            site.peak_rss_mb = meters.site_peak_mb
        latest.site_mean = {
            score: fmean(getattr(latest.sites[name].scores, score) for name in self.hits)
            for score in ("accuracy", "precision", "recall", "f1")
            if score in self.outcome.metrics
        }

    def add_noisy_scores(self, noisy: NoisyScores) -> None:
        """Of the final model. No site has any of its own."""
        self.noisy, self.rounds[-1].scores = noisy, noisy.scores

    def _add_crowd_scores(self, meters: list[Meters]) -> None:
        """Its inference time is the mean over the clients that scored last."""
        site = self.rounds[-1].sites.setdefault(ALL_CLIENTS, SiteRound())
        site.scores = self.rounds[-1].scores
        site.eval_cpu_s = (site.eval_cpu_s or 0) + sum(own.eval_cpu_s or 0 for own in meters)
        site.inference_us = fmean(own.inference_us or 0 for own in meters)

    def totals(self, data: Data, model_bytes: int | None, file_bytes: int | None) -> Totals:
        own = str(os.getpid())
        entries = [*self.rounds, self._open]
        visits = [site for entry in entries for site in entry.sites.values()]
        working = [site for site in visits if site.train_cpu_s is not None or not self._metered]
        scored = [site for site in self.rounds[-1].sites.values() if site.scores]
        scored_rows = [site.scores.rows for site in scored if site.scores]
        final = self.rounds[-1].scores
        speeds = [site.inference_us for site in scored]
        peaks = self._peaks | {own: max(self._peaks.get(own, 0), peak_rss_mb())}
        return Totals(
            rows_train=sum(site.rows_train for site in data.sites if site.trains),
            rows_test=final.rows if final else 0,
            train_cpu_s=sum(site.train_cpu_s or 0 for site in visits) if self._metered else None,
            eval_cpu_s=sum(site.eval_cpu_s or 0 for site in visits) if self._metered else None,
            aggregate_cpu_s=sum(entry.aggregate_cpu_s for entry in entries),
            wall_s=self._wall_s,
            peak_rss_mb=sum(peaks.values()) if self._metered else None,
            bytes_sent=_median(site.bytes_sent for site in working),
            bytes_received=_median(site.bytes_received for site in working),
            model_bytes=model_bytes,
            model_file_bytes=file_bytes,
            inference_us=None
            if None in speeds or not speeds
            else fmean([s or 0 for s in speeds], scored_rows),
        )

    def _add_peaks(self, outcome: Replies) -> None:
        for reply in outcome.replies.values():
            self._peaks[reply.meters.process] = reply.meters.process_peak_mb

    def _add_absences(self, number: int, outcome: Replies, *, final: bool = False) -> None:
        found = Counter(
            (ALL_CLIENTS if self.nameless else site, reason)
            for site, reason in outcome.failures.items()
        )
        self._absences += [
            Absence(round=number, site=site, reason=reason, final=final, count=count)
            for (site, reason), count in found.items()
        ]

    def _add_sent(self, entry: Round, outcome: Replies, *, in_secret: bool = False) -> None:
        """A secret cohort counts with its mean size. An earlier release's checkpoint has no sum."""
        sent = [traffic.sent for traffic in outcome.traffic.values()]
        if self._networked and sent and entry.sent_bytes is not None:
            entry.sent_bytes += median_low(sent) * self._cohort if in_secret else sum(sent)

    def _add_traffic(self, entry: Round | None, outcome: Replies) -> None:
        """With no `entry`, the exchange belongs to no round."""
        for name, traffic in outcome.traffic.items() if self._networked else ():
            site = _visit(entry, name) if entry else SiteRound()
            sender, sent, received = site, traffic.sent, traffic.received
            if (reply := outcome.replies.get(name)) and reply.meters.network:
                # A site counts before it replies, so what it has sent is its previous reply.
                sender, (sent, received) = self._last_counted.get(name, site), reply.meters.network
                self._last_counted[name] = site
            sender.bytes_sent = (sender.bytes_sent or 0) + sent
            site.bytes_received = (site.bytes_received or 0) + received


def _visit(entry: Round, site: str) -> SiteRound:
    return entry.sites.get(site) or entry.sites.setdefault(site, SiteRound())


def _new_round(sent_bytes: int | None, simulated_s: float | None) -> Round:
    """It begins with the sums up to the round before."""
    entry = Round(round=0, sites={}, aggregate_cpu_s=0, cpu_slowest_s=0, cpu_sum_s=0, wall_s=0)
    entry.sent_bytes, entry.simulated_s = sent_bytes, simulated_s
    return entry


def _median(values: Iterable[int | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return median(measured) if measured else None
