"""A site's side of a run: it scores the model that it is sent, then answers the question."""

import os
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from flclassificationdata.dataset import Dataset
from flclassificationdata.prepare import prepare
from flclassificationdata.rows import Rows, pool
from flclassificationdata.scores import Tally, tally
from flclassificationdata.seeds import stream
from flsuite.classifier import Arrays, Question, family
from flsuite.identity import code_version
from flsuite.metering import CpuTimer, peak_rss_mb
from flsuite.protocol import POOLED, Greeting, Meters, Reply, Request, RunError
from flsuite.records import SiteData
from flsuite.settings import Settings


def load_dataset(settings: Settings, progress: Callable[[str], None] = lambda _: None) -> Dataset:
    """The run's data, in the form that its classifier reads."""
    sequences = family(settings.model.name).sequences
    return prepare(settings.data, settings.seed, sequences=sequences, progress=progress)


def contributors(settings: Settings, dataset: Dataset) -> list[str]:
    """The sites whose training rows go into the model."""
    return [settings.site] if settings.site else dataset.trainers


class Node:
    """Serves the sites of one Flower node.

    A simulation may have fewer nodes than the data has sites, so node `index` of `count` stands
    in for every `count`-th site. The first node also stands in for the pooled site.
    """

    def __init__(self, settings: Settings, index: int, count: int) -> None:
        self.settings = settings
        self.dataset = load_dataset(settings)
        self.classifier = family(settings.model.name).build(settings, self.dataset.schema)
        self.sites = self.dataset.sites[index::count]
        if settings.mode == "central" and index == 0:
            self.sites = [*self.sites, POOLED]
        # One thread a site: results then do not depend on the cores, and CpuTimer sees all work.
        threadpool_limits(1)

    def greet(self) -> Greeting:
        return Greeting(
            code=code_version(self.settings.model.name),
            data_digest=self.dataset.digest,
            device=self.classifier.device,
            sites=[self._describe(site) for site in self.sites],
        )

    def serve(self, request: Request) -> Reply:
        if request.site not in self.sites:
            raise RunError(f"this node does not serve {request.site}")
        meters = Meters(process=os.getpid())
        counts = self._score(request, meters) if request.bins else None
        answer = self._answer(request.site, request.question, meters) if request.train else None
        meters.process_peak_mb = peak_rss_mb()
        return Reply(answer, counts, meters)

    def _score(self, request: Request, meters: Meters) -> Tally:
        rows = self.dataset.test(request.site)
        with CpuTimer() as scoring:
            with CpuTimer() as inference:
                predictions = self.classifier.predict(request.question.arrays, rows.x)
            if np.isnan(predictions).any():
                raise RunError("the model predicts NaN")
            counts = tally(predictions, rows.y, request.bins)
        meters.eval_cpu_s = scoring.seconds
        meters.inference_us = inference.seconds / len(rows) * 1e6
        return counts

    def _answer(self, site: str, question: Question, meters: Meters) -> Arrays:
        rows = self._training_rows(site)
        rng = stream(self.settings.seed, "answer", site, question.round)
        with CpuTimer() as training:
            answer = self.classifier.answer(question, rows, rng)
        meters.train_cpu_s, meters.train_loss = training.seconds, answer.loss
        return answer.arrays

    def _training_rows(self, site: str) -> Rows:
        if site == POOLED:
            return pool([self.dataset.train(name) for name in self.dataset.trainers])
        return self.dataset.train(site)

    def _describe(self, site: str) -> SiteData:
        train = self._training_rows(site)
        test = train.take(np.arange(0)) if site == POOLED else self.dataset.test(site)
        return SiteData(
            name=site,
            trains=site in contributors(self.settings, self.dataset),
            rows_train=len(train),
            rows_test=len(test),
            train_by_class=self._by_class(train),
            test_by_class=self._by_class(test),
            data_bytes=train.nbytes + test.nbytes,
        )

    def _by_class(self, rows: Rows) -> list[int]:
        classes = len(self.dataset.schema.classes)
        return [int(count) for count in np.bincount(rows.y, minlength=classes)]
