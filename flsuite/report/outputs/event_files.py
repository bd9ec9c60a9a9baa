"""Each run's scores by round, for TensorBoard."""

from importlib.util import find_spec

from flclassificationdata.errors import InputError
from flsuite.outcomes.metrics import BACKDOOR, own_metric
from flsuite.report.outputs.csv_files import ROUND_SCORES
from flsuite.report.statistics.arms import score_in
from flsuite.store.results import Results

FOLDER = "tensorboard"


def check_installed() -> None:
    if find_spec("tensorboard") is None:
        raise InputError("--tensorboard needs TensorBoard: pip install tensorboard")


def write_events(results: Results) -> None:
    """A folder for each run. Its earlier events go, or TensorBoard would draw them twice."""
    from tensorboard.summary import Writer

    for run in {entry.record.run: entry.record for entry in results.entries}.values():
        folder = results.folder / FOLDER / run.run
        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.unlink()
        writer = Writer(str(folder))
        for entry in run.rounds:
            own = [own_metric(name).key for name in entry.scores.own] if entry.scores else []
            for name in (*ROUND_SCORES, BACKDOOR.key, *own):
                if (value := score_in(entry, name)) is not None:
                    writer.add_scalar(name, value, step=entry.round)
        writer.close()
