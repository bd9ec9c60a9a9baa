"""What a study of a user's Flower app plans and refuses. None of the app's code runs here."""

import shutil
from pathlib import Path

import pytest

from flsuite import InputError
from flsuite.experiments.planning import plan_study
from flsuite.experiments.runner import name_runs
from flsuite.system.app_files import working_copy

PROBE = Path(__file__).with_name("probe")


@pytest.fixture
def app(tmp_path):
    return shutil.copytree(PROBE, tmp_path / "probe")


def planned(app, keys=(), **options):
    return plan_study({"app": str(app), **dict(keys)}, {}, pytest.fail, **options)


def test_arms_sweeps_and_seeds_unfold_over_the_apps_own_configuration(app):
    arms = [{"name": "a", "app_config": {"nested": {"scale": [1, 2]}}}, {"data": {"clients": 5}}]
    plan = planned(app, {"seeds": [4, 7], "app_config.seed": "{seed}", "arms": arms})
    assert [(run.arm, run.app.nodes, *run.app.app_config.values()) for run in plan] == [
        (arm, nodes, "strategy", 1.0, seed, scale)
        for arm, nodes, scale in [("a", 2, 1), ("a", 2, 2), ("arm-2", 5, 1)]
        for seed in (4, 7)
    ]
    assert len(set(name_runs(plan))) == 6
    (quick,) = planned(app, {"seeds": [4, 7], "quick.app_config.fraction": 0.5}, quick=True)
    assert (quick.app.seed, quick.app.app_config["fraction"]) == (0, 0.5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"privacy.epsilon": 1}, "privacy.epsilon cannot go with app: .* no epsilon"),
        ({"secagg": True}, "secagg cannot go with app"),
        ({"model.name": "logistic"}, "model.name cannot go with app"),
        ({"data.path": "rows.csv"}, "the app reads its own data"),
        ({"rounds": 3}, "rounds cannot go with app: .* app_config.KEY"),
        ({"tune": ["app_config.fraction"]}, "tune cannot go with app: .* validation rows"),
        ({"engine": "deployment", "superlink.address": "127.0.0.1:8000"}, "real sites run only"),
        ({"analyses": [{"name": "a"}]}, "analyses cannot go with app"),
        ({"engine": "docker"}, "engine 'docker' cannot go with app"),
        ({"engine": "ray"}, "engine cannot be 'ray'"),
        ({"sedes": [0]}, "unknown key 'sedes'.* Did you mean 'seeds'"),
        ({"app_config.fractoin": 1}, "fractoin is not under .* Did you mean 'fraction'"),
        ({"app_config.fraction": [[1]]}, r"app_config.fraction cannot be \[1\]"),
        ({"app_config.fraction": []}, "app_config.fraction is an empty list"),
        ({"data.clients": 0}, "data.clients cannot be 0"),
        ({"seeds": [2**32]}, "seed cannot be 4294967296"),
        ({"app": 3}, "app cannot be 3"),
        ({"app": str(PROBE.parent)}, "has no pyproject.toml"),
        ({"app": str(PROBE / "probe.py")}, "is no folder"),
    ],
)
def test_what_makes_no_sense_with_an_app_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        planned(PROBE, keys)


def test_an_apps_keys_and_arms_do_not_mix_with_a_models():
    model = {"data.name": "digits", "model.name": "logistic"}
    with pytest.raises(InputError, match=r"app_config\.rate needs app"):
        plan_study(model | {"app_config.rate": 1}, {}, pytest.fail)
    with pytest.raises(InputError, match="either all arms of a study have an app, or none"):
        plan_study({"arms": [model, {"app": str(PROBE)}]}, {}, pytest.fail)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("clientapp", "client", 'needs clientapp = "MODULE:NAME"'),
        ("probe:server", "probe", 'needs serverapp = "MODULE:NAME"'),
        ("probe:client", "lost:client", r"lost\.py does not exist"),
    ],
)
def test_a_missing_component_is_refused(app, old, new, message):
    (file := app / "pyproject.toml").write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        planned(app)


def test_a_runs_name_follows_the_apps_code_and_data_and_nothing_else_in_its_folder(app):
    names = [name_runs(planned(app))]
    others = ["README.md", ".git/HEAD", "env/pyvenv.cfg", "out/study.json", "out/runs/a/b.py"]
    for name in [*others, "__pycache__/probe.pyc", "study.toml"]:
        (app / name).parent.mkdir(parents=True, exist_ok=True)
        (app / name).write_text('app = "."')
    assert name_runs(planned(app, {"metric": "total"})) == names[0]
    for name in ("probe.py", "step.txt", "pyproject.toml"):
        (app / name).write_text((app / name).read_text() + "\n")
        names.append(name_runs(planned(app)))
        assert names[-1] not in names[:-1]


def test_a_working_copy_keeps_what_was_written_and_leaves_the_app_as_it_was(app, tmp_path):
    with working_copy(app, copy := tmp_path / "copy"):
        (copy / "step.txt").write_text("changed")
        (copy / "model.pt").write_text("new")
    assert {file.name for file in copy.iterdir()} == {"step.txt", "model.pt"}
    assert (app / "step.txt").read_text() == "3\n"
