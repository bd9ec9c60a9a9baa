"""Whether a server and a site of different releases can work together, and who must upgrade."""

import re

from flsuite.protocol.messages import PROTOCOL

FIRST_PROTOCOL = 1  # of release 0.1.0, whose messages carry no number
_REVISION = re.compile(r" revision (\d+)")


def protocol_fault(name: str, site: int = PROTOCOL, server: int = PROTOCOL) -> str | None:
    if site == server:
        return None
    return f"{name} speaks protocol {site}, and the server {server}: {upgrade(site < server)}"


def code_fault(name: str, site: str, server: str) -> str | None:
    """Of two `code_version`s. One that names no revision is the first."""
    if site == server:
        return None
    own, other = (int(m[1]) if (m := _REVISION.search(code)) else 1 for code in (site, server))
    advice = upgrade(own < other) if own != other else "install the same code of it at both"
    return f"{name} runs the classifier as {site}, and the server as {server}: {advice}"


def upgrade(site_is_older: bool) -> str:
    return f"upgrade flsuite at the {'site' if site_is_older else 'server'}"
