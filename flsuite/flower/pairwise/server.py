"""The server's side of pairwise masks: it names the roster, and adds up what comes back."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flwr.app import RecordDict
from flwr.serverapp import Grid

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array
from flsuite.classifier import Part, Question
from flsuite.flower import wire
from flsuite.flower.exchange import GridExchange
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.privacy.pairwise_masks import WORD, unmask
from flsuite.protocol.messages import PROTOCOL, Greeting, Replies, Request, StepName, into_sum
from flsuite.protocol.roster import MASKED, Member, Roster, least_sites
from flsuite.server.rosters import Rosters
from flsuite.settings import Settings
from flsuite.system.processes.metering import CpuTimer


class PairwiseExchange(GridExchange):
    def __init__(self, grid: Grid, settings: Settings, folder: Path) -> None:
        super().__init__(grid, settings)
        self.members: dict[str, Member] = {}
        self._rosters = Rosters(folder)

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        trainers = [request.site for request in requests if into_sum(request, layout)]
        if not trainers:
            return super().ask(requests, layout)
        outcome, number = Replies(), requests[0].question.round
        code = FixedPoint.of(layout, self.settings)
        requests = self.present(requests, outcome)
        present = [site for site in trainers if site in self.members and site in self.nodes]
        least = least_sites(self.settings, len(trainers))
        if requests and requests[0].step == StepName.ANALYSIS:  # a sum of fewer would be of no use
            least = len(trainers)
        roster = self._rosters.choose(number, present, least)
        if not roster or not set(roster) <= set(present):  # no sum can come of it
            return outcome

        nothing = Question(number, {})
        members = {site: self.members[site] for site in roster}
        # A trainer outside the roster is asked for nothing, to see whether it is back.
        out = {r.site for r in requests if r.step != StepName.PROGRESS} - members.keys()
        requests = [r for r in requests if r.site not in out] + [
            replace(r, step=StepName.ROLL_CALL, question=nothing, rider=None)
            for r in requests
            if r.site in out
        ]
        if (total := self._sum(requests, members, code, outcome)) is not None:
            with CpuTimer() as decoding:
                outcome.total = code.decode(total)
            outcome.server_cpu_s += decoding.seconds
        self._rosters.note(number, roster, outcome.replies.keys() - outcome.failures.keys())
        for site in (site for site in present if site not in members):
            outcome.replies.pop(site, None)
            outcome.failures.setdefault(site, "was left out of the sum, since it had missed one")
        return outcome

    def _sum(
        self, requests: Sequence[Request], roster: Roster, code: FixedPoint, outcome: Replies
    ) -> Array | None:
        """Of the encoded answers, if all sites of the roster give theirs."""
        contents, record = wire.pack_requests(requests), wire.pack_roster(roster)
        for site in roster:
            contents[site].update(record)
        self.collect(requests, contents, outcome)
        if len(vectors := _take_vectors(outcome, roster, code)) < len(roster):
            return None
        with CpuTimer() as adding:
            total = unmask(vectors, code.narrow)
        if total is None:
            raise RunError(
                f"the masks of round {requests[0].question.round} did not cancel: a message was "
                "damaged, or the sites do not run the same version of flsuite"
            )
        outcome.server_cpu_s = adding.seconds
        return total

    def _read_greeting(self, content: RecordDict) -> Greeting:
        greeting = super()._read_greeting(content)
        if greeting.sites and greeting.protocol == PROTOCOL:  # another is refused by its number
            members = wire.unpack_roster(content)
            self.members |= {site: members[site] for site in greeting.sites if site in members}
        return greeting


def _take_vectors(outcome: Replies, roster: Roster, code: FixedPoint) -> list[Array]:
    """The masked answers, out of the replies. A site that sent none of its size has failed."""
    vectors = []
    for site in roster:
        if reply := outcome.replies.get(site):
            vector = (reply.answer or {}).get(MASKED)
            outcome.replies[site] = replace(reply, answer=None)
            if vector is not None and code.narrow:
                with suppress(ValueError):  # the vector then fails the next check
                    vector = code.unpack(vector)
            if vector is not None and (vector.shape, vector.dtype) == ((code.size + 1,), WORD):
                vectors.append(vector)
            else:
                outcome.failures[site] = "sent no masked answer of the right size"
    return vectors
