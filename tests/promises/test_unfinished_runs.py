import io
from collections import defaultdict

import numpy as np
import pytest
from promises.made_up import write_identity
from promises.stored import RELEASE, SECOND, command, only_run, parameters, restore, select
from safetensors.numpy import load

from flsuite.store.ledgers import ledgers_of

pytestmark = pytest.mark.slow


def go_on(release, out, *flags):
    """The record and the final parameters of the stored run, which must be the only one."""
    (stored,) = (out / "runs").iterdir()
    assert command("run", release / "studies" / f"{out.name}.toml", "--out", out, *flags) == 0
    assert list((out / "runs").iterdir()) == [stored]
    folder, record = only_run(out)
    assert [entry["round"] for entry in record["rounds"]] == list(range(1, 61))
    return record, parameters(folder / "model.npz")


def checkpoint_of(out):
    """The last round that the server saved, and its arrays."""
    (path,) = out.glob("runs/*/checkpoint.sqlite")
    ((number, arrays),) = select(path, "SELECT exchange, arrays FROM head")
    return number, load(arrays)


def answers_in(ledgers):
    query = "SELECT run, round, question, answer FROM answers WHERE answer IS NOT NULL"
    return {row for path in ledgers.glob("*.sqlite") for row in select(path, query)}


def two_copies(release, study, folder):
    """One to run and one to read, since reading a database tidies up what the kill left."""
    return [restore(f"unfinished/{study}", folder / use, release) for use in ("run", "read")]


@pytest.mark.parametrize("release", [RELEASE, SECOND], ids=lambda path: path.name)
def test_a_killed_run_goes_on_to_the_model_of_an_unbroken_one(release, tmp_path):
    out, before = two_copies(release, "plain", tmp_path)
    record, model = go_on(release, out)
    assert record["resumed"] == [checkpoint_of(before)[0]]
    for name, array in parameters(release / "unfinished" / "unbroken.npz").items():
        np.testing.assert_allclose(model[name], array, atol=1e-4)


def go_on_with_stored_answers(release, out, before, *flags):
    """The final parameters of a private run, which must draw and pay for nothing twice."""
    saved, stored = checkpoint_of(before)[0], answers_in(before / "ledgers")
    assert any(number > saved for _, number, _, _ in stored)

    record, model = go_on(release, out, *flags)
    assert record["resumed"] == [saved]
    assert record["privacy"]["epsilon"] == 3
    assert stored < answers_in(ledgers_of(out))
    for path in ledgers_of(out).glob("*.sqlite"):
        assert select(path, "SELECT epsilon FROM runs") == [(3,)]
    return model


@pytest.mark.parametrize("study", ["private", "shared"])
def test_a_killed_run_of_summed_steps_goes_on_with_the_answers_that_were_stored(study, tmp_path):
    out, before = two_copies(SECOND, study, tmp_path)
    for folder in out.glob("ledgers/*.masks"):
        write_identity(folder, folder.stem)
    go_on_with_stored_answers(SECOND, out, before)


def test_a_failed_run_of_local_steps_goes_on_with_the_answers_that_were_stored(tmp_path):
    out, before = two_copies(RELEASE, "private", tmp_path)
    then = "privacy.steps=2"  # what the first release took unasked
    model = go_on_with_stored_answers(RELEASE, out, before, "--set", then)
    saved, arrays = checkpoint_of(before)

    # FedAvg over the ledgers gives the model only if what they hold is what was sent.
    rounds = defaultdict(list)
    for _, number, _, answer in answers_in(ledgers_of(out)):
        if number > saved:
            rounds[number].append(
                np.load(io.BytesIO(answer)) if answer[:2] == b"PK" else load(answer)
            )
    steps = [
        sum(answer["change"] for answer in answers) / sum(answer["rows"] for answer in answers)
        for answers in rounds.values()
    ]
    np.testing.assert_allclose(
        model["model/weights"], arrays["model/weights"] + sum(steps), atol=1e-4
    )
