"""The Python files that a real site runs: its own copies, which its configuration lists."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError, RefusalError
from flsuite.system.user_code import KEYS, Code, hold


def check_listed(listed: Mapping[str, str]) -> None:
    for path, digest in listed.items():
        if (found := hold(Path(path))) != digest.lower():
            raise InputError(
                f"{path} is not the file that the site's `code` lists: its digest is {found}"
            )


def admit(study_keys: Mapping[str, Any], listed: Mapping[str, str]) -> None:
    """Before the study is resolved, which would open a path that whoever started the run wrote."""
    for code in filter(None, (Code.named(study_keys.get(key)) for key in KEYS)):
        if not (own := {path: d for path, d in listed.items() if d.lower() == code.digest}):
            raise RefusalError(
                f"this site runs only the files that it lists: it needs a copy of {code.path.name}"
                f', and under [node.code] the line "{code.path.name}" = "{code.digest or "DIGEST"}"'
            )
        try:
            check_listed(own)
        except InputError as error:  # it may quote the file
            raise RefusalError(f"its copy of {code.path.name} has changed, or is gone") from error
