"""The rounds of a user's app, and the metrics that it reports for them.

Flower hands neither to whoever runs a ServerApp. Its strategies collect them in a `Result`, and its
older server in a `History`, so each of those that the app makes is watched.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any, TypeAlias

from flwr.server import History
from flwr.serverapp.strategy import Result

from flsuite.flower.hosting.grid import Visit
from flsuite.store.app_runs import AppRound, Metrics, Source

_WEIGHTS = ("num-examples", "num_examples")
_Entry: TypeAlias = tuple[int, Source, str, Any]  # a round, and a metric's source, name and value


@dataclass(frozen=True)
class End:
    """Of a round: the messages that were sent until then, and the clock."""

    visits: int
    clock: float


class Rounds:
    """`on_round` hears of each. Where an app starts several strategies, their rounds follow on."""

    def __init__(self, on_round: Callable[[int], None]) -> None:
        self.ends: dict[int, End] = {}
        self.left_out: dict[str, None] = {}
        self.averaged = False
        self._on_round = on_round
        self._books: list[Result | History] = []
        self._offsets: dict[int, int] = {}  # by a book's place: the rounds before its first
        self._sizes: dict[int, int] = {}
        for kind in (Result, History):
            self._watch(kind)

    def look(self, visits: int) -> None:
        """What has been reported since the last look rests on the messages before this one."""
        for place, book in enumerate(self._books):
            series = _series(book)
            if (size := sum(map(len, series))) != self._sizes.get(place, 0):
                self._sizes[place] = size
                offset = self._offsets.setdefault(place, max(self.ends, default=0))
                number = offset + max(_last(own) for own in series if own)
                self.ends[number] = End(visits, time.perf_counter())
                self._on_round(number)

    def found(self, visits: Sequence[Visit], start: float) -> list[AppRound]:
        """At the run's end. `start` is the clock at its beginning."""
        self.look(len(visits))
        entries = [
            (offset + number, source, name, value)
            for place, offset in self._offsets.items()
            for number, source, name, value in _entries(self._books[place])
            if number or not offset
        ]
        if not self._offsets:
            self.averaged, entries = True, list(self._from_replies(visits))
        by_round: defaultdict[int, Metrics] = defaultdict(dict)
        for number, source, name, value in entries:
            if (plain := _number(value)) is None:
                self.left_out[name] = None
            else:
                by_round[number].setdefault(source, {})[name] = plain
        rounds, before, sent = [], End(0, start), 0
        for number in sorted(by_round.keys() | self.ends.keys()):
            end = self.ends.get(number, before)
            sent += sum(visit.sent for visit in visits[before.visits : end.visits])
            took, before = end.clock - before.clock, end
            rounds.append(
                AppRound(round=number, metrics=by_round[number], sent_bytes=sent, wall_s=took)
            )
        return rounds

    def _from_replies(self, visits: Sequence[Visit]) -> Iterator[_Entry]:
        """Of a loop without a strategy: means over the nodes, weighted as FedAvg weighs them."""
        values: defaultdict[tuple[int, Source, str], list[tuple[Any, Any]]] = defaultdict(list)
        for count, (number, visit) in enumerate(zip(_numbers(visits), visits, strict=True), 1):
            clock = max(visit.answered_at or 0, self.ends.get(number, End(0, 0)).clock)
            if visit.answered_at:
                self.ends[number] = End(count, clock)
            source: Source = "train" if visit.message_type.startswith("train") else "evaluate"
            weight = next((visit.metrics[key] for key in _WEIGHTS if key in visit.metrics), 1)
            for name in (name for name in visit.metrics if name not in _WEIGHTS):
                values[number, source, name].append((_number(visit.metrics[name]), weight))
        for key, pairs in values.items():
            numbers, weights = zip(*pairs, strict=True)
            yield (
                *key,
                None if None in numbers else fmean(numbers, weights if any(weights) else None),
            )

    def _watch(self, kind: Any) -> None:
        make = kind.__init__

        def watched(book: Any, *arguments: Any, **keywords: Any) -> None:
            make(book, *arguments, **keywords)
            self._books.append(book)

        kind.__init__ = watched


def _series(book: Result | History) -> list[Any]:
    if isinstance(book, Result):
        return list(_of_result(book).values())
    return [pairs for _, _, pairs in _of_history(book)]


def _last(series: Mapping[int, Any] | Sequence[tuple[int, Any]]) -> int:
    return next(reversed(series.keys())) if isinstance(series, dict) else series[-1][0]


def _entries(book: Result | History) -> Iterator[_Entry]:
    if isinstance(book, History):
        for source, name, pairs in _of_history(book):
            yield from ((number, source, name, value) for number, value in pairs)
        return
    for source, by_round in _of_result(book).items():
        for number, record in by_round.items():
            yield from ((number, source, name, value) for name, value in record.items())


def _of_result(result: Result) -> dict[Source, Any]:
    return {
        "evaluate": result.evaluate_metrics_clientapp,
        "server": result.evaluate_metrics_serverapp,
        "train": result.train_metrics_clientapp,
    }


def _of_history(history: History) -> Iterator[tuple[Source, str, Any]]:
    yield "evaluate", "loss", history.losses_distributed
    yield "server", "loss", history.losses_centralized
    named: dict[Source, Any] = {
        "evaluate": history.metrics_distributed,
        "server": history.metrics_centralized,
        "train": history.metrics_distributed_fit,
    }
    for source, by_name in named.items():
        yield from ((source, name, pairs) for name, pairs in by_name.items())


def _numbers(visits: Sequence[Visit]) -> Iterator[int]:
    """The round of each: its `group_id`, or else a new one whenever a type of message recurs."""
    if all(visit.group.isdecimal() for visit in visits):
        yield from (int(visit.group) for visit in visits)
        return
    number, last, asked = 1, "", defaultdict[str, set[int]](set)
    for _, together in groupby(visits, lambda visit: visit.batch):
        first, *others = together
        kind = first.message_type
        # An app may also go from node to node, with one message at a time.
        if asked[kind] and (others or kind != last or first.partition in asked[kind]):
            number += 1
            asked.clear()
        asked[kind] |= {visit.partition for visit in (first, *others)}
        last = kind
        yield from [number] * (1 + len(others))


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, RuntimeError):  # a list, or an array or tensor of several
        return None
