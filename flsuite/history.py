"""The figures of a run, by round and site, as the replies bring them in."""

import operator
import os
from collections.abc import Callable, Iterable
from functools import reduce
from statistics import fmean, median

from flclassificationdata.scores import scores
from flsuite.metering import peak_rss_mb
from flsuite.protocol import Outcome
from flsuite.records import Data, Round, Scores, SiteRound, Totals


class History:
    def __init__(self, *, networked: bool, on_round: Callable[[list[Round]], None]) -> None:
        """Only a `networked` run has traffic: central and local training need no network."""
        self.rounds: list[Round] = []
        self._networked = networked
        self._on_round = on_round
        self._peaks: dict[int, float] = {}

    def add_round(self, outcome: Outcome, aggregate_cpu_s: float, wall_s: float) -> None:
        sites = {
            site: SiteRound(train_loss=r.meters.train_loss, train_cpu_s=r.meters.train_cpu_s)
            for site, r in outcome.replies.items()
        }
        training = [site.train_cpu_s or 0 for site in sites.values()]
        self.rounds.append(
            Round(
                round=len(self.rounds) + 1,
                sites=sites,
                aggregate_cpu_s=aggregate_cpu_s,
                cpu_slowest_s=max(training) + aggregate_cpu_s,
                cpu_sum_s=sum(training) + aggregate_cpu_s,
                wall_s=wall_s,
            )
        )
        self.add_traffic(outcome)
        self._on_round(self.rounds)

    def add_traffic(self, outcome: Outcome) -> None:
        """Count an exchange's bytes into the latest round."""
        for name, traffic in outcome.traffic.items() if self._networked else ():
            site = self.rounds[-1].sites.setdefault(name, SiteRound())
            site.bytes_sent = (site.bytes_sent or 0) + traffic.sent
            site.bytes_received = (site.bytes_received or 0) + traffic.received

    def add_scores(self, outcome: Outcome) -> None:
        """File the scores that an exchange brought under the latest round, which made the model."""
        for reply in outcome.replies.values():
            self._peaks[reply.meters.process] = reply.meters.process_peak_mb
        tallies = {site: reply.tally for site, reply in outcome.replies.items() if reply.tally}
        if not tallies:
            return
        latest = self.rounds[-1]
        for name, counts in tallies.items():
            site, meters = latest.sites.setdefault(name, SiteRound()), outcome.replies[name].meters
            site.scores = Scores(**scores(counts))
            site.eval_cpu_s, site.inference_us = meters.eval_cpu_s, meters.inference_us
        latest.scores = Scores(**scores(reduce(operator.add, tallies.values())))
        latest.site_mean = {
            score: fmean(getattr(latest.sites[name].scores, score) for name in tallies)
            for score in ("accuracy", "precision", "recall", "f1")
        }

    def totals(self, data: Data, wall_s: float, model_bytes: int, file_bytes: int) -> Totals:
        visits = [site for entry in self.rounds for site in entry.sites.values()]
        working = [site for site in visits if site.train_cpu_s is not None]
        scored = [site for site in self.rounds[-1].sites.values() if site.scores]
        scored_rows = [site.scores.rows for site in scored if site.scores]
        return Totals(
            rows_train=sum(site.rows_train for site in data.sites if site.trains),
            rows_test=sum(scored_rows),
            train_cpu_s=sum(site.train_cpu_s or 0 for site in visits),
            eval_cpu_s=sum(site.eval_cpu_s or 0 for site in visits),
            aggregate_cpu_s=sum(entry.aggregate_cpu_s for entry in self.rounds),
            wall_s=wall_s,
            peak_rss_mb=sum((self._peaks | {os.getpid(): peak_rss_mb()}).values()),
            bytes_sent=_median(site.bytes_sent for site in working),
            bytes_received=_median(site.bytes_received for site in working),
            model_bytes=model_bytes,
            model_file_bytes=file_bytes,
            inference_us=fmean([site.inference_us or 0 for site in scored], scored_rows),
        )


def _median(values: Iterable[int | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return median(measured) if measured else None
