"""SecureBoost as the suite's vertical loop sees it."""

from typing import cast

import numpy as np

from fl_secureboost import BoostSettings, holder, lookup, partner, prediction
from fl_secureboost.matching import BlindSignatures, DiffieHellman, Matching
from flclassificationdata.rows import Arrays
from flsuite.learning.threshold import Threshold
from flsuite.vertical.party import Party, Post, Task, Turn

_DONE = {"done": np.ones(1, bool)}


class SecureBoost(Party):
    def lead(self, task: int, inbox: Post) -> Turn:
        if task == Task.MATCH:
            return self._match(inbox)
        if task == Task.PREDICT:
            return prediction.lead(self, self._matching, inbox)
        if task == Task.STORE:
            self._store(holds_labels=True)
            return Turn({} if inbox else dict.fromkeys(range(1, self.parties), _DONE))
        return holder.Grower(self, self._options, task, self._encrypts).lead(inbox)

    def follow(self, task: int, message: Arrays) -> Arrays:
        if self._matching.concerns(message):
            return self._matching.follow(message)
        if task == Task.PREDICT:
            return prediction.follow(self, self._matching, message)
        if task == Task.MATCH:
            x = self.table.x[self._matching.rows_at(message["places"])]
            self.memory["rows"] = lookup.own_rows(x, message["training"], self._options.bins)
        elif task == Task.STORE:
            self._store(holds_labels=False)
        else:
            return partner.follow(self, self._options, task, message)
        return _DONE

    @property
    def _options(self) -> BoostSettings:
        return cast(BoostSettings, self.settings.model)

    @property
    def _encrypts(self) -> bool:
        return self._options.encrypt and self.settings.mode == "federated"

    @property
    def _matching(self) -> Matching:
        if not (self._encrypts or self.settings.data.remote):
            return Matching(self)
        return DiffieHellman(self) if self._options.matching == "ecdh" else BlindSignatures(self)

    def _match(self, inbox: Post) -> Turn:
        if not inbox or self._matching.concerns(inbox[1]):
            outbox, places = self._matching.lead(inbox)
            if places is not None:
                outbox = holder.adopt(self, self._options, places, encrypts=self._encrypts)
            if outbox:
                return Turn(outbox)
        return Turn(counts=tuple(self.memory["rows"]["counts"].tolist()))

    def _store(self, *, holds_labels: bool) -> None:
        """Safe to repeat, since a run that was interrupted here asks again."""
        if not self.memory.part_path.exists():
            names = (f"tree-{number}" for number in range(1, self._options.trees + 1))
            unused = lookup.empty(self._options.depth)  # a tree that did not involve this partner
            trees = [self.memory[n] if holds_labels or n in self.memory else unused for n in names]
            part = {name: np.stack([tree[name] for tree in trees]) for name in trees[0]}
            if holds_labels:
                found = Threshold.of(self.memory[f"margins-{self._options.trees}"])
                part |= {"start": self.memory["rows"]["start"]} | (found.arrays if found else {})
            self.memory.store_part(part)
        self.memory.clear()
