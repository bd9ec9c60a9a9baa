"""The installed Flower projects."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

from flsuite.classifier import registered
from flsuite.store.identity import package_folder


def package_of(model_name: str) -> str:
    return registered()[model_name].module


def apps(package: str) -> ModuleType:
    """The module with the project's `server` and `client`. A single file holds them itself."""
    module = import_module(package)
    return import_module(f"{package}.app") if hasattr(module, "__path__") else module


def by_id(packages: Iterable[str] = ()) -> dict[str, str]:
    """These, or the classifiers', by the `publisher/name` under which a SuperLink knows a run."""
    from flsuite.flower.internals import project_id  # the command line starts without Flower

    packages = packages or {point.module for point in registered().values()}
    return {project_id(package_folder(package)): package for package in packages}
