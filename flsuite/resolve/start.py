"""The value of `start_from`. No file is opened here."""

import re
from pathlib import Path

PIN = "@"  # between the path and the file's SHA-256, which a site needs to tell runs apart


def unpinned(value: str) -> tuple[Path, str | None]:
    """The path, and the digest if the value has one."""
    found = re.fullmatch(f"(.+){PIN}([0-9a-f]{{64}})", value, re.DOTALL)
    return (Path(found[1]), found[2]) if found else (Path(value), None)
