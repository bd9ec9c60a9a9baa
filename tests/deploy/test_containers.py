"""Needs Docker and the image: `pytest -m containers`."""

import subprocess

import pytest
import tomli_w
from federation import only_run
from runs import assert_same_model, run

from flsuite.cli.parser import main

pytestmark = [pytest.mark.containers, pytest.mark.slow]


@pytest.mark.parametrize(
    "study",
    [
        {"data": {"name": "enron"}, "model": {"name": "naive-bayes"}, "secagg": True},
        {"data": {"name": "enron"}, "model": {"name": "lstm"}, "rounds": 2},
    ],
    ids=["secure-bayes", "lstm"],
)
def test_six_containers_give_the_in_process_scores(tmp_path, real_data, study):
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study | {"engine": "docker"}))
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    record, folder = only_run(tmp_path / "out")
    ours, our_folder = run(tmp_path, study)
    assert record.scores.confusion == ours.scores.confusion
    assert_same_model(folder, our_folder, atol=1e-6)
    for entry, our_entry in zip(record.rounds, ours.rounds, strict=True):
        assert len(entry.sites) == 6
        for name, site in entry.sites.items():
            print(entry.round, name, site.model_dump(exclude={"scores"}))
            assert site.train_cpu_s > 0
            assert 100 < site.peak_rss_mb < 2000
            # What the network carried is the messages, and then some.
            assert site.bytes_sent > our_entry.sites[name].bytes_sent
            assert site.bytes_received > our_entry.sites[name].bytes_received
    print(f"F1 {record.scores.f1} in containers, {ours.scores.f1} in-process")
    command = ["docker", "ps", "--all", "--format", "{{.Names}}"]
    assert "flsuite-" not in subprocess.run(command, capture_output=True, text=True).stdout
