"""`flsuite export`."""

from pathlib import Path

from flsuite.cli.output import note
from flsuite.exporting.files import export_model


def export(model: Path, file: Path, site: str | None, module: str | None) -> int:
    print(*export_model(model, file, note, site, module), sep="\n")
    return 0
