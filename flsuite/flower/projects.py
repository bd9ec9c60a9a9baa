"""The installed Flower projects."""

from importlib import import_module
from types import ModuleType

from flsuite.classifier import registered
from flsuite.identity import package_folder


def package_of(model_name: str) -> str:
    return registered()[model_name].module


def apps(package: str) -> ModuleType:
    """The module with the project's `server` and `client`."""
    return import_module(f"{package}.app")


def by_id() -> dict[str, str]:
    """The packages, by the `publisher/name` under which a SuperLink knows their runs."""
    from flwr.common.config import get_metadata_from_config, get_project_config

    packages = {point.module for point in registered().values()}
    return {get_metadata_from_config(get_project_config(package_folder(p)))[0]: p for p in packages}
