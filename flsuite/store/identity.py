"""What makes two runs the same: their resolved settings, their data and the revision."""

import hashlib
import json
import platform
import re
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from flclassificationdata.storage.cache import files_digest
from flsuite import __version__
from flsuite.classifier import family, registered
from flsuite.resolve.start import unpinned
from flsuite.settings import PrivacySettings, Settings
from flsuite.store import first_release
from flsuite.store.absent import ABSENT

_LIBRARIES = ("flwr", "torch", "numpy", "scikit-learn", "gensim", "nltk", "dp-accounting")


def package_folder(package: str) -> Path:
    """Where a package is installed, found without importing it."""
    spec = util.find_spec(package)
    return Path(str(spec and spec.origin)).parent


def code_version(model_name: str) -> str:
    """Equal wherever the classifier gives the same results. A plug-in's own code counts too."""
    revision = family(model_name).revision
    if is_plugin(model_name):
        return f"{model_name} revision {revision}+{_source_digest(_own_modules(model_name))}"
    if revision == 1 and model_name in first_release.CODE_VERSIONS:
        return first_release.CODE_VERSIONS[model_name]
    return f"{model_name} revision {revision}"


def versions(model_name: str) -> dict[str, str]:
    """Provenance. `flsuite` ends in a digest of the source, which is no part of any identity."""
    found = own_versions(*_own_modules(model_name))
    return {"flsuite": found["flsuite"], "revision": str(family(model_name).revision)} | found


def own_versions(*modules: str) -> dict[str, str]:
    """Those that hold for a run of any kind."""
    source = _source_digest(("flclassificationdata", "flsuite", *modules))
    own = {"flsuite": f"{__version__}+{source}", "python": platform.python_version()}
    return own | _library_versions()


def run_name(settings: Settings, data_digest: str, *, read_files: bool = True) -> str:
    """The run's folder name: a few words for people, and the start of its digest."""
    digest = run_digest(settings, data_digest, read_files=read_files)
    named = f"without {settings.unseen_site}" if settings.unseen_site else settings.site
    site = re.sub(r"[^A-Za-z0-9]+", "-", named or "").strip("-")[:24]
    words = [settings.model.name, settings.mode, site, _privacy_word(settings.privacy)]
    if settings.start_from:  # whose epsilon adds to that of the run
        words.insert(-1, "plus" if settings.privacy.mechanism else "update")
    return "-".join(filter(None, [*words, f"seed{settings.seed}", digest[:12]]))


def run_digest(settings: Settings, data_digest: str, *, read_files: bool = True) -> str:
    """Of the run's identity. A server can find two studies for one name, but not for one digest.

    A deployed site does not `read_files` that the settings name, such as a network's weights.
    """
    files = family(settings.model.name).files(settings) if read_files else []
    if settings.start_from:  # its content counts, wherever it lies
        path, digest = unpinned(settings.start_from)
        files += [path] if read_files and not digest else []
        settings = settings.model_copy(update={"start_from": digest or "unpinned"})
    stated = _stated(settings, plugin=is_plugin(settings.model.name))
    identity = [stated | ({"defaults": era} if (era := _era(settings)) else {}), data_digest]
    identity += [code_version(settings.model.name), *(files_digest([path]) for path in files)]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def _privacy_word(privacy: PrivacySettings) -> str | None:
    """So that nobody takes one model for the other. Only an epsilon that holds is named."""
    if not (privacy.record_level or privacy.client_level):
        return privacy.mechanism
    unit = "client-" if privacy.client_level else ""
    return "repeatable" if privacy.repeatable else f"{unit}epsilon{privacy.epsilon:g}"


def _era(settings: Settings) -> str | None:
    """The release since which such a run gives today's results, unless that is the first.

    It does for a kind of run what `Family.revision` does for all runs of a classifier.
    """
    private = settings.privacy.mechanism is not None
    if settings.data.name is None:
        # A site finds a run that it has paid for by its digest.
        return "0.2" if private and settings.data.remote else "0.3"
    by_words = settings.model.name == "logistic" and settings.data.features == "tfidf"
    if settings.start_from or settings.model.has_analysis(settings) or (by_words and not private):
        return "0.3"
    shrunk = settings.model.name == "forest" and settings.strategy != "merge" and not private
    return "0.2" if shrunk else None


def _stated(table: BaseModel, prefix: str = "", *, plugin: bool) -> dict[str, Any]:
    """Without the later keys that say what their absence does, so that a new key renames no run.

    A plug-in's own defaults stand in its source, which is part of the identity.
    """
    dump = table.model_dump(exclude={"superlink", "ray", "metric"})
    for name in list(dump):
        key, value = prefix + name, getattr(table, name)
        own = type(table).model_fields[name].default if plugin and prefix == "model." else None
        if isinstance(value, BaseModel):
            dump[name] = _stated(value, f"{key}.", plugin=plugin)
        elif key not in first_release.KEYS and value == ABSENT.get(key, own):
            del dump[name]
    return {key: value for key, value in dump.items() if value != {}}


def is_plugin(model_name: str) -> bool:
    dist = registered()[model_name].dist
    return not (dist and _name_of(dist) == "flsuite")


@cache
def _name_of(dist: metadata.Distribution) -> str:
    return dist.name  # which parses the README too


def _own_modules(model_name: str) -> tuple[str, ...]:
    """The top-level packages or single files that hold a classifier."""
    named = registered()[model_name].module, family(model_name).classifier
    return tuple(sorted({re.split(r"[.:]", name)[0] for name in named} - {"flsuite"}))


@cache
def _source_digest(modules: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for spec in filter(None, map(util.find_spec, modules)):
        folders = spec.submodule_search_locations or ()
        files = [path for folder in folders for path in Path(folder).rglob("*.py")]
        for path in sorted(files or [Path(str(spec.origin))], key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


@cache
def _library_versions() -> dict[str, str]:
    names = (name for name in _LIBRARIES if name != "torch" or util.find_spec(name))
    return {name: metadata.version(name) for name in names}
