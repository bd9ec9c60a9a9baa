"""The data that a site opens. A real one opens only the path in its node configuration."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.own.mends import Reading
from flclassificationdata.prepared import shards, variables
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.prepared.remote import prepare_site
from flclassificationdata.resolve import data_digest
from flclassificationdata.settings import DataSettings
from flsuite.classifier import family
from flsuite.data.loading import load_dataset
from flsuite.settings import Settings
from flsuite.site.approval.policy import Policy

_log = logging.getLogger("flwr")


def experiment_rows(settings: Settings, policy: Policy, results: Path) -> Dataset:
    """All of an experiment's data, or a rehearsed site's share of it."""
    if policy.path is None:
        return load_dataset(settings, results=results)
    if not shards.is_shard(Path(policy.path)):
        raise RefusalError("this site reads only its own data: the study must set data.remote")
    return shards.read_for_site(Path(policy.path))


def own_rows(settings: Settings, policy: Policy, reading: Reading) -> tuple[Dataset, str]:
    """A real site's data, and the digest of what it must have in common with the server.

    No path in the settings is opened: whoever starts the run wrote them.
    """
    data = with_own_vectors(settings, policy)
    if settings.analyses_only:
        site, path, private = (
            str(policy.site),
            Path(str(policy.path)),
            settings.privacy.record_level,
        )
        return variables.prepare_site(data, site, path, reading, private=private), data_digest(data)
    dataset = prepare_site(
        settings.data,
        settings.seed,
        str(policy.site),
        Path(str(policy.path)),
        Path(data.vectors) if data.vectors else None,
        sequences=family(settings.model.name).sequences,
        reading=reading,
        private=settings.privacy.record_level,
    )
    return dataset.with_all_rows() if settings.trains_on_all_rows else dataset, data_digest(data)


def with_own_vectors(settings: Settings, policy: Policy) -> DataSettings:
    data = settings.data
    if data.public_vectors and not policy.vectors:
        what = "subword model" if data.features == "subwords" else "word vectors"
        raise RefusalError(f"this site needs its copy of the study's {what} as `vectors`")
    return data.model_copy(update={"vectors": policy.vectors if data.public_vectors else None})


@contextmanager
def kept_at_site() -> Iterator[None]:
    """Keeps a reader's error, which may quote a file's name, a label or a cell, from the server."""
    try:
        yield
    except InputError as error:
        _log.error("%s", error)
        raise RefusalError("its data does not fit the study; the site's log says why") from None
