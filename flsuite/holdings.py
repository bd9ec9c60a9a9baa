"""The data that each party opens.

In an experiment on one machine, everyone opens the whole data set. In a deployment a site opens
only the path in its node configuration, and the server opens no rows.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from flclassificationdata import catalog, parties, shards
from flclassificationdata.dataset import Dataset, Description
from flclassificationdata.errors import InputError
from flclassificationdata.prepare import prepare
from flsuite.classifier import family
from flsuite.privacy.policy import Policy
from flsuite.protocol import RefusalError
from flsuite.settings import Settings

_log = logging.getLogger("flwr")


def load_dataset(settings: Settings, progress: Callable[[str], None] = lambda _: None) -> Dataset:
    """The whole data set, in the form that the run's classifier reads."""
    kind = family(settings.model.name)
    dataset = prepare(settings.data, settings.seed, sequences=kind.sequences, progress=progress)
    return kind.refine(settings, dataset, progress) if kind.refine else dataset


def at_server(settings: Settings, shard: Path | None, log: Callable[[str], None]) -> Description:
    kind = family(settings.model.name)
    if shard:
        return shards.read_for_server(shard, kind.load_encoder)
    if kind.vertical:
        return parties.describe(settings.data)
    if settings.data.remote:
        from flclassificationdata.remote import describe

        return describe(settings.data, sequences=kind.sequences)
    return load_dataset(settings, log)


def at_site(settings: Settings, policy: Policy) -> tuple[Dataset, str]:
    """The node's data, and the digest of what it must have in common with the server."""
    if policy.path is None:
        if settings.data.remote:
            raise RefusalError("data.remote needs `site` and `path` in each node's configuration")
        dataset = load_dataset(settings)
    elif shards.is_shard(Path(policy.path)):
        dataset = shards.read_for_site(Path(policy.path))
    else:
        return _own_data(settings, policy)
    return dataset, dataset.digest


def contributors(settings: Settings, dataset: Description) -> list[str]:
    """The sites whose training rows go into the model."""
    return [settings.site] if settings.site else dataset.trainers


def _own_data(settings: Settings, policy: Policy) -> tuple[Dataset, str]:
    """A real site's files. No path in the settings is opened: whoever starts the run wrote them."""
    from flclassificationdata.remote import prepare_site

    if not settings.data.remote:
        raise RefusalError("this site reads only its own data: the study must set data.remote")
    if settings.data.vectors and not policy.vectors:
        raise RefusalError("the study uses data.vectors, and this site has no `vectors` file")
    vectors = policy.vectors if settings.data.vectors else None
    with kept_at_site():
        dataset = prepare_site(
            settings.data,
            settings.seed,
            str(policy.site),
            Path(str(policy.path)),
            Path(vectors) if vectors else None,
            sequences=family(settings.model.name).sequences,
        )
        return dataset, catalog.digest(settings.data.model_copy(update={"vectors": vectors}))


@contextmanager
def kept_at_site() -> Iterator[None]:
    """Keeps a reader's error, which may quote a file's name, a label or a cell, from the server."""
    try:
        yield
    except InputError as error:
        _log.error("%s", error)
        raise RefusalError("its data does not fit the study; the site's log says why") from None
