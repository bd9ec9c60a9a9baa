"""A summary of many clients, in place of a line for each."""

from collections.abc import Mapping
from dataclasses import astuple
from statistics import fmean, median_low

import numpy as np

from flclassificationdata.rows import Array
from flsuite.protocol.messages import Meters, Replies, Reply, Traffic
from flsuite.settings import Settings
from flsuite.store.records import ALL_CLIENTS, ClientGroup, Clients, Data, SiteData

MOST_NAMED = 1000  # clients that the record of a run with cohorts lists one by one
_GROUPS = 5
_PERCENTILES = (0, 10, 50, 90, 100)


def is_crowd(settings: Settings, sites: int) -> bool:
    return bool(settings.cohort) and sites > MOST_NAMED


def summary(data: Data, hits: Mapping[str, tuple[int, int]]) -> Clients:
    """`hits` has, for each client that scored the final model, its correct rows and all of them."""
    rows = np.array([site.rows_train for site in data.sites])
    right, scored = np.array([hits.get(site.name, (0, 0)) for site in data.sites]).T
    edges = np.unique(np.quantile(rows, np.arange(1, _GROUPS) / _GROUPS, method="lower"))
    places = np.searchsorted(edges, rows)
    judged = scored * bool(data.classes)  # only classes have an accuracy
    groups = [
        ClientGroup(
            fewest_rows=rows[own].min(),
            most_rows=rows[own].max(),
            clients=own.sum(),
            rows_test=scored[own].sum(),
            accuracy=right[own].sum() / judged[own].sum() if judged[own].any() else None,
        )
        for own in (places == place for place in np.unique(places))
    ]
    return Clients(
        count=len(rows),
        scored=np.count_nonzero(scored),
        rows_train=_spread(rows),
        rows_test=_spread(scored),
        accuracy=_spread(right[judged > 0] / judged[judged > 0]),
        groups=groups,
    )


def as_one_site(sites: list[SiteData]) -> SiteData:
    """All clients' counts, added up."""
    told = [site.train_by_class for site in sites if site.train_by_class is not None]
    return SiteData(
        name=ALL_CLIENTS,
        trains=True,
        rows_train=sum(site.rows_train for site in sites),
        rows_test=sum(site.rows_test for site in sites),
        train_by_class=np.sum(told, axis=0).tolist() if len(told) == len(sites) else None,
        test_by_class=np.sum([site.test_by_class for site in sites], axis=0).tolist(),
        data_bytes=sum(site.data_bytes for site in sites),
        withheld=any(site.withheld for site in sites),
    )


def as_one_reply(outcome: Replies) -> Replies:
    """A cohort as one site: its summed CPU, its mean loss, and the traffic of its median client."""
    meters = [reply.meters for reply in outcome.replies.values()]
    if not meters:
        return Replies()
    seconds = [own.train_cpu_s for own in meters if own.train_cpu_s is not None]
    losses = [own.train_loss for own in meters if own.train_loss is not None]
    summed = Meters(
        train_cpu_s=sum(seconds) if seconds else None, train_loss=fmean(losses) if losses else None
    )
    traffic = [
        reply.meters.network or astuple(outcome.traffic[name])
        for name, reply in outcome.replies.items()
    ]
    typical = Traffic(*map(median_low, zip(*traffic, strict=True)))
    return Replies({ALL_CLIENTS: Reply(None, None, summed)}, traffic={ALL_CLIENTS: typical})


def _spread(values: Array) -> list[float]:
    return np.percentile(values, _PERCENTILES, method="lower").tolist() if len(values) else []
