"""A site's side of pairwise masks: it checks the roster, answers, and masks the answer."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array
from flclassificationdata.storage.windows import file_stem
from flsuite.classifier import Question
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.privacy.pairwise_masks import Masker
from flsuite.protocol.messages import Reply, Request
from flsuite.protocol.roster import MASKED, Member, Roster, digest_of, least_sites
from flsuite.site.answering import identity_key
from flsuite.site.answering.node import MaskedSum, Node
from flsuite.site.ledger import sums
from flsuite.site.ledger.paid import study_in_earlier_sums
from flsuite.system.processes.metering import CpuTimer


class MaskingSite:
    def __init__(self, node: Node, site: str, results: Path) -> None:
        """A site of an experiment, whose server has all the rows anyway, pins no keys."""
        self.node, self.site = node, site
        policy, state = node.policy, node.policy.state
        if not policy.path:
            state = policy.ledger(results, site).with_name(f"{file_stem(site)}.masks")
        self._pinned = node.approval.keys if node.approval else None
        self._masker = Masker(identity_key.own_key(state))
        self._sums = sums.SumsRecord(state / sums.FILE_NAME, node.settings.privacy.shared)
        self._names: dict[str, tuple[str, str]] = {}

    def introduce(self) -> Member:
        return Member(self._masker.public.hex(), self._sums.new_nonce())

    def serve(self, request: Request, roster: Roster) -> Reply:
        node, question = self.node, request.question
        with CpuTimer() as checking:
            self._check(roster)
            step = node.plan.sum_for(request)
            keys = {site: member.key for site, member in roster.items()}
            study, recorded = self._names_of(request.edition)
            masked = MaskedSum(len(keys), digest_of([recorded, keys]))
            rows = node.account.rows(request.edition)
            own = sums.Sum(recorded, rows, question.round, masked.roster)
            self._sums.enter(own, roster[self.site].nonce)
        reply = node.serve(request, masked)
        with CpuTimer() as masking:
            code = FixedPoint.of(step.layout(question), node.settings)
            values = code.encode(reply.answer or {})
            vector = masked_vector(self._masker, values, code, study, question, roster)
        if reply.meters.train_cpu_s is not None:
            reply.meters.train_cpu_s += checking.seconds + masking.seconds
        return replace(reply, answer={MASKED: vector})

    def _names_of(self, edition: str) -> tuple[str, str]:
        """The run as all sites know it, and as this site's record of sums does."""
        if edition not in self._names:
            study = self.node.account.study(edition)
            earlier = study_in_earlier_sums(self.node.account.entered(edition), study)
            self._names[edition] = study, earlier if self._sums.knows(earlier) else study
        return self._names[edition]

    def _check(self, roster: Roster) -> None:
        node, trainers = self.node, set(self.node.dataset.trainers)
        for site, member in roster.items():
            if site not in trainers:
                raise RefusalError(f"the roster has {site}, which does not train in this study")
            if self._pinned is not None and self._pinned.get(site) != member.key:
                raise RefusalError(f"the server's key for {site} is not the one that was approved")
        if self.site not in roster or roster[self.site].key != self._masker.public.hex():
            raise RefusalError("the roster lacks this site's own key")
        least = least_sites(node.settings, len(trainers))
        if len({member.key for member in roster.values()}) < max(least, len(roster)):
            raise RefusalError(f"this site needs a sum of at least {least} sites, each with a key")


def masked_vector(
    masker: Masker, values: Array, code: FixedPoint, study: str, question: Question, roster: Roster
) -> Array:
    """An encoded answer as it travels."""
    keys = {bytes.fromhex(member.key) for member in roster.values()} - {masker.public}
    vector = masker.mask(values, keys, _terms(study, question, roster), code.narrow)
    return code.pack(vector) if code.narrow else vector


def _terms(study: str, question: Question, roster: Roster) -> bytes:
    """All that the site was told. The nonces in the roster stand for this start of the run."""
    arrays = sorted(question.arrays.items())
    shapes = [(name, array.dtype.str, array.shape) for name, array in arrays]
    told = json.dumps([study, question.round, roster, shapes], sort_keys=True)
    digest = hashlib.sha256(told.encode())
    for _, array in arrays:
        digest.update(array.tobytes())
    return digest.digest()
