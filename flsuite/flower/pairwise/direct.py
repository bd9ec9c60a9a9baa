"""Pairwise masks on the in-process engine, where one process holds all rows.

Masks would hide nothing there, and they cancel exactly. So the sites' vectors are added as they
are. Where a site is timed, one vector is masked for the whole roster, to take the time that this
costs every site, and traffic is that of the masked messages.
"""

import secrets
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from flclassificationdata.rows import Array
from flsuite.classifier import Part
from flsuite.flower import wire
from flsuite.flower.engines.direct import DirectExchange
from flsuite.flower.pairwise.server import PairwiseExchange
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.privacy.pairwise_masks import WORD, Masker
from flsuite.protocol.messages import Greeting, Replies, Reply, Request
from flsuite.protocol.roster import MASKED, Member, Roster, digest_of
from flsuite.settings import POOLED
from flsuite.site.answering.batches import NOTHING, Ready
from flsuite.site.answering.masking import masked_vector
from flsuite.site.answering.node import MaskedSum
from flsuite.system.processes.metering import CpuTimer


class DirectPairwise(PairwiseExchange):
    def __init__(self, direct: DirectExchange, folder: Path) -> None:
        super().__init__(direct.grid, direct.settings, folder)
        self._direct, self.nodes = direct, direct.nodes
        self._masker = Masker(X25519PrivateKey.generate())

    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        """Any 32 bytes are a public key."""
        self.members = {s: Member(secrets.token_hex(32), secrets.token_hex(16)) for s in sites}
        return self._direct.greet(sites)

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        return super().ask(requests, layout) if layout else self._direct.ask(requests, layout)

    def _sum(
        self, requests: Sequence[Request], roster: Roster, code: FixedPoint, outcome: Replies
    ) -> Array | None:
        """With noise, the ledger keeps the sum, and a round that is asked again gets that one."""
        node, total = self._direct.node, np.zeros(code.size, np.int64)
        question = requests[0].question
        masked, vectors = MaskedSum(len(roster), entered_whole=True), {}
        words = np.zeros(code.size + 1, WORD)
        sent = {MASKED: code.pack(words) if code.narrow else words}

        @cache
        def masking_s() -> float:
            others = {site: roster[site] for site in list(roster)[1:]}
            with CpuTimer() as masking:
                masked_vector(self._masker, total, code, "", question, others)
            return masking.seconds

        def serve(request: Request, ready: Ready) -> Reply:
            if request.site not in roster:
                return node.serve(request, None, ready)
            reply = node.serve(request, masked, ready)
            with CpuTimer() as encoding:
                vectors[request.site] = code.encode(reply.answer or {})
            meters = reply.meters
            if ready is NOTHING:  # the others get their times from such sites
                meters.train_cpu_s = (meters.train_cpu_s or 0) + encoding.seconds + masking_s()
            return Reply(sent, reply.tally, meters)

        listed = dict.fromkeys(roster, len(str(wire.pack_roster(roster)["roster"]["json"])))
        for request, reply in self._direct.arrivals(requests, code.layout, outcome, serve, listed):
            outcome.replies[request.site] = Reply(None, reply.tally, reply.meters)
            if request.site in roster:
                with CpuTimer() as adding:
                    total += vectors.pop(request.site)
                outcome.server_cpu_s += adding.seconds
        if not roster.keys() <= outcome.replies.keys():
            return None
        if not node.plan.releases:
            return total
        ledger, sites = node.account.ledger(POOLED, ""), digest_of(list(roster))
        return ledger.answer(question, lambda: {"sum": total}, roster=sites)["sum"]
