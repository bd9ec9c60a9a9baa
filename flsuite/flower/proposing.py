"""Before any run at real sites: who is there, whether they have approved, and on which rows."""

import time
from collections.abc import Sequence

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from flclassificationdata.errors import ApprovalError, RunError
from flclassificationdata.names import listed
from flsuite.classifier import family
from flsuite.flower import wire
from flsuite.flower.exchange import ARRIVAL_S, POLL_S, PREPARATION_S
from flsuite.protocol.proposals import Marks, Proposal, Standing, edition_of
from flsuite.resolve import flatten
from flsuite.settings import Settings


def propose(
    grid: Grid, title: str, runs: Sequence[Settings], earlier: Sequence[Marks] = ()
) -> list[Marks]:
    """For each run, the marks of its sites. It spends no budget.

    A site that is away keeps its `earlier` mark while the others do, or its absence would make a
    new run: one that is charged again, and whose sums differ from the first's by just that site.
    """
    stated = [flatten(run.model_dump(exclude_none=True)) for run in runs]
    nodes, keys = _roll_call(grid, title, runs)
    proposal = Proposal(title=title, runs=stated, keys=keys)
    marks, waiting = _marks(grid, proposal, nodes)
    if not waiting:  # whether a run costs a site anything depends on the others' rows too
        for place, before in enumerate(earlier):
            marks[place] = before if marks[place].items() <= before.items() else marks[place]
        proposal.editions = list(map(edition_of, marks))
        waiting = _marks(grid, proposal, nodes)[1]
    if waiting:
        raise ApprovalError(
            f"waiting for approval at {listed(waiting)}. Nothing has been spent. There, "
            "`flsuite deploy review SITE_DIR` shows the study and how to approve it. Then give "
            "this command again."
        )
    return marks


def _roll_call(
    grid: Grid, title: str, runs: Sequence[Settings]
) -> tuple[dict[str, int], dict[str, str]]:
    """Each site's node, and its public key."""
    wanted = {site for run in runs for site in run.data.sites or ()}
    nodes: dict[str, int] = {}
    keys: dict[str, str] = {}
    asked, failures = set[int](), list[str]()
    last_call = time.monotonic() + min(ARRIVAL_S, *(run.deadline for run in runs))
    while len(wanted - nodes.keys()) > len(failures):
        if new := [node for node in grid.get_node_ids() if node not in asked]:
            asked.update(new)
            for node, own in _ask(grid, Proposal(title=title, runs=[]), new, failures).items():
                if own.site in nodes:
                    raise RunError(f"two nodes claim to serve {own.site}")
                if own.site in wanted:
                    nodes[own.site], keys[own.site] = node, own.key
        elif time.monotonic() > last_call:
            break
        else:
            time.sleep(POLL_S)
    for run in runs:
        sites = run.data.sites or []
        needed = len(sites) if family(run.model.name).vertical else run.quorum_of(len(sites))
        if len(absent := [site for site in sites if site not in nodes]) > len(sites) - needed:
            why = "; ".join(failures) or "start each with `flsuite deploy site`"
            raise RunError(f"too few sites: {listed(absent)} did not connect ({why})")
    return nodes, keys


def _marks(grid: Grid, proposal: Proposal, nodes: dict[str, int]) -> tuple[list[Marks], list[str]]:
    """Also the sites at which the study waits."""
    failures = list[str]()
    replies = _ask(grid, proposal, list(nodes.values()), failures)
    if lost := [site for site, node in nodes.items() if node not in replies]:
        raise RunError(f"{listed(lost)} did not answer the proposal ({'; '.join(failures)})")
    told = {site: replies[nodes[site]].marks for site in sorted(nodes)}
    by_run = [
        {site: dict(enumerate(own or ())).get(place) for site, own in told.items()}
        for place in range(len(proposal.runs))
    ]
    marks: list[Marks] = [{s: m for s, m in own.items() if m is not None} for own in by_run]
    return marks, [site for site, own in told.items() if own is None]


def _ask(
    grid: Grid, proposal: Proposal, nodes: list[int], failures: list[str]
) -> dict[int, Standing]:
    messages = [Message(wire.pack_proposal(proposal), node, MessageType.QUERY) for node in nodes]
    standings = {}
    for reply in grid.send_and_receive(messages, timeout=PREPARATION_S):
        if not reply.has_error():
            if own := wire.standing_in(reply.content):
                standings[reply.metadata.src_node_id] = own
        else:
            failures.append(wire.reason_in(reply.error))
    return standings
