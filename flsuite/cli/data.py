"""What `flsuite data` does."""

import json
from collections.abc import Sequence
from pathlib import Path

from rich import progress as bars

from flsuite.cli.output import note, utf8_output
from flsuite.experiments.progress import progress_bars


def fetch(name: str) -> int:
    from flclassificationdata.builtin.fetch import fetch as download

    if "/" in name:
        from flclassificationdata.builtin.hub import fetch_from_hub

        print(fetch_from_hub(name))
        note(f"{name} is ready: name that folder in data.path")
        return 0

    with progress_bars(bars.DownloadColumn(), bars.TransferSpeedColumn()) as progress:
        tasks: dict[str, bars.TaskID] = {}

        def advance(file: str, done: int, total: int | None) -> None:
            if file not in tasks:
                tasks[file] = progress.add_task(file, unit="bytes")
            progress.update(tasks[file], completed=done, total=total)

        paths = download(name, advance, note)
    for path in paths:
        print(path)
    note(f"{name} is ready")
    return 0


def check(study: Path, overrides: Sequence[str]) -> int:
    from flsuite.experiments.data_checks import data_notes, data_warnings
    from flsuite.experiments.study import parse_override, read_study

    plan = read_study(study, dict(map(parse_override, overrides)))
    notes, warnings = data_notes(plan), data_warnings(plan)
    utf8_output()
    for line in [*(f"Note: {text}" for text in notes), *(f"Warning: {text}" for text in warnings)]:
        print(line)
    if any(run.settings.data.remote for run in plan):
        note("The rows at real sites are not here: each site checks its own when a run starts.")
    elif not warnings:
        note(f"The checks found nothing wrong{' beyond these notes' if notes else ''}.")
    return 0


def show(path: Path, encoding: str | None, header: str | None) -> int:
    from flclassificationdata.own.image_listing import holds_images, listing
    from flclassificationdata.readers.by_path import show as items_at

    names = None if header is None else [name.strip() for name in header.split(",")]
    are_images = not names and holds_images(path)
    for item in listing(path, note) if are_images else items_at(path, note, encoding, names):
        print(json.dumps(item, allow_nan=False))
    return 0
