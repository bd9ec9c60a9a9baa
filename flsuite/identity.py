"""What makes two runs the same: their resolved settings, their data and the code."""

import hashlib
import json
import platform
import re
from functools import cache
from importlib import metadata, util
from pathlib import Path

from flclassificationdata.cache import files_digest
from flsuite import __version__
from flsuite.classifier import family, registered
from flsuite.settings import PrivacySettings, Settings

_LIBRARIES = ("flwr", "torch", "numpy", "scikit-learn", "gensim", "nltk", "dp-accounting")


def package_folder(package: str) -> Path:
    """Where a package is installed, found without importing it."""
    spec = util.find_spec(package)
    return Path(str(spec and spec.origin)).parent


@cache
def code_version(model_name: str) -> str:
    """The release, and a digest of the source that decides this classifier's results."""
    digest = hashlib.sha256()
    for package in ("flclassificationdata", "flsuite", registered()[model_name].module):
        folder = package_folder(package)
        for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.py")):
            if not name.startswith("experiments/"):
                digest.update((folder / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__}+{digest.hexdigest()[:12]}"


def versions(model_name: str) -> dict[str, str]:
    own = {"flsuite": code_version(model_name), "python": platform.python_version()}
    return own | {name: metadata.version(name) for name in _LIBRARIES}


def run_name(settings: Settings, data_digest: str, *, read_files: bool = True) -> str:
    """The run's folder name: a few words for people, and a digest of its identity.

    A deployed site does not `read_files` that the settings name, such as a network's weights.
    """
    files = family(settings.model.name).files(settings) if read_files else []
    identity = [settings.model_dump(exclude={"superlink"}), data_digest]
    identity += [code_version(settings.model.name), *(files_digest([path]) for path in files)]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    site = re.sub(r"[^A-Za-z0-9]+", "-", settings.site or "").strip("-")[:24]
    words = [settings.model.name, settings.mode, site, _privacy_word(settings.privacy)]
    return "-".join(filter(None, [*words, f"seed{settings.seed}", digest[:12]]))


def _privacy_word(privacy: PrivacySettings) -> str | None:
    """So that nobody takes one model for the other. Only an epsilon that holds is named."""
    if privacy.mechanism != "record":
        return privacy.mechanism
    return "repeatable" if privacy.repeatable else f"epsilon{privacy.epsilon:g}"
