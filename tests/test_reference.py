"""The pages of the reference that docs/generate.py writes."""

from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import pytest

from flsuite.resolve import _OF_A_STUDY, known_keys

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def generate():
    return SimpleNamespace(**run_path(str(Path(__file__).parents[1] / "docs/generate.py")))


def test_no_page_is_stale(generate):
    for path, text in generate.pages().items():
        assert path.read_text("utf-8") == text, "run `python docs/generate.py`"


def test_each_key_that_a_study_takes_has_a_description(generate):
    rows = [
        (key, meaning) for own in generate.keys().values() for key, (*_, meaning) in own.items()
    ]
    assert [key for key, meaning in rows if not meaning] == []
    taken = {key for model in generate.CHOSEN_MODELS for key in known_keys(model)}
    assert {key.removesuffix(".KEY") for key, _ in rows} >= {*taken, *_OF_A_STUDY}
