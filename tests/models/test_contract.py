"""What every horizontal classifier must do. A new one adds a small study to `STUDIES`."""

import csv
import tomllib
from importlib import import_module, resources

import numpy as np
import pytest
from data_fixtures import idx_bytes, tiny_digits, write_tiny_mnist
from flwr.cli.config_utils import load_and_validate
from flwr.common.config import flatten_dict
from mailbox_fixtures import made_up_text, write_tiny_enron
from runs import (
    LSTM,
    TORCH,
    assert_same_model,
    module_of,
    parameters,
    plan_of,
    run,
    saved,
    settings_of,
)
from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix

import flsuite
from flclassificationdata.rows import pool
from flsuite.audit.bound import epsilon_lower
from flsuite.classifier import family, models, registered
from flsuite.data.loading import load_dataset
from flsuite.flower.config import from_run_config
from flsuite.privacy.fixedpoint import FixedPoint

pytestmark = pytest.mark.slow

DIGITS = {"name": "digits", "clients": 3}
IMAGES = {"name": "mnist", "clients": 3, "partition": "iid"}
SMALL_HEAD = {"weights": "random", "frozen": True, "size": 16}
STUDIES = {
    "lstm": LSTM | {"data": {"name": "enron", "clients": 3}},
    "naive-bayes": {"data": DIGITS, "model": {"var_smoothing": 0.01}},
    "logistic": {"data": DIGITS, "rounds": 3},
    "forest": {"data": DIGITS, "model": {"trees": 8, "depth": 5}},
    "boosting": {"data": DIGITS, "model": {"trees": 8, "batch": 4, "depth": 4, "bins": 7}},
    "torch": {"data": DIGITS, "model": TORCH | {"learning_rate": 0.02}, "rounds": 3},
    "resnet18": {"data": IMAGES, "model": SMALL_HEAD, "rounds": 3},
    "mobilenet-v3-small": {"data": IMAGES, "model": SMALL_HEAD, "rounds": 3},
}


# The models of other outcomes are tested in tests/outcomes.
OF_CLASSES = [n for n in models() if "classes" in family(n).outcomes and not family(n).vertical]


@pytest.fixture(scope="module", params=sorted(OF_CLASSES))
def study(request, tmp_path_factory):
    folder, base = tmp_path_factory.mktemp("data"), STUDIES[request.param]
    write_tiny_enron(folder)
    write_tiny_mnist(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLSUITE_DATA", str(folder))
        yield base | {"model": base.get("model", {}) | {"name": request.param}, "device": "cpu"}


@pytest.fixture(scope="module")
def federated(study, tmp_path_factory):
    return run(tmp_path_factory.mktemp("federated"), study)


def test_it_learns_in_every_mode(tmp_path, study, federated):
    central = run(tmp_path, study, mode="central")[0]
    local = run(tmp_path, study, mode="local", site="site-2")[0]
    for record in (federated[0], central, local):
        assert record.scores.accuracy > (0.8 if len(record.data.classes) == 2 else 0.5)
        assert record.totals.rows_test == federated[0].totals.rows_test
    assert local.totals.rows_train < central.totals.rows_train == federated[0].totals.rows_train


def test_a_seed_gives_one_model_on_any_number_of_cores(tmp_path, study, federated):
    assert_same_model(run(tmp_path, study, cores=1)[1], federated[1])


def test_secure_aggregation_changes_no_score(tmp_path, study, federated):
    record, _ = run(tmp_path, study, secagg=True)
    assert record.encrypted
    assert record.scores.accuracy == pytest.approx(federated[0].scores.accuracy, abs=0.015)


@pytest.mark.parametrize("secagg", [False, True])
def test_a_private_run_has_fresh_noise_a_guarantee_and_an_audit(tmp_path, study, secagg):
    (record, one), (_, other) = (
        run(tmp_path, study, privacy={"epsilon": 1.3}, secagg=secagg, audit=True) for _ in range(2)
    )
    assert record.privacy.epsilon == 1.3
    if_all_were_guessed = epsilon_lower(*[record.audit.canaries] * 3, record.privacy.delta)
    assert record.audit.epsilon_lower < 1.3 < if_all_were_guessed
    assert all(site.train_loss is None for entry in record.rounds for site in entry.sites.values())
    one, other = parameters(one), parameters(other)
    assert any(not np.array_equal(one[name], other[name]) for name in one)


def test_pairwise_masks_change_no_score(tmp_path, study, federated):
    record, _ = run(tmp_path, study, secagg="pairwise")
    assert record.encrypted
    assert record.scores.accuracy == pytest.approx(federated[0].scores.accuracy, abs=0.015)


def test_under_shared_noise_every_question_is_answered_in_shares(tmp_path, study, monkeypatch):
    encode, layouts = FixedPoint.encode, []

    def watched(code, answer):
        layouts.append(code.layout)
        assert all(array.dtype == np.int64 for array in answer.values())
        return encode(code, answer)

    monkeypatch.setattr(FixedPoint, "encode", watched)
    privacy = {"epsilon": 3.0, "noise": "shared"}
    record, folder = run(tmp_path, study, privacy=privacy)
    plan = plan_of(study, saved(folder).classifier.schema, privacy=privacy)
    assert (record.encrypted, record.privacy.epsilon, record.absences) == (True, 3, [])
    assert len(layouts) == 3 * len(plan.steps)
    assert all(part.grid and part.noise for layout in layouts for part in layout.values())


def test_the_saved_model_gives_the_recorded_scores(study, federated):
    dataset, model = load_dataset(settings_of(study)), saved(federated[1])
    test = pool([dataset.test(site) for site in dataset.sites])
    logs = model.classifier.predict(model.parameters, test.x)
    np.testing.assert_allclose(np.exp(logs).sum(axis=1), 1, rtol=1e-5)
    assert confusion_matrix(test.y, logs.argmax(axis=1)).tolist() == federated[0].scores.confusion


def test_predict_reads_files_with_no_data_directory(tmp_path, monkeypatch, study, federated):
    for name in ("FLSUITE_DATA", "FLSUITE_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "nothing"))
    path, labels = write_inputs(study["data"]["name"], tmp_path)
    rows = flsuite.predict(federated[1] / "model.npz", path, module=module_of(federated[1]))
    guesses = [row["label"] for row in rows]
    assert np.mean(np.array(guesses) == labels) > 0.5


def write_inputs(data, folder):
    if data == "mnist":
        images, labels = tiny_digits(40, seed=9)
        (folder / "new-idx3-ubyte").write_bytes(idx_bytes(images))
        return folder / "new-idx3-ubyte", labels.astype(str)
    with (folder / "new.csv").open("w", newline="") as file:
        if data == "digits":
            digits = load_digits()
            csv.writer(file).writerows([digits.feature_names, *digits.data[:40]])
            return folder / "new.csv", digits.target[:40].astype(str)
        rng, labels = np.random.default_rng(9), np.array(["ham", "spam"] * 10)
        mails = [made_up_text(rng, spam=label == "spam") for label in labels]
        csv.writer(file).writerows([("subject", "text"), *mails])
        return folder / "new.csv", labels


def test_it_is_a_flower_project_whose_defaults_are_a_valid_study(study):
    name = study["model"]["name"]
    package = registered()[name].module
    path = resources.files(package) / "pyproject.toml"
    config, _ = load_and_validate(path)
    assert config == tomllib.loads(path.read_text())
    for component in config["tool"]["flwr"]["app"]["components"].values():
        module, attribute = component.split(":")
        assert callable(getattr(import_module(module), attribute))
    defaults = flatten_dict(config["tool"]["flwr"]["app"]["config"])
    defaults |= {"model.module": TORCH["module"]} if name == "torch" else {}
    assert from_run_config(defaults | {"set": f"model.name='{name}'"}, name).model.name == name
