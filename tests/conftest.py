import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from mailbox_fixtures import write_tiny_enron

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("FLSUITE_DATA") and Path(os.environ["FLSUITE_DATA"]).absolute()


def skip_outside_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI may not skip: {reason}")
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """No test reads or writes the user's own data, cache or ledgers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLSUITE_DATA", str(tmp_path_factory.mktemp("no-data")))
        patch.setenv("FLSUITE_CACHE", str(tmp_path_factory.mktemp("cache")))
        state = str(tmp_path_factory.mktemp("state"))
        patch.setenv("XDG_STATE_HOME", state)
        patch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", state)
        yield


@pytest.fixture
def real_data(monkeypatch):
    """The public data sets, from the folder that FLSUITE_DATA named when the tests began."""
    if not REAL_DATA or not (REAL_DATA / "enron-spam").is_dir():
        skip_outside_ci("needs the public data sets: set FLSUITE_DATA to their folder")
    monkeypatch.setenv("FLSUITE_DATA", str(REAL_DATA))
    return REAL_DATA


@pytest.fixture(scope="session")
def _tiny_enron_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-enron")
    write_tiny_enron(folder)
    return folder


@pytest.fixture
def tiny_enron(_tiny_enron_folder, monkeypatch):
    """`enron` stands for a few made-up mails."""
    monkeypatch.setenv("FLSUITE_DATA", str(_tiny_enron_folder))


@pytest.fixture
def messages(monkeypatch):
    """Runs in this process go through Flower's messages, and each site masks for itself."""
    monkeypatch.setattr("flsuite.flower.engines.direct.is_direct", lambda *_: False)


@pytest.fixture(params=["direct", "messages"])
def either_way(request):
    if request.param == "messages":
        request.getfixturevalue("messages")


@pytest.fixture
def flwr_datasets_installed():
    if importlib.util.find_spec("flwr_datasets") is None:
        skip_outside_ci("needs flwr-datasets: install the extra [datasets]")


@pytest.fixture
def ray_installed():
    if importlib.util.find_spec("ray") is None:
        skip_outside_ci("needs Ray: install the extra [simulation]")


@pytest.fixture(scope="session")
def nginx():
    if not shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        skip_outside_ci("needs nginx")
