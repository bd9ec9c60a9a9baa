import pytest
from runs import LSTM, settings_of

from flclassificationdata.errors import InputError
from flsuite.experiments.study import parse_override, read_study
from flsuite.flower.config import from_run_config, to_run_config

HEAD = 'data.name = "enron"\nmodel.name = "lstm"\n'


def read(tmp_path, text, *overrides):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    return read_study(tmp_path / "study.toml", dict(map(parse_override, overrides)))


def test_arms_sweeps_seeds_and_local_sites_multiply(tmp_path):
    arms = """seeds = [3, 4]
    [[arms]]
    name = "alone"
    mode = "local"
    data.sites = ["beck", "lokay"]
    [[arms]]
    name = "swept"
    model.hidden = [8, 16]
    data.sites = [["beck"], ["beck", "lokay"]]
    """
    plan = read(tmp_path, HEAD + arms)
    alone = [(r.settings.seed, r.settings.site, r.sweep) for r in plan if r.arm == "alone"]
    assert alone == [(seed, site, {}) for seed in (3, 4) for site in ("beck", "lokay")]
    swept = [r for r in plan if r.arm == "swept"]
    assert len({r.settings.model_dump_json() for r in swept}) == len(swept) == 8
    for run in swept:
        expected = {
            "model.hidden": run.settings.model.hidden,
            "data.sites": run.settings.data.sites,
        }
        assert run.sweep == expected


def test_data_and_model_alone_get_the_defaults(tmp_path):
    (run,) = read(tmp_path, "\ufeff" + HEAD)
    settings = run.settings
    assert (run.arm, settings.rounds, settings.strategy) == ("federated", 30, "fedavg")
    assert (settings.model.layers, settings.model.hidden, settings.model.tokens) == (2, 32, 500)


def test_overrides_win_over_arms_and_need_no_quotes(tmp_path):
    text = HEAD + "seeds = [0, 1]\n[[arms]]\nrounds = 9"
    (run,) = read(
        tmp_path, text, "rounds=2", "seeds=[5]", "mode=central", "data.sites=[beck,lokay]"
    )
    assert (run.settings.rounds, run.settings.seed, run.settings.mode) == (2, 5, "central")
    assert run.settings.data.sites == ["beck", "lokay"]


def test_paths_are_relative_to_the_study_file(tmp_path):
    (run,) = read(tmp_path, HEAD + 'data.vectors = "words.txt"')
    assert run.settings.data.vectors == str(tmp_path / "words.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "round = 3", "unknown key 'round': did you mean 'rounds'"),
        (HEAD + "fraction = 0.5", "did you mean 'data.fraction'"),
        (HEAD + "model.hiden = 3", "did you mean 'model.hidden'"),
        (HEAD + "[[arms]]\nname = 'a'\nmod = 'local'", "arm 'a': unknown key 'mod'.*'mode'"),
        (HEAD + "rounds = 0", "rounds cannot be 0"),
        (HEAD + "rounds = true", "rounds cannot be True"),
        (HEAD + "rounds = '3'", "rounds cannot be '3'"),
        (HEAD + "rounds = []", "rounds is an empty list"),
        (HEAD + "model.learning_rate = nan", "model.learning_rate cannot be nan"),
        (HEAD + "seeds = [1, 1]", "seeds lists 1 twice"),
        (HEAD + "strategy = 'fedbayes'", "strategy for lstm cannot be 'fedbayes'"),
        (HEAD + "data.features = 'hashed'", "data.features for lstm cannot be 'hashed'"),
        (HEAD + "privacy.delta = 1e-6", "no effect without privacy.epsilon"),
        (HEAD + "site = 'beck'", 'needs mode = "local"'),
        (HEAD + "[arms]\nname = 'a'", "unknown key 'arms.name'"),
        (HEAD + "arms = 3", r"\[\[arms\]\]"),
        (HEAD + "[[arms]]\nname = 'a'\n[[arms]]\nname = 'a'", "two arms are named 'a'"),
        (HEAD + "rounds = = 3", "line 3"),
        (HEAD.replace("lstm", "lsmt"), "did you mean 'lstm'"),
        (HEAD.replace("enron", "digits"), "reads mail"),
        ('data.name = "enron"', "model.name is missing"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"study\.toml: .*{message}"):
        read(tmp_path, text)


def test_settings_survive_flowers_run_configuration(tmp_path):
    settings = settings_of(LSTM, data={"vectors": '/a "b"\\ü😀,=.txt', "sites": ["beck"]})
    assert from_run_config(to_run_config(settings, tmp_path) | {"seed": 7}, "lstm") == settings
