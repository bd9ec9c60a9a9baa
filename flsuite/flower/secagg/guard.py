"""What a site checks at each stage of SecAgg+, against what it has seen itself.

Flower's mod trusts the server's lists. The guard holds the server to one roster, and to one list
of drop-outs that a quorum has confirmed: the consistency check of Bonawitz et al. (2017).
"""

import hashlib
from functools import cached_property
from typing import Any, cast

from cryptography.exceptions import InvalidTag
from flwr.app import ConfigRecord, Context, RecordDict
from flwr.client.mod.secure_aggregation.secaggplus_mod import SecAggPlusState
from flwr.common.secure_aggregation.secaggplus_constants import (
    RECORD_KEY_CONFIGS,
    RECORD_KEY_STATE,
    Key,
    Stage,
)

from flclassificationdata.errors import RefusalError
from flsuite.flower import wire
from flsuite.flower.secagg import keys, masks
from flsuite.flower.secagg.graph import Ring, Sharing, sharing_for
from flsuite.settings import Settings

CONFIRM = "confirm"  # a stage before UNMASK, in rounds with drop-outs
RECORD = "secagg.guard"  # in a message, what Flower's record lacks; in a context, the memory

_AFTER = {
    Stage.SHARE_KEYS: [Stage.SETUP],
    Stage.COLLECT_MASKED_VECTORS: [Stage.SHARE_KEYS],
    CONFIRM: [Stage.COLLECT_MASKED_VECTORS],
    Stage.UNMASK: [Stage.COLLECT_MASKED_VECTORS, CONFIRM],
}
_RANGE_KEYS = (Key.CLIPPING_RANGE, Key.TARGET_RANGE, Key.MOD_RANGE, Key.MAX_WEIGHT)
_Fields = dict[str, Any]


class Guard:
    """Serves one message. Its memory is in the context, since a process may serve no other."""

    def __init__(self, settings: Settings, trainers: int, context: Context) -> None:
        self._settings, self._context = settings, context
        self._trainers = min(trainers, settings.cohort or trainers)  # so the quorum is a majority
        self._quorum = max(2, settings.quorum_of(trainers))
        records = cast(dict[str, _Fields], context.state)
        self._seen = {"stage": "", **records.get(RECORD, {})}

    def admit(self, content: RecordDict) -> _Fields:
        """The terms for Flower's mod, or a refusal of what could bare the site's answer."""
        records = cast(dict[str, _Fields], content)
        terms, more = dict(records[RECORD_KEY_CONFIGS]), records.get(RECORD, {})
        stage = terms[Key.STAGE]
        in_order = stage == Stage.SETUP or self._seen["stage"] in _AFTER.get(stage, [])
        _demand(in_order, "the server asks for a stage of the secure sum out of order, or twice")
        self._seen["stage"] = stage
        if stage == Stage.SETUP:
            self._admit_terms(terms)
        elif stage == Stage.SHARE_KEYS:
            self._admit_roster(terms, more.get("roster", b""))
        elif stage == Stage.COLLECT_MASKED_VECTORS:
            terms[Key.CIPHERTEXT_LIST] = self._admit_shares(terms)
            self._admit_round(wire.unpack_request(content).question.round)
        elif stage == CONFIRM:
            self._admit_drop_outs(more["dead"])
        else:
            self._admit_unmasking(terms, more)
        return terms

    def confirmations(self) -> RecordDict:
        """To each other site that is left, this site's word on who has dropped out."""
        tokens = [self._token(node) for node in self._others_left]
        fields: _Fields = {Key.DESTINATION_LIST: self._others_left, Key.CIPHERTEXT_LIST: tokens}
        return RecordDict({RECORD_KEY_CONFIGS: ConfigRecord(fields)})

    def release(self, reply: RecordDict) -> None:
        """Record the stage as served. Shares leave with this site's word on the roster."""
        if self._seen["stage"] == Stage.SHARE_KEYS:
            del self._state  # the mod has just agreed on keys with the neighbours
            fields = cast(_Fields, reply[RECORD_KEY_CONFIGS])
            shares = zip(fields[Key.DESTINATION_LIST], fields[Key.CIPHERTEXT_LIST], strict=True)
            fields[Key.CIPHERTEXT_LIST] = [share + self._token(node) for node, share in shares]
        if self._seen["stage"] == Stage.UNMASK:  # the sum is over, and its secrets are of no use
            del self._context.state[RECORD_KEY_STATE], self._seen["roster"]
        self._context.state[RECORD] = ConfigRecord(self._seen)

    def _admit_terms(self, terms: _Fields) -> None:
        sites = terms[Key.SAMPLE_NUMBER]
        _demand(sites >= self._quorum, "the server asks for a secure sum of too few sites")
        _demand(sites <= self._trainers, "the server lists more sites than the study has")
        _demand(
            Sharing(terms[Key.SHARE_NUMBER], terms[Key.THRESHOLD])
            == sharing_for(self._settings, sites, self._quorum),
            "the server asks for other neighbourhoods, or a threshold of too few sites",
        )
        _demand(
            [terms[key] for key in _RANGE_KEYS] == list(masks.RANGES.values()),
            "the server asks for a secure sum in another range",
        )
        self._seen["dead"] = []

    def _admit_roster(self, terms: _Fields, roster: bytes) -> None:
        self._seen["roster"] = roster
        listed, state = self._ring.keys, self._state
        _demand(
            len(listed) == state.sample_num
            and len({key for pair in listed.values() for key in pair}) == 2 * len(listed)
            and listed.get(self._me) == [state.pk1, state.pk2],
            "the server's roster repeats or leaves out a site",
        )
        expected = {str(node): listed[node] for node in self._neighbourhood}
        _demand(
            terms == expected | {Key.STAGE: Stage.SHARE_KEYS},
            "the server sends other keys than those of this site's neighbours",
        )

    def _admit_shares(self, terms: _Fields) -> list[bytes]:
        """An honest server starts again after an early drop-out, so no neighbour may be missing."""
        _demand(
            sorted(terms[Key.SOURCE_LIST]) == sorted(self._neighbourhood - {self._me}),
            "the server does not forward the shares of each neighbour once",
        )
        shares = []
        for node, sent in zip(terms[Key.SOURCE_LIST], terms[Key.CIPHERTEXT_LIST], strict=True):
            share, token = sent[: -keys.SEAL_BYTES], sent[-keys.SEAL_BYTES :]
            _demand(
                self._agrees(node, token),
                "the server has given a neighbour another roster or quorum",
            )
            shares.append(share)
        return shares

    def _admit_round(self, number: int) -> None:
        """Two sums for one round would differ by the answers of the sites in only one of them."""
        later = number > self._seen.get("round", number - 1)
        _demand(later, f"the server asks for round {number} twice, or out of order")
        self._seen["round"] = number

    def _admit_drop_outs(self, listed: list[int]) -> None:
        dead, everyone = set(listed), self._ring.keys.keys()
        _demand(
            bool(dead) and dead <= everyone - {self._me},
            "the server's list of drop-outs is empty, or names this site or a stranger",
        )
        _demand(
            len(everyone - dead) >= self._quorum and self._ring.survives(dead),
            "the server asks to unmask a sum of too few sites",
        )
        self._seen["dead"] = sorted(dead)

    def _admit_unmasking(self, terms: _Fields, more: _Fields) -> None:
        dead, near = set(self._seen["dead"]), self._neighbourhood
        active, gone = terms[Key.ACTIVE_NODE_ID_LIST], terms[Key.DEAD_NODE_ID_LIST]
        _demand(not set(active) & set(gone), "the server asks for both of one site's secrets")
        _demand(
            (sorted(active), sorted(gone)) == (sorted(near - dead), sorted(near & dead)),
            "the server names other drop-outs than this site has confirmed",
        )
        if dead:
            tokens = dict(zip(more.get("sources", []), more.get("tokens", []), strict=True))
            agreed = sum(self._agrees(n, tokens[n]) for n in self._others_left if n in tokens)
            _demand(1 + agreed >= self._quorum, "too few sites confirm the list of drop-outs")

    def _word(self, sender: int, receiver: int) -> bytes:
        """What one site tells another: the roster, terms and drop-outs, as it knows them."""
        return b"%d tells %d: " % (sender, receiver) + self._view

    def _token(self, receiver: int) -> bytes:
        return keys.seal(self._key(receiver), b"", self._word(self._me, receiver))

    def _agrees(self, sender: int, token: bytes) -> bool:
        try:
            return keys.unseal(self._key(sender), token, self._word(sender, self._me)) == b""
        except (InvalidTag, ValueError):
            return False

    def _key(self, node: int) -> bytes:
        known = self._state.ss2_dict.get(node)
        return known or keys.agree(self._state.sk2, self._ring.keys[node][1])

    @cached_property
    def _view(self) -> bytes:
        sharing = self._ring.sharing
        terms = [self._quorum, sharing.shares, sharing.threshold, *self._seen["dead"]]
        return hashlib.sha256(self._ring.digest + repr(terms).encode()).digest()

    @cached_property
    def _state(self) -> SecAggPlusState:
        return SecAggPlusState(**self._context.state.config_records[RECORD_KEY_STATE])

    @cached_property
    def _ring(self) -> Ring:
        return Ring(self._seen["roster"], Sharing(self._state.share_num, self._state.threshold))

    @property
    def _me(self) -> int:
        return self._state.nid

    @property
    def _neighbourhood(self) -> set[int]:
        return self._ring.neighbourhood(self._me)

    @property
    def _others_left(self) -> list[int]:
        return sorted(self._ring.keys.keys() - {self._me, *self._seen["dead"]})


def _demand(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RefusalError(otherwise)
