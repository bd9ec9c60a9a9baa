"""The label holder's side of training. It alone has the labels, the private key and the leaves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fl_secureboost import BoostSettings, boosting, lookup
from fl_secureboost.bignums import from_rows, new_primes, to_rows
from fl_secureboost.boosting import BinSplits
from fl_secureboost.sums import Packing
from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.seeds import stream
from flclassificationdata.splits.holdout import split_site
from flsuite.learning.losses import log_probabilities
from flsuite.learning.newton_trees import gradient_pairs, prior_margins
from flsuite.learning.threshold import VALIDATION_SHARE, Threshold, may_have_one
from flsuite.vertical.party import Party, Post, Turn

_LEAST_COMMON = 4  # ids


def adopt(party: Party, options: BoostSettings, places: Array, *, encrypts: bool) -> Post:
    """Fix the rows, from each id's position at each partner. Gives what the partners must know."""
    table, settings = party.table, party.settings
    shared = (places >= 0).all(axis=0)
    if shared.sum() < _LEAST_COMMON:
        found = f"only {shared.sum()} ids" if shared.any() else "no id"
        held = " and ".join(f"{count:,}" for count in (places >= 0).sum(axis=1))
        raise RefusalError(
            f"the parties have {found} in common: of the label holder's {len(table.ids):,}, its "
            f"partners have {held}. Check data.id, and that all ids have the same format"
        )
    # By id, so that no file's order changes the model.
    common = np.array(sorted(np.flatnonzero(shared), key=table.ids.__getitem__))
    everyone = settings.data.model_copy(update={"sites": None})
    # Not stratified: partners know the seed, and could read labels from which rows train.
    split = split_site(len(common), "common", everyone, settings.seed)
    order, training = common, np.isin(np.arange(len(common)), split.train["common"])
    if settings.mode == "local":  # alone, it can also learn from people whom no partner knows
        order = np.r_[common, np.flatnonzero(~shared)]
        extra = stream(settings.seed, "unshared").random(len(order) - len(common))
        training = np.r_[training, extra < settings.data.fraction]

    labels = table.labels[order]
    if len(np.unique(labels[training])) < 2:
        raise RefusalError("the training rows that the parties have in common are all of one class")
    counts, decision = np.bincount(labels[training], minlength=len(table.classes)), {}
    if may_have_one(settings, len(counts)) and (own := Threshold.of_counts(counts, may_spare=True)):
        lots = stream(settings.seed, "threshold").random(len(order))
        decision = own.arrays | {"validation": training & own.spares & (lots < VALIDATION_SHARE)}
    party.memory["rows"] = lookup.own_rows(table.x[order], training, options.bins) | {
        **decision,
        "labels": labels,
        "training": training,
        "held_out": split.test["common"],
        "counts": np.array([len(common), training.sum(), len(split.test["common"])]),
        "start": prior_margins(counts),
    }
    if encrypts:
        p, q = new_primes(options.key_bits)
        party.memory["key"] = {"primes": to_rows([p, q], p * q)}
    partners = enumerate([] if settings.mode == "local" else places, 1)
    return {k: {"places": own[common], "training": training} for k, own in partners}


@dataclass
class _Growth:
    """A partly grown tree."""

    nodes: Array  # (rows,): the node that each row is in
    sampled: Array  # the rows that this tree trains on
    pairs: Array  # (sampled, 2 outputs)
    parents: Array  # the nodes that split last; at first node 0, above the root
    sums: Array  # their histograms, over all parties' features
    owner: Array  # (nodes,): the party that splits it, or -1
    # The holder's own look-up table, but with `missing_left` for every node.
    feature: Array
    threshold: Array
    missing_left: Array


@dataclass(frozen=True)
class Grower:
    """Grows tree `number` a level at a time."""

    party: Party
    options: BoostSettings
    number: int
    encrypts: bool

    def lead(self, inbox: Post) -> Turn:
        tree = _Growth(**self.party.memory["growth"]) if inbox else self._plant()
        for reply in inbox.values():
            if "right" in reply:
                tree.nodes += np.unpackbits(reply["right"], count=len(tree.nodes))
        sums = {k: reply for k, reply in inbox.items() if "sums" in reply}
        while self._can_grow(tree):
            if self._partners and not sums:
                asked = {"parents": tree.parents} | ({} if inbox else self._gradients(tree))
                return self._send(tree, dict.fromkeys(self._partners, asked))
            orders, sums = self._split(tree, sums), {}
            if len(self._partners) == 1 and orders and self._can_grow(tree):
                # A lone partner knows where all rows go, so it can add them up at once.
                orders[1]["parents"] = tree.parents
            if orders:
                return self._send(tree, orders)
        return self._finish(tree)

    @cached_property
    def _rows(self) -> Arrays:
        return self.party.memory["rows"]

    @cached_property
    def _partners(self) -> range:
        alone = self.options.first_tree_local and self.number == 1
        return range(1, 1 if alone or self.party.settings.mode == "local" else self.party.parties)

    def _margins(self) -> Array:
        if self.number > 1:
            return self.party.memory[f"margins-{self.number - 1}"]["margins"]
        return np.tile(self._rows["start"], (len(self._rows["labels"]), 1))

    def _plant(self) -> _Growth:
        labels, depth = self._rows["labels"], self.options.depth
        draws = stream(self.party.settings.seed, "subsample", self.number).random(len(labels))
        sampled = np.flatnonzero(self._rows["training"] & (draws < self.options.subsample))
        if not len(sampled):
            raise RefusalError(f"model.subsample leaves tree {self.number} no rows")
        pairs = gradient_pairs(self._margins()[sampled], labels[sampled])
        if "validation" in self._rows:  # they count as zeros, so no partner learns that they exist
            pairs[self._rows["validation"][sampled]] = 0
        return _Growth(
            nodes=np.ones(len(labels), np.int16),
            sampled=sampled,
            pairs=pairs,
            parents=np.zeros(1, np.int64),
            sums=np.zeros(0, np.int64),
            owner=np.full(2**depth, -1, np.int16),
            **lookup.empty(depth),
        )

    def _can_grow(self, tree: _Growth) -> bool:
        return bool(len(tree.parents) and 2 * tree.parents[0] < 2**self.options.depth)

    def _gradients(self, tree: _Growth) -> Arrays:
        sampled = {"sampled": tree.sampled.astype(np.int32)}
        if not self.encrypts:
            return sampled | {"pairs": tree.pairs}
        p, q = from_rows(self.party.memory["key"]["primes"])
        ciphertexts = Packing(p * q, *tree.pairs.shape).encrypt(p, q, tree.pairs, self.party.cores)
        key = {"modulus": to_rows([p * q], p * q), "values": np.array(tree.pairs.shape[1:])}
        return sampled | key | {"ciphertexts": ciphertexts}

    def _histograms(self, tree: _Growth, replies: Post) -> tuple[Array, list[Array]]:
        """The smaller children, and each party's (children, features, bins + 1, values) sums."""
        nodes, width = tree.nodes[tree.sampled], self.options.bins + 1
        bins, values = self._rows["bins"][tree.sampled], tree.pairs.shape[1]
        wanted = boosting.smaller_children(nodes, tree.parents)
        rows, cells = boosting.cells_of(bins, nodes, wanted, width)
        flat = [boosting.add_into(tree.pairs[rows], cells, len(wanted) * bins.shape[1] * width)]
        for reply in replies.values():
            sums, size = reply["sums"], int(reply["size"][0])
            if self.encrypts:
                p, q = from_rows(self.party.memory["key"]["primes"])
                sums = Packing(p * q, *tree.pairs.shape).decrypt(p, q, sums, size, self.party.cores)
            flat.append(sums)
        shape = len(wanted), width, values
        return wanted, [s.reshape(shape[0], len(s) // shape[0] // width, *shape[1:]) for s in flat]

    def _split(self, tree: _Growth, replies: Post) -> Post:
        """Choose the splits of one level, and make its own. Gives those of the partners."""
        level, by_party = self._histograms(tree, replies)
        sums = np.concatenate(by_party, axis=1)
        if tree.parents[0]:
            level, sums = np.r_[level, level ^ 1], np.concatenate([sums, tree.sums - sums])
            level, sums = np.sort(level), sums[np.argsort(level)]
        splits = boosting.best_splits(sums, self.options)
        splitting = splits.feature >= 0
        tree.parents, tree.sums = level[splitting], sums[splitting]
        tree.nodes[np.isin(tree.nodes, tree.parents)] *= 2

        orders, first = {}, 0
        for k, own in enumerate(by_party):
            won = (first <= splits.feature) & (splits.feature < first + own.shape[1])
            theirs = BinSplits(
                splits.feature[won] - first, splits.bin[won], splits.missing_left[won]
            )
            tree.owner[level[won]], tree.missing_left[level[won]] = k, theirs.missing_left
            first += own.shape[1]
            if k == 0:
                tree.nodes += lookup.apply(vars(tree), level[won], theirs, self._rows, tree.nodes)
            elif won.any():
                orders[k] = {"won": level[won]} | theirs._asdict()
        return orders

    def _send(self, tree: _Growth, post: Post) -> Turn:
        self.party.memory["growth"] = vars(tree)
        return Turn({k: message | {"nodes": tree.nodes} for k, message in post.items()})

    def _finish(self, tree: _Growth) -> Turn:
        size = 2 ** (self.options.depth + 1)
        sums = boosting.add_into(tree.pairs, tree.nodes[tree.sampled, None], size)
        leaves = boosting.leaf_values(sums, self.options)
        margins, held_out = self._margins() + leaves[tree.nodes], self._rows["held_out"]
        # The last tree's margins stay too, in case the server asks for this tree again.
        decision = self._threshold(margins)
        self.party.memory[f"margins-{self.number}"] = {"margins": margins} | decision
        self.party.memory.forget(f"margins-{self.number - 2}")
        kept = {name: vars(tree)[name] for name in ("owner", *lookup.empty(1))}
        self.party.memory[f"tree-{self.number}"] = kept | {"leaves": leaves}
        predictions = log_probabilities(margins[held_out])
        return Turn(held_out=(predictions, self._rows["labels"][held_out]), threshold=decision)

    def _threshold(self, margins: Array) -> Arrays:
        if not (found := Threshold.of(self._rows)):
            return {}
        rows = self._rows["validation"]
        counts = found.counted(log_probabilities(margins[rows]), self._rows["labels"][rows])
        return found.validated(counts).arrays
