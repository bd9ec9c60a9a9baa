"""Builds the project one folder up, less its dependency on PyTorch."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

ROOT = Path(__file__).resolve().parents[1]
COMPLETE = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
FOR_NETWORKS = "torch", "onnxscript"


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = COMPLETE["project"]
        metadata.update({key: project[key] for key in metadata["dynamic"] if key in project})
        needed = project["dependencies"]
        metadata["dependencies"] = [own for own in needed if not own.startswith(FOR_NETWORKS)]


class Packages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("a light install is a copy: leave out --editable")
        for package in COMPLETE["tool"]["hatch"]["build"]["only-include"]:
            build_data["force_include"][str(ROOT / package)] = package
