"""What is known of a data set without reading it."""

import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, TypeAlias

from platformdirs import user_cache_path

from flclassificationdata.errors import InputError

Kind: TypeAlias = Literal["mail", "table", "image"]


def data_dir() -> Path:
    """The folder of downloaded data sets. It may be read-only."""
    return Path(os.environ.get("FLSUITE_DATA") or user_cache_path("flsuite") / "data").absolute()


@dataclass(frozen=True)
class Download:
    """A file that a publisher offers."""

    place: str  # below the data directory
    url: str
    checksum: str | None = None  # "algorithm:hex" of the stored file, or "values:hex"
    members: tuple[str, ...] = ()  # what a zip with no checksum must hold
    zipped: bool = False  # the address gives a zip that holds the file
    workbook: str | None = None  # or that holds this .xls, which is converted to the file
    omits_intermediate: bool = False  # its host may not send the whole chain of certificates

    @property
    def path(self) -> Path:
        return data_dir() / self.place

    @property
    def stem(self) -> str:
        return PurePosixPath(self.place).name.partition(".")[0]


@dataclass(frozen=True)
class Source:
    name: str
    kind: Kind | Literal["parties"]
    credit: str
    classes: int = 2
    sites: tuple[str, ...] = ()  # empty where the data have no sites of their own
    sizes: tuple[int, ...] = ()  # of those sites, where the rows do not say whose they are
    partition: str = "iid"  # the default, where rows are partitioned
    test_fraction: float | None = 0.2  # the default; None where the publisher fixes the test rows
    downloads: tuple[Download, ...] = ()
    sites_per_person: int = 1  # the most sites that hold rows of one `data.person`
    person: str | None = None  # the `data.person` that the rows call for
    has_copies: bool = False  # whether more rows are equal than chance explains
    bundled: str | None = None  # the file that scikit-learn ships

    @property
    def description(self) -> str:
        """What the data are, for a message."""
        what = {"mail": "is mail", "table": "is a table", "image": "holds images"}
        return f"'{self.name}' " + what.get(self.kind, "is several parties' tables")

    def paths(self) -> list[Path]:
        """Every file that the rows depend on. Missing ones raise an error with the remedy."""
        if self.bundled:
            # Found without an import, which would cost a second at every cache hit.
            package = importlib.util.find_spec("sklearn")
            if package is None or package.origin is None:
                raise ModuleNotFoundError("scikit-learn is not installed")
            return [Path(package.origin).parent / "datasets" / "data" / self.bundled]
        if missing := [file.place for file in self.downloads if not file.path.is_file()]:
            raise InputError(
                f"The data set '{self.name}' is missing from {data_dir()}. "
                f"Run `flsuite data fetch {self.name}`, set FLSUITE_DATA to the folder that "
                f"holds it, or put these files there: {', '.join(missing)}"
            )
        return [file.path for file in self.downloads]
