"""Finding the ids that the label holder has in common with each partner.

1. A partner makes a key, and sends its public half and the shuffled tags of its own ids.
2. The label holder sends its ids, blinded. The partner signs them, and forgets the key.
3. The label holder unblinds them into tags, and looks these up among the partner's.

It can then name common ids by their places in the partner's shuffled list, so no id ever travels.
Without `private`, a tag is just the id's hash.
"""

import secrets
from dataclasses import dataclass

import numpy as np

from fl_secureboost import signatures
from fl_secureboost.bignums import from_rows, new_primes, to_rows
from flclassificationdata.rows import Array
from flsuite.classifier import Arrays
from flsuite.vertical.party import Party, Post

_LEAST = 200  # ids for a worker


@dataclass(frozen=True)
class Matching:
    party: Party
    private: bool

    def concerns(self, message: Arrays) -> bool:
        return bool(message.keys() & {"offer", "tags", "blinded", "signed"})

    def lead(self, inbox: Post) -> tuple[Post, Array | None]:
        """What to send; or at last each id's place at each partner, (partners, ids), or -1."""
        memory, ids = self.party.memory, self.party.table.ids
        if not inbox:
            return {k: {"offer": np.ones(1, bool)} for k in range(1, self.party.parties)}, None
        if not self.private:
            own = signatures.tags(key.encode() for key in ids)
            return {}, np.array([_places(own, reply["tags"]) for reply in inbox.values()])
        if any("tags" in reply for reply in inbox.values()):
            outbox = {}
            for k, offer in inbox.items():
                (n,) = from_rows(offer["modulus"])
                if n.bit_length() < signatures.BITS:
                    raise ValueError("a partner's key is too short")
                pairs = self.party.cores.map(signatures.blind, ((n, ids[s]) for s in self._slices))
                blinded, factors = map(np.concatenate, zip(*pairs, strict=True))
                memory[f"offer-{k}"], outbox[k] = offer | {"factors": factors}, {"blinded": blinded}
            return outbox, None
        places = []
        for k, reply in inbox.items():
            offer = memory.pop(f"offer-{k}")
            (n,) = from_rows(offer["modulus"])
            tasks = ((n, ids[s], reply["signed"][s], offer["factors"][s]) for s in self._slices)
            own = np.concatenate(self.party.cores.map(signatures.unblinded_tags, tasks))
            places.append(_places(own, offer["tags"]))
        return {}, np.array(places)

    def follow(self, message: Arrays) -> Arrays:
        memory, cores = self.party.memory, self.party.cores
        if "blinded" in message:
            # A key signs once, so nobody can try further guesses against the tags.
            p, q = from_rows(memory.pop("signing")["primes"])
            blinded = message["blinded"]
            tasks = ((p, q, blinded[s]) for s in cores.slices(len(blinded), _LEAST))
            return {"signed": np.concatenate(cores.map(signatures.sign, tasks))}
        order = list(range(len(self.party.table.ids)))
        secrets.SystemRandom().shuffle(order)
        memory["shuffle"] = {"order": np.array(order)}
        ids = [self.party.table.ids[row] for row in order]
        if not self.private:
            return {"tags": signatures.tags(key.encode() for key in ids)}
        p, q = new_primes(signatures.BITS)
        memory["signing"] = {"primes": to_rows([p, q], p * q)}
        tags = cores.map(signatures.own_tags, ((p, q, ids[s]) for s in self._slices))
        return {"modulus": to_rows([p * q], p * q), "tags": np.concatenate(tags)}

    def rows_at(self, places: Array) -> Array:
        """A partner's rows that stand at these places of its shuffled list."""
        rows: Array = self.party.memory["shuffle"]["order"][places]
        return rows

    @property
    def _slices(self) -> list[slice]:
        return self.party.cores.slices(len(self.party.table.ids), _LEAST)


def _places(own: Array, theirs: Array) -> list[int]:
    places = {tag: place for place, tag in enumerate(map(bytes, theirs))}
    return [places.get(tag, -1) for tag in map(bytes, own)]
