"""What a run's record says of its data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flclassificationdata.dataset import Dataset, Description
from flclassificationdata.rows import Rows, pool
from flsuite.holdings import contributors
from flsuite.protocol import Greeting
from flsuite.records import Box, Data, Round, SiteData, SiteRound
from flsuite.settings import Settings

_MOST_BOXES = 32


def overview(settings: Settings, data: Description, greetings: Sequence[Greeting]) -> Data:
    """From the experiment's copy of the rows if there is one, and else from the sites' counts."""
    columns, boxes, dropped = data.schema.columns, [], data.dropped
    if isinstance(data, Dataset):
        sites = [holding(settings, data, name, sent=False) for name in data.sites]
        if settings.privacy.mechanism is None and columns and len(columns) <= _MOST_BOXES:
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
    return Data(
        name=data.name,
        digest=data.digest,
        credit=data.credit,
        notes=data.notes,
        dropped=dropped,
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
        return [int(n) for n in np.bincount(rows.y, minlength=len(dataset.schema.classes))]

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


def count_held_out(data: Data, rounds: Sequence[Round]) -> None:
    """Fill in the held-out rows by class, from each site's last scores."""
    for site in data.sites:
        for entry in reversed(rounds):
            if scores := entry.sites.get(site.name, SiteRound()).scores:
                site.test_by_class = list(map(sum, scores.confusion))
                break


def _boxes(dataset: Dataset) -> list[Box]:
    rows = pool([part(site) for site in dataset.sites for part in (dataset.train, dataset.test)])
    groups = [rows.x[rows.y == label] for label in range(len(dataset.schema.classes))]
    spreads = [np.percentile(x, range(0, 101, 25), axis=0).T if len(x) else None for x in groups]
    return [
        Box(column=name, by_class=[None if s is None else s[number].tolist() for s in spreads])
        for number, name in enumerate(dataset.schema.columns or ())
    ]
