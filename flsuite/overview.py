"""What a run's record says of its data. It comes from the experiment's copy: no site sends it."""

import numpy as np

from flclassificationdata.dataset import Dataset
from flclassificationdata.rows import Rows, pool
from flsuite.records import Box, Data, SiteData
from flsuite.settings import Settings
from flsuite.site import contributors

_MOST_BOXES = 32


def overview(settings: Settings, dataset: Dataset) -> Data:
    private, columns = settings.privacy.mechanism is not None, dataset.schema.columns

    def by_class(rows: Rows) -> list[int]:
        return [int(n) for n in np.bincount(rows.y, minlength=len(dataset.schema.classes))]

    def site(name: str) -> SiteData:
        train, test = dataset.train(name), dataset.test(name)
        return SiteData(
            name=name,
            trains=name in contributors(settings, dataset),
            rows_train=len(train),
            rows_test=len(test),
            train_by_class=None if private else by_class(train),
            test_by_class=by_class(test),
            data_bytes=train.nbytes + test.nbytes,
        )

    return Data(
        name=dataset.name,
        digest=dataset.digest,
        credit=dataset.credit,
        notes=dataset.notes,
        dropped=dataset.dropped,
        classes=list(dataset.schema.classes),
        sites=[site(name) for name in dataset.sites],
        columns=None if columns is None else list(columns),
        boxes=[] if private or not columns or len(columns) > _MOST_BOXES else _boxes(dataset),
    )


def _boxes(dataset: Dataset) -> list[Box]:
    rows = pool([part(site) for site in dataset.sites for part in (dataset.train, dataset.test)])
    groups = [rows.x[rows.y == label] for label in range(len(dataset.schema.classes))]
    spreads = [np.percentile(x, range(0, 101, 25), axis=0).T if len(x) else None for x in groups]
    return [
        Box(column=name, by_class=[None if s is None else s[number].tolist() for s in spreads])
        for number, name in enumerate(dataset.schema.columns or ())
    ]
