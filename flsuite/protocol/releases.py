"""Whether a server and a site of different releases can work together, and who must upgrade."""

from flsuite.protocol.messages import PROTOCOL, Greeting

FIRST_PROTOCOL = 1  # of release 0.1.0, whose messages carry no number


def protocol_fault(name: str, site: int = PROTOCOL, server: int = PROTOCOL) -> str | None:
    if site == server:
        return None
    return f"{name} speaks protocol {site}, and the server {server}: {upgrade(site < server)}"


def release_fault(site: Greeting, code: str, revision: int) -> str | None:
    """Beside the server's `code_version` of the classifier, and its revision."""
    name = ", ".join(site.sites)
    if site.protocol != PROTOCOL or site.code == code:
        return protocol_fault(name, site.protocol)
    same = site.revision == revision
    advice = "install the same code of it at both" if same else upgrade(site.revision < revision)
    return f"{name} runs the classifier as {site.code}, and the server as {code}: {advice}"


def upgrade(site_is_older: bool) -> str:
    return f"upgrade flsuite at the {'site' if site_is_older else 'server'}"
