"""What a run's record says of its data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flclassificationdata.own.checks.labels import label_warnings
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.rows import Rows, pool
from flclassificationdata.splits.holdout import unsplit_notes
from flsuite.data.advice import privacy_notes
from flsuite.data.loading import contributors
from flsuite.protocol.messages import Greeting
from flsuite.settings import Settings
from flsuite.store.records import Box, Data, Round, SiteData, SiteRound

_MOST_BOXES = 32


def overview(settings: Settings, data: Description, greetings: Sequence[Greeting]) -> Data:
    """From the experiment's copy of the rows if there is one, and else from the sites' counts."""
    columns, boxes, dropped = data.schema.columns, [], data.dropped
    notes, warnings = data.notes, data.warnings
    if isinstance(data, Dataset):
        sites = [holding(settings, data, name, sent=False) for name in data.sites]
        if settings.privacy.noisy_scores:  # as between real sites
            sites, dropped = [withheld(settings, data, name) for name in data.sites], {}
        is_narrow = columns and len(columns) <= _MOST_BOXES
        if settings.privacy.mechanism is None and is_narrow and data.schema.classes:
            boxes = _boxes(data)
    else:
        told = {
            greeting.holding.name: greeting.holding for greeting in greetings if greeting.holding
        }
        training = contributors(settings, data)  # under `flwr run`, a site does not know its turn
        sites = [
            told[name].model_copy(update={"trains": name in training})
            for name in data.sites
            if name in told
        ]
        if settings.data.remote:
            dropped = dict(sum((Counter(greeting.dropped) for greeting in greetings), Counter()))
            unsplit = [site.name for site in sites if not (site.rows_test or site.withheld)]
            notes = [*notes, *unsplit_notes(unsplit)]
            warnings = _label_warnings(sites, data.schema.classes)
    rows = None if any(site.withheld for site in sites) else sum(s.rows_train for s in sites)
    return Data(
        name=data.name,
        digest=data.digest,
        credit=data.credit,
        notes=[*notes, *privacy_notes(settings, data, rows)],
        recounted=data.recounted,
        warnings=warnings,
        positive=data.positive,
        dropped=dropped,
        kind=data.schema.outcome,
        classes=list(data.schema.classes),
        sites=sites,
        columns=None if columns is None else list(columns),
        boxes=boxes,
    )


def holding(settings: Settings, dataset: Dataset, site: str, *, sent: bool) -> SiteData:
    """A site's counts. What is `sent` to a server comes before any budget is charged.

    So it leaves out what a secure sum would hide, and what the scores will tell.
    """

    def by_class(rows: Rows) -> list[int]:
        classes = len(dataset.schema.classes)
        return np.bincount(rows.y, minlength=classes).tolist() if classes else []

    train, test = dataset.train(site), dataset.test(site)
    hidden = settings.privacy.mechanism is not None or (sent and settings.secagg)
    return SiteData(
        name=site,
        trains=site in contributors(settings, dataset),
        rows_train=len(train),
        rows_test=len(test),
        train_by_class=None if hidden else by_class(train),
        test_by_class=[0] * len(dataset.schema.classes) if sent else by_class(test),
        data_bytes=train.nbytes + test.nbytes,
        digest=dataset.digest if sent else None,
    )


def withheld(
    settings: Settings, data: Description, site: str, digest: str | None = None
) -> SiteData:
    """A site that tells no count and no size, since its epsilon would not cover them."""
    return SiteData(
        name=site,
        trains=site in contributors(settings, data),
        rows_train=0,
        rows_test=0,
        train_by_class=None,
        test_by_class=[0] * len(data.schema.classes),
        data_bytes=0,
        digest=digest,
        withheld=True,
    )


def estimated_training_rows(settings: Settings, data: Data, held_out: int) -> int:
    """Where no site tells a count. Sites that only score are taken to be as large as the others."""
    share, training = settings.data.test_fraction, sum(site.trains for site in data.sites)
    known = share and not settings.data.test_since
    data.notes.append(
        "No site told a count, a size or its dropped rows. The training rows are "
        f"{'estimated from the noisy count of the held-out ones' if known else 'unknown'}."
    )
    per_held_out = (1 - share) / share * settings.data.fraction if share and known else 0
    scoring = training if settings.secagg else len(data.sites)
    return round(held_out * per_held_out * training / scoring)


def count_held_out(data: Data, rounds: Sequence[Round]) -> None:
    """Fill in the held-out rows by class, from each site's last scores."""
    for site in data.sites:
        for entry in reversed(rounds):
            if scores := entry.sites.get(site.name, SiteRound()).scores:
                site.test_by_class = list(map(sum, scores.confusion))
                break


def _label_warnings(sites: Sequence[SiteData], classes: Sequence[str]) -> list[str]:
    """From the counts that real sites sent: there are none under masks or noise."""
    counts = {site.name: site.train_by_class for site in sites if site.train_by_class}
    return label_warnings(np.array(list(counts.values())), classes, list(counts)) if counts else []


def _boxes(dataset: Dataset) -> list[Box]:
    rows = pool([part(site) for site in dataset.sites for part in (dataset.train, dataset.test)])
    labels = range(len(dataset.schema.classes))
    groups = [np.sort(rows.x[rows.y == label], axis=0) for label in labels]  # faster than selecting
    spreads = [np.percentile(x, range(0, 101, 25), axis=0).T if len(x) else None for x in groups]
    return [
        Box(column=name, by_class=[None if s is None else s[number].tolist() for s in spreads])
        for number, name in enumerate(dataset.schema.columns or ())
    ]
