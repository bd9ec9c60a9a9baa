import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import psutil
import pytest
import tomli_w
from federation import FLSUITE, only_run, rounds_done, until
from runs import BAYES, LSTM, assert_same_model, run, settings_of
from scipy import sparse

from flclassificationdata.features.encoders import load_encoder
from flclassificationdata.prepared import shards
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Sequences
from flsuite import InputError
from flsuite.cli.parser import main
from flsuite.data.loading import load_dataset
from flsuite.deploy import rehearsal
from flsuite.site.answering import identity_key
from flsuite.store.ledgers import ledgers_of


def dense(x):
    if isinstance(x, Sequences):
        return np.r_[x.offsets, x.vectors[x.tokens].ravel()]
    return x.toarray() if sparse.issparse(x) else x


@pytest.mark.parametrize("base", [BAYES, LSTM, BAYES | {"data": {"name": "enron"}}])
def test_a_site_gets_its_own_rows_and_the_server_none(tmp_path, tiny_enron, base):
    dataset = load_dataset(settings_of(base))
    site = dataset.sites[1]
    shards.write_for_site(tmp_path / "site", dataset, site)
    own = shards.read_for_site(tmp_path / "site")
    assert (own.held, own.schema) == ([site], dataset.schema)
    for ours, theirs in ((own.train, dataset.train), (own.test, dataset.test)):
        np.testing.assert_array_equal(dense(ours(site).x), dense(theirs(site).x))
        np.testing.assert_array_equal(ours(site).y, theirs(site).y)
    assert own.every_row().shape[0] == len(own.train(site)) + len(own.test(site))

    shards.write_for_server(tmp_path / "server", dataset)
    known = shards.read_for_server(tmp_path / "server", load_encoder)
    assert not isinstance(known, Dataset)
    assert known.encoder.state()[0] == dataset.encoder.state()[0]


@pytest.mark.slow
def test_a_killed_private_run_leaves_nothing_and_goes_on_within_its_budget(tmp_path):
    study = {
        "data": {"name": "breast-cancer", "clients": 2},
        "model": {"name": "logistic"},
        "rounds": 6,
        "secagg": True,
        "privacy": {"epsilon": 5.0, "repeatable": True},
    }
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study | {"engine": "deployment"}))
    out = tmp_path / "out"
    arguments = ["run", str(tmp_path / "study.toml"), "--out", str(out)]
    with subprocess.Popen([*FLSUITE, *arguments]) as command:
        until(lambda: rounds_done(out) >= 2, command)
        started = psutil.Process(command.pid).children(recursive=True)
        command.kill()
    assert len(started) >= 6  # the server, its SuperLink, and two for each site

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(ended, started)))
    assert main(arguments) == 0
    record, folder = only_run(out)
    assert record.resumed
    assert_same_model(folder, run(tmp_path, study)[1], atol=1e-7)
    with closing(sqlite3.connect(ledgers_of(out) / "site-1/ledger.sqlite")) as ledger:
        assert ledger.execute("SELECT count(*) FROM runs").fetchone() == (1,)
        answered = ledger.execute("SELECT round FROM answers ORDER BY round").fetchall()
    assert [number for (number,) in answered] == list(range(-1, 7))


def test_a_rehearsals_sites_have_keys_that_outlive_it(tmp_path):
    """A run that goes on must meet the rosters for which its rounds were answered."""
    settings, rosters = settings_of(BAYES, engine="deployment", secagg="pairwise"), []
    for _ in range(2):
        with rehearsal._stage(settings, tmp_path, 8443) as (_, _, states):
            rosters.append({site: identity_key.public_key(state) for site, state in states.items()})
    assert rosters[0] == rosters[1]
    assert len(set(rosters[0].values())) == len(states) > 1


def test_baselines_can_share_a_deployed_studys_keys():
    link = {"address": "127.0.0.1:8000", "insecure": True}
    central = settings_of(BAYES, engine="deployment", superlink=link, mode="central")
    assert (central.engine, central.superlink.address) == ("inprocess", None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"audit": True}, "an audit reads the rows"),
        ({"superlink": {"address": "127.0.0.1:8000"}}, "either superlink.ca or"),
        ({"superlink": {"ca": "ca.crt"}}, "needs superlink.address"),
    ],
)
def test_what_a_deployment_cannot_do_is_refused_before_the_run(changes, message):
    with pytest.raises(InputError, match=message):
        settings_of(BAYES, engine="deployment", **changes)
