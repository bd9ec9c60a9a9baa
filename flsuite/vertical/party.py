"""The interface of a vertical classifier, and the messages between its parties."""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeAlias, cast

import numpy as np

from flclassificationdata.prepared.vertical import PartyTable
from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import family
from flsuite.outcomes.tally import CURVE_BINS, FINAL_BINS
from flsuite.settings import Settings
from flsuite.system.processes.workers import Cores
from flsuite.vertical.party_state import Memory

Post: TypeAlias = dict[int, Arrays]  # messages by partner; party 0 is the label holder


class Task(IntEnum):
    """What the parties work on. A positive number in its place is that round of training."""

    MATCH = 0  # find the common ids, and hold some out
    STORE = -1  # write each party's part of the model
    PREDICT = -2  # classify the label holder's rows


def bins_in(settings: Settings, task: int) -> int:
    """Of the label holder's scores after a round."""
    return FINAL_BINS if task == settings.rounds else CURVE_BINS


@dataclass(frozen=True)
class Turn:
    """The label holder's step. The task is done when it has nothing to send."""

    outbox: Post = field(default_factory=dict)
    counts: tuple[int, int, int] | None = None  # after MATCH: common, training and held-out rows
    # After a round: log-probabilities and labels of the held-out rows. They stay with the holder.
    held_out: tuple[Array, Array] | None = None
    threshold: Arrays = field(default_factory=dict)  # with them, that of a rare outcome
    # After PREDICT: log-probabilities, and how many of the ids each partner does not have.
    predictions: tuple[Array, list[int]] | None = None


@dataclass(frozen=True)
class Party(ABC):
    """Created for each message, since a node may restart. Lasting state is in its `memory`."""

    settings: Settings
    parties: int
    table: PartyTable
    memory: Memory
    cores: Cores = field(default_factory=Cores)

    @abstractmethod
    def lead(self, task: int, inbox: Post) -> Turn:
        """The label holder's next step. An empty inbox starts the task, or starts it again."""

    @abstractmethod
    def follow(self, task: int, message: Arrays) -> Arrays:
        """A partner's reply."""


def seat(settings: Settings, parties: int, table: PartyTable, memory: Memory) -> Party:
    kind = pkgutil.resolve_name(family(settings.model.name).classifier)
    return cast(Party, kind(settings, parties, table, memory))


def bundle(post: Post) -> Arrays:
    return {f"{k}/{name}": array for k, arrays in post.items() for name, array in arrays.items()}


def unbundle(arrays: Arrays) -> Post:
    """The messages among the arrays, in the order of the parties."""
    post: Post = {}
    for key, array in sorted(arrays.items()):
        partner, slash, name = key.partition("/")
        if slash:
            post.setdefault(int(partner), {})[name] = array
    return dict(sorted(post.items()))


def as_array(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)
