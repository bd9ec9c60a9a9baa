"""The rows and the random stream that a site answers one question from."""

import numpy as np

from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Arrays, Rows, pool
from flclassificationdata.seeds import stream
from flsuite.audit.canaries import plant
from flsuite.classifier import SiteContext
from flsuite.privacy.entropy import Entropy
from flsuite.privacy.persons import one_row_each
from flsuite.protocol.messages import Request, StepName
from flsuite.settings import POOLED, Settings


def rows_for(settings: Settings, dataset: Dataset, request: Request) -> Rows:
    site = request.site
    if request.step == StepName.SCORING:
        # One row of each person, so that a person moves the counts no further than a row does.
        rows, persons = dataset.test(site), dataset.test_persons(site)
        return rows if persons is None else rows.take(np.unique(persons, return_index=True)[1])
    if request.step == StepName.ANALYSIS:  # it has no canaries
        settings = settings.changed(audit=False)
    return training_rows(settings, dataset, site, request.question.round)


def training_rows(settings: Settings, dataset: Dataset, site: str, number: int) -> Rows:
    """For the question of round `number`."""
    sites = dataset.trainers if site == POOLED else [site]
    if settings.audit:
        parts = [plant(dataset, name, settings.seed).training_rows() for name in sites]
    else:
        parts = [dataset.train(name) for name in sites]
    rows = pool(parts) if site == POOLED else parts[0]
    if not (settings.protects_persons and len(rows)) or settings.audit:  # `plant` has seen to it
        return rows
    persons = [own for own in map(dataset.persons, sites) if own is not None]
    entropy = Entropy(settings.privacy, stream(settings.seed, "persons", site, number))
    return rows.take(one_row_each(np.concatenate(persons), entropy))


def site_context(
    settings: Settings, site: str, number: int, memory: Arrays, peers: int = 0, stands_for: int = 1
) -> SiteContext:
    rng = stream(settings.seed, "answer", site, number)
    return SiteContext(site, rng, memory, peers, stands_for=stands_for)
