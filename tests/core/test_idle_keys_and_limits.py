import pytest

from flclassificationdata.errors import InputError
from flsuite.cli.parser import main
from flsuite.experiments.planning import idle_key_warnings, plan_study
from flsuite.experiments.study import read_study


def read(tmp_path, model, text, **options):
    (tmp_path / "study.toml").write_text(f'data.name = "digits"\nmodel.name = "{model}"\n{text}')
    return read_study(tmp_path / "study.toml", {}, **options)


ARMS = "\n[[arms]]\nname = 'plain'\n[[arms]]\nname = 'private'\nprivacy.epsilon = 1"


@pytest.mark.parametrize(
    ("model", "text", "words"),
    [
        (
            "logistic",
            "model.learning_rate = 0.1" + ARMS,
            "learning_rate has no effect on arm 'priv",
        ),
        (
            "logistic",
            "model.server_rate = [0.5, 1.0]",
            "server_rate has no effect on arm 'federated', so its sweep",
        ),
        (
            "logistic",
            "strategy = ['fedavg', 'fedavgm']\nmodel.momentum = [0.1, 0.2]",
            "momentum has",
        ),
        (
            "logistic",
            "strategy = 'fedavgm'\nprivacy.epsilon = 1\nprivacy.noise = 'shared'",
            "strategy has no effect",
        ),
        ("logistic", "max_rows = 50", "max_rows has no effect"),
        (
            "logistic",
            "privacy.clip = [1.0, 2.0]" + ARMS,
            "privacy.clip has no effect on arm 'plain'",
        ),
        ("logistic", "mode = 'central'\nfaults.dropout = 0.1", "faults.dropout has no effect"),
        ("resnet18", "device = 'cuda'\n[[arms]]\ndata.name = 'mnist'", "device has no effect"),
        ("naive-bayes", "rounds = 5", "rounds has no effect"),
        ("naive-bayes", "model.alpha = 0.5", "model.alpha has no effect"),
        ("forest", "model.bins = 8\nprivacy.epsilon = 1", "model.bins has no effect"),
    ],
)
def test_a_key_with_no_effect_is_named(tmp_path, model, text, words):
    (warning,) = idle_key_warnings(read(tmp_path, model, text))
    assert words in warning


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("logistic", "strategy = ['fedavg', 'fedavgm']\nmodel.momentum = 0.5"),
        ("logistic", "privacy.clip = 2.0" + ARMS),
        ("logistic", "faults.dropout = 0.1\n[[arms]]\nmode = 'central'\n[[arms]]\nquorum = 3"),
        ("logistic", "strategy = 'fedavgm'\nprivacy.epsilon = 1"),
        ("logistic", "strategy = 'fault-tolerant'\nprivacy.epsilon = 1"),
        ("naive-bayes", "quick.rounds = 1"),
    ],
)
def test_keys_that_serve_somewhere_and_those_of_a_quick_trial_pass(tmp_path, model, text):
    assert idle_key_warnings(read(tmp_path, model, text, quick=True)) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rounds = 1000000000", "rounds cannot be 1000000000: the limit is 100,000"),
        ("privacy.epsilon = 1\nprivacy.steps = 1000000000", "the limit is 1,000,000"),
        ("privacy.epsilon = 1\nprivacy.steps = 5000\nrounds = 5000", "25,000,000.*the limit"),
        ("model.epochs = 1000000000", "the limit is 10,000"),
        (f"seeds = {[*range(1000)]}\nrounds = {[*range(1, 1001)]}", "1,000,000 runs.*20,000"),
        (f"seeds = {[*range(100)]}\nmode = 'local'\ndata.clients = 1000", "runs.*20,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_study_past_a_limit_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "logistic", text)


def test_the_command_warns_and_still_runs(tmp_path, capsys):
    read(tmp_path, "naive-bayes", "rounds = [2, 3]")
    assert main(["run", str(tmp_path / "study.toml"), "--dry-run"]) == 0
    assert "Warning: rounds has no effect" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "is_unfair"),
    [({}, True), ({"privacy.updates": "local"}, False), ({"strategy": "fedavg"}, False)],
)
def test_private_strategies_that_take_different_steps_are_named(keys, is_unfair):
    study = {"data.name": "digits", "model.name": "logistic", "privacy.epsilon": 1.0}
    said = []
    plan_study(study | {"strategy": ["fedavg", "fedprox"]} | keys, {}, said.append)
    assert any("fedavg takes summed steps" in line for line in said) == is_unfair
