"""The libraries of the extra `datasets`, and a public model's files."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError


def require_extra(purpose: str) -> None:
    if importlib.util.find_spec("flwr_datasets") is None:
        raise InputError(f"{purpose} needs flwr-datasets: install flsuite's extra [datasets]")


def from_extra(module: str, purpose: str) -> Any:
    require_extra(purpose)
    return importlib.import_module(module)


def hub_file(repository: str, name: str, revision: str | None = None) -> Path:
    """The Hugging Face hub is asked only for a file that is not in its cache on this machine."""
    import huggingface_hub as hub
    from huggingface_hub import constants

    # The variable of this name is read on import, which may have happened long before.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        if isinstance(kept := hub.try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(kept)
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # those of the HTTP library have no common base with the hub's own
        said = f"the Hugging Face hub gave no {name} of {repository} ({brief(error)})"
        raise InputError(said) from error


def brief(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
