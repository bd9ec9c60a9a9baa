"""A party's side of a vertical run."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import RefusalError
from flclassificationdata.prepared.vertical import PartyTable, is_party_shard, read_party
from flclassificationdata.resolve import data_digest
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.class_scores import tallies
from flsuite.protocol.messages import Greeting, Meters, Reply, Request
from flsuite.resolve import rules
from flsuite.settings import Settings
from flsuite.site.answering.node import clearance_for
from flsuite.site.answering.usage import Footprint
from flsuite.site.approval.policy import Policy
from flsuite.store.records import PartyData
from flsuite.system.processes.metering import CpuTimer
from flsuite.vertical.model import home
from flsuite.vertical.party import Task, bins_in, bundle, seat, unbundle
from flsuite.vertical.party_state import Memory, folder_of


class PartyNode:
    """Serves the parties of one Flower node: every `count`-th, or a deployed node's own."""

    def __init__(
        self, settings: Settings, index: int, count: int, policy: Policy, results: Path
    ) -> None:
        clearance = clearance_for(settings, policy)
        self.approval = clearance.approval if clearance else None
        rules.check(settings, settings.data.sites or ())
        policy.check(settings, None, None)
        if not (settings.data.remote or policy.path is None or is_party_shard(Path(policy.path))):
            raise RefusalError("this site reads only its own data: the study must set data.remote")
        self.settings, self.policy, self.results = settings, policy, results
        self.names = settings.data.sites or []
        self.tables = {
            name: (clearance and clearance.examined.party) or self._read(self.names.index(name))
            for name in ([str(policy.site)] if policy.path else self.names[index::count])
        }
        self._footprint = Footprint(policy)

    def greet(self) -> Greeting:
        parties = [
            PartyData(
                name=name,
                rows=len(table.ids),
                features=table.x.shape[1],
                data_bytes=table.x.nbytes + table.labels.nbytes,
                dropped=table.dropped,
                digest=table.digest,
            )
            for name, table in self.tables.items()
        ]
        digest = None if self.policy.path else data_digest(self.settings.data)
        return Greeting.of(
            self.settings.model.name, [*self.tables], data_digest=digest, parties=parties
        )

    def serve(self, request: Request) -> Reply:
        table, task = self.tables[request.site], request.question.round
        arrays = dict(request.question.arrays)
        token, number = arrays.pop("token").tobytes().decode(), self.names.index(request.site)
        if task == Task.PREDICT:
            raise RefusalError("training rows are never classified")
        if request.digest not in (None, table.digest):
            raise RefusalError("its data has changed since the run began")
        own = self.policy.state if self.policy.path else home(self.results, number)
        header: dict[str, Any] = {"token": token, "party": number, "id": self.settings.data.id}
        header |= {"columns": list(map(asdict, table.columns)), "classes": table.classes}
        header |= {"parties": self.names, "written": table.written}

        party = seat(self.settings, len(self.names), table, Memory(folder_of(own, token), header))
        meters, counts = Meters(), None
        with CpuTimer() as training:
            turn = None if number else party.lead(task, unbundle(arrays))
            answer = bundle(turn.outbox) if turn else party.follow(task, arrays)
        meters.train_cpu_s = training.seconds + party.cores.cpu_s
        if turn and turn.counts:
            answer["counts"] = np.array(turn.counts)
        if turn and turn.held_out:
            with CpuTimer() as scoring:
                (logs, labels), cut = turn.held_out, cut_of(turn.threshold)
                (counts,) = tallies(logs, labels, [len(labels)], bins_in(self.settings, task), cut)
            answer |= turn.threshold
            meters.eval_cpu_s = scoring.seconds
        self._footprint.fill(meters)
        return Reply(answer, counts, meters)

    def _read(self, number: int) -> PartyTable:
        shard = Path(self.policy.path) if self.policy.path else None
        return read_party(self.settings.data, number, shard)
