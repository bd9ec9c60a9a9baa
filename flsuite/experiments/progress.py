"""Progress on standard error: bars on a terminal, and plain lines in a log or a notebook."""

import threading
from datetime import timedelta
from time import monotonic

from rich import progress as bars
from rich.console import Console

_MOST_LINES = 20  # a study of more runs names only those that fail
_QUIET_S = 20.0


class _Progress(bars.Progress):
    """Where no bar is drawn, a line now and then tells of each task that takes long."""

    def start(self) -> None:
        super().start()
        self._ended = threading.Event()
        if self.disable:
            threading.Thread(target=self._tell, daemon=True).start()

    def stop(self) -> None:
        self._ended.set()
        super().stop()

    def _tell(self) -> None:
        while not self._ended.wait(_QUIET_S):
            for task in self.tasks:
                long = (task.elapsed or 0) >= _QUIET_S / 2 and not task.finished
                if long and not task.fields.get("tallied"):
                    self.console.print(_line(task), soft_wrap=True)


def _line(task: bars.Task) -> str:
    count = f"{task.completed:,.0f} of {task.total or 0:,.0f} {task.fields.get('unit', 'done')}"
    elapsed = timedelta(seconds=round(task.elapsed or 0))
    return f"{task.description}: {count if task.total else 'under way'} after {elapsed}"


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
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


class RunCounter:
    """Tells of a study's runs as they end."""

    def __init__(self, progress: bars.Progress, runs: int) -> None:
        self._progress, self._runs, self._done = progress, runs, 0
        self._task = progress.add_task("all runs", total=runs, tallied=True)
        self._spoke = monotonic()

    def count(self, verdict: str, *, failed: bool) -> None:
        self._done += 1
        self._progress.advance(self._task)
        if failed or self._runs <= _MOST_LINES:
            self._say(verdict)
        elif self._progress.disable and monotonic() - self._spoke >= _QUIET_S:
            self._say(f"{self._done:,} of {self._runs:,} runs have ended")

    def _say(self, line: str) -> None:
        self._progress.console.print(line, soft_wrap=True)
        self._spoke = monotonic()
