"""The settings of one run. docs/studies.md explains each key."""

from typing import Literal

from pydantic import Field, SerializeAsAny

from flclassificationdata.settings import DataSettings, Section


class ModelSettings(Section):
    """The `[model]` table. Each classifier adds its own keys in a subclass."""

    name: str


class Settings(Section):
    """`None` asks for the classifier's default, which `flsuite.resolve` fills in."""

    seed: int = Field(0, ge=0)
    mode: Literal["federated", "central", "local"] = "federated"
    site: str | None = None  # the one site that trains, in local mode
    engine: Literal["inprocess", "simulation"] = "inprocess"
    rounds: int | None = Field(None, ge=1)
    strategy: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    data: DataSettings = DataSettings()
    model: SerializeAsAny[ModelSettings]
