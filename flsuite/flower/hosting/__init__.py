"""A Flower project whose apps host a user's ServerApp and ClientApp, on any engine.

Each of the user's messages travels as bytes inside one of ours. So it is copied and measured, and
the user's app sees the same node ids on every engine. No real site runs this project.
"""

import json
from pathlib import Path

from flsuite.resolve.app import AppSettings

PACKAGE = __name__


def run_config(settings: AppSettings, folder: Path) -> dict[str, str]:
    return {"settings": json.dumps(settings.stated()), "folder": str(folder.absolute())}
