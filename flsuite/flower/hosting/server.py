"""The server's side: the user's ServerApp runs with its seed, and the run is stored."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from flwr.app import RecordDict
from flwr.serverapp import Grid, ServerApp

from flclassificationdata.errors import RunError
from flsuite.flower import internals
from flsuite.flower.hosting import older_server
from flsuite.flower.hosting.grid import HostGrid, Visit
from flsuite.flower.hosting.guest import Guest
from flsuite.flower.hosting.rounds import Rounds
from flsuite.server.run import progress_in, remove_progress
from flsuite.store.app_runs import AppRun, Failures, Meters, new_record
from flsuite.system.processes.metering import peak_rss_mb
from flsuite.system.seeding import seed_all

_UNREGISTERED = "ValueError: No evaluate function registered"


def conduct(engine: Grid, guest: Guest) -> None:
    """The run is stored whether it ends well or raises."""
    record, found = new_record(guest.settings, guest.folder), AppRun()
    try:
        _host(engine, guest, found)
        record.status = "complete"
    except (Exception, SystemExit) as error:
        told = guest.told(error)
        told = told if isinstance(error, RunError) else f"The ServerApp raised {told}"
        # What the nodes raised first is often why the server did.
        record.error = "\n".join(dict.fromkeys([told, *map(str, found.failures)]))
        found.meters = None
        raise RunError(record.error) from None
    finally:
        remove_progress(guest.folder)
        found.save(guest.folder)
        record.save(guest.folder)


def _host(engine: Grid, guest: Guest, found: AppRun) -> None:
    settings, rounds = guest.settings, Rounds(progress_in(guest.folder))
    grid = HostGrid(engine, rounds.look)
    older_server.adapt(settings.nodes, in_process=grid.in_process)
    # Ray draws random numbers as it starts. In process, the server's imports must come first.
    if not grid.in_process:
        grid.greet(settings.nodes)
    seed_all(settings.seed)  # and not again, so that an app which seeds itself on import still does
    server = guest.load(settings.serverapp, ServerApp)
    if grid.in_process:
        grid.greet(settings.nodes)
    context = guest.context(engine.run.run_id, internals.SERVER_NODE_ID, {}, RecordDict())
    start, cpu = time.perf_counter(), time.thread_time()
    try:
        server(grid, context)
    except SystemExit as error:
        if error.code:
            raise
    finally:
        wall_s, cpu_s = time.perf_counter() - start, time.thread_time() - cpu - grid.cpu_s
        found.rounds, found.failures = rounds.found(grid.visits, start), [*_failures(grid.visits)]
        found.left_out, found.averaged = list(rounds.left_out), rounds.averaged
    # Flower goes on without such nodes. Its strategies also ask an app that has no evaluation.
    for own in found.failures:
        if own.count == own.of and not own.reason.startswith(_UNREGISTERED):
            raise RunError(str(own))
    ends = [0, *sorted(end.visits for end in rounds.ends.values()), len(grid.visits)]
    found.meters = _meters(grid.visits, ends, wall_s, cpu_s)


def _failures(visits: Sequence[Visit]) -> Iterator[Failures]:
    asked, failed = Counter(visit.message_type for visit in visits), defaultdict(list)
    for visit in (visit for visit in visits if visit.error):
        failed[visit.message_type].append(visit)
    for kind, (first, *others) in failed.items():
        count, reason = 1 + len(others), str(first.error)
        yield Failures(
            message_type=kind, count=count, of=asked[kind], node=first.partition, reason=reason
        )


def _meters(visits: Sequence[Visit], ends: list[int], wall_s: float, server_s: float) -> Meters:
    cpu_s, peaks = defaultdict[bool, float](float), defaultdict[float, float](float)
    for visit in (visit for visit in visits if visit.meters):
        cpu_s[visit.message_type.startswith("evaluate")] += visit.meters["cpu_s"]
        if process := visit.meters.get("process"):
            peaks[process] = max(peaks[process], visit.meters["peak_rss_mb"])
    sent, received = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for first, end in pairwise(ends):
        for visit in visits[first:end]:
            sent[first, visit.partition] += visit.sent
            received[first, visit.partition] += visit.received
    return Meters(
        train_cpu_s=cpu_s[False],
        eval_cpu_s=cpu_s[True],
        aggregate_cpu_s=server_s,
        wall_s=wall_s,
        peak_rss_mb=peak_rss_mb() + sum(peaks.values()),
        bytes_sent=round(median(sent.values())) if visits else None,
        bytes_received=round(median(received.values())) if visits else None,
        sent_bytes=sent.total(),
    )
