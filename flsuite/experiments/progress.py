"""Progress and the time left, on standard error: bars on a terminal, and a few lines in a log."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterable
from statistics import fmean

from rich import progress as bars
from rich.console import Console
from rich.text import Text

_MOST_LINES = 20  # a study of more runs names only those that fail
_QUIET_S = 15.0  # before a log's first line; each pause is half as long again as the last
_LONGEST_PAUSE_S = 300.0


class _Progress(bars.Progress):
    """Where no bar is drawn, a line now and then tells of the two oldest tasks."""

    def start(self) -> None:
        super().start()
        self._ended = threading.Event()
        if self.disable:
            threading.Thread(target=self._tell, daemon=True).start()

    def stop(self) -> None:
        self._ended.set()
        super().stop()

    def _tell(self) -> None:
        pause = _QUIET_S
        while not self._ended.wait(pause):
            if tasks := [t for t in self.tasks if (t.elapsed or 0) > pause / 2 and not t.finished]:
                self.console.print("; ".join(map(_line, tasks[:2])), soft_wrap=True)
                pause = min(1.5 * pause, _LONGEST_PAUSE_S)


class _Count(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        return Text(_count(task))


def _line(task: bars.Task) -> str:
    return f"{task.description}: {_count(task)}"


def _count(task: bars.Task) -> str:
    """A task whose parts are unequal gives its own `share`, from 0 to 1, of the work."""
    unit = task.fields.get("unit", "done")
    if not task.total:
        return f"{task.completed:,.0f} {unit} so far"
    count = f"{task.completed:,.0f} of {task.total:,.0f} {unit}"
    if not (share := task.fields.get("share", task.completed / task.total)):
        return count
    left = (task.elapsed or 0) * (1 - share) / share
    value, unit = (left, "s") if left < 90 else (left / 60, "min")
    value, unit = (value, unit) if value < 120 else (value / 60, "h")
    return f"{count}, about {max(value, 1):.0f} {unit} left"


def progress_bars(*columns: bars.ProgressColumn) -> bars.Progress:
    # In a notebook rich would ask for ipywidgets, and the kernel claims to be a terminal.
    terminal = False if Console().is_jupyter else None
    console = Console(
        stderr=True,
        markup=False,
        highlight=False,
        emoji=False,
        force_jupyter=False,
        force_terminal=terminal,
    )
    return _Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        *columns or [_Count()],
        console=console,
        refresh_per_second=4,
        transient=True,
        disable=not console.is_terminal,
    )


class RunCounter:
    """A study's progress. Each run is expected to cost what the last of its kind did."""

    def __init__(self, progress: bars.Progress, title: str, kinds: Iterable[Hashable]) -> None:
        self._progress, self._left = progress, Counter(kinds)
        self._runs, self._spent = self._left.total(), 0.0
        self._costs: dict[Hashable, float] = {}
        self._task = progress.add_task(title, total=self._runs, unit="runs", share=0)

    @property
    def names_each(self) -> bool:
        return self._runs <= _MOST_LINES

    def count(self, kind: Hashable, cost: float) -> None:
        self._left[kind] -= 1
        self._costs[kind], self._spent = cost, self._spent + cost
        self._progress.advance(self._task)

    def estimate(self, running: Iterable[tuple[Hashable, float, float]]) -> None:
        """From the kind of each run that is under way, its cost so far, and its share of rounds."""
        running, costs = list(running), dict(self._costs)
        costs |= {kind: cost / share for kind, cost, share in running if share}
        if costs:
            usual = fmean(costs.values())
            whole = sum(count * costs.get(kind, usual) for kind, count in self._left.items())
            begun = sum(min(cost, costs.get(kind, usual)) for kind, cost, _ in running)
            self._progress.update(self._task, share=(self._spent + begun) / (self._spent + whole))
