import numpy as np
import pytest
from federation import write_mail
from real_sites import NAMES, TABLE
from runs import assert_same_model, parameters, settings_of

from flsuite.classifier import Question
from flsuite.flower.exchange import GridExchange
from flsuite.protocol.messages import Request, StepName
from flsuite.store.saved_model import ModelFile

pytestmark = pytest.mark.slow

TRIAL = {"privacy.epsilon": 0.01}


def test_a_worse_model_is_kept_aside_until_it_is_promoted(sites):
    good_record, good = sites.run()
    trial_record, trial = sites.run(**TRIAL)
    assert_same_model(sites.state("north"), good)
    assert good_record.run in (sites.state("north") / "verdict.txt").read_text()
    assert "the new model does worse on" in sites.deploy("verdict", "north")
    assert good_record.run in (sites.state("north") / "scores.json").read_text()

    sites.deploy("promote", "north", "no-such-run", status=2)
    sites.deploy("promote", "north", trial_record.run)
    assert_same_model(sites.state("north"), trial)
    assert "kept aside" not in (sites.state("north") / "verdict.txt").read_text()
    assert_same_model(sites.state("south"), good)


def test_a_better_model_of_another_kind_goes_into_service(sites):
    sites.run(**TRIAL)
    _, better = sites.run(**{"model.name": "logistic", "rounds": 10, "data.fill": ["age=50"]})
    assert_same_model(sites.state("north"), better)


def test_a_model_for_another_task_is_kept_aside_however_good(sites):
    _, first = sites.run(**TRIAL)
    sites.run(**{"data.columns": ["age"], "data.categories": None})
    assert "for another task" in sites.deploy("verdict", "north")
    assert_same_model(sites.state("north"), first)


def test_a_final_model_that_no_training_led_to_does_not_serve(sites):
    model = parameters(sites.run()[1])
    (sites.state("north") / "model.npz").unlink()
    settings = settings_of(TABLE)
    exchange = GridExchange(sites.grid(settings, sites.folder)[0], settings)
    exchange.greet(NAMES)
    sent = {name: np.array(array) for name, array in model.items()}
    assert exchange.ask([Request("north", StepName.HAND_OUT, Question(2, sent))], {}).replies
    assert not (sites.state("north") / "model.npz").exists()
    assert "took no part in its training" in sites.deploy("verdict", "north")


def test_a_final_fit_follows_its_twin_and_is_not_judged_on_rows_that_it_trained_on(sites):
    forest = {"model.name": "forest", "model.trees": 3, "model.shrinkage": 0}
    _, first = sites.run()
    sites.run(**forest, final_fit=True)
    assert_same_model(sites.state("north"), first)
    _, final = sites.run(final_fit=True)
    assert_same_model(sites.state("north"), final)


def test_a_few_corrections_are_kept_aside_with_the_counts_of_the_filter_in_service(sites):
    def hold(month, count):
        for seed, name in enumerate(NAMES, 10 * month):
            write_mail(folder := sites.folder / f"{name}{month}", seed, count)
            sites.hold(name, folder)

    data = {"remote": "mail", "sites": NAMES, "classes": ["ham", "spam"], "buckets": 512}
    hold(0, 120)
    first = sites.run(TABLE | {"data": data})[1]
    hold(1, 30)
    sites.run(TABLE | {"data": data}, start_from=str(first / "model.npz"), disjoint=True)
    assert_same_model(sites.state("north"), first)
    assert "of the class 'spam', and it takes 10" in sites.deploy("verdict", "north")
    old, new = (
        ModelFile.read(path).header["cuts"][1]["negatives"]
        for path in sorted(sites.state("north").glob("models/*.npz"))
    )
    assert old < new <= old + 20
