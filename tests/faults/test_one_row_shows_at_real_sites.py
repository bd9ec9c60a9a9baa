"""One row has a category, a number and a word of its own. No message or result may hold them."""

import io
import zipfile

import numpy as np
import pytest
from federation import write_mail
from real_sites import HEADER, NAMES, SHARED, TABLE, patients

from flsuite.report import load_results, write_report

pytestmark = pytest.mark.slow

CATEGORY, NUMBER, WORD = "kuru", 61.728395, "quetzalcoatlus"
SMALL = {
    "naive-bayes": {},
    "logistic": {"rounds": 3},
    "forest": {"model.trees": 3, "model.depth": 3},
    "boosting": {"model.trees": 2},
}


def all_that_left(sites, folder):
    write_report(load_results(out := folder.parent.parent))
    found = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    with zipfile.ZipFile(io.BytesIO((folder / "model.npz").read_bytes())) as archive:
        found += map(archive.read, archive.namelist())
    return b"".join([*found, *sites.sent])


@pytest.mark.parametrize("model", SMALL)
@pytest.mark.parametrize("keys", [SHARED, {"privacy.epsilon": 1.0, "secagg": False}])
def test_of_a_table(sites, model, keys):
    rows = [f"{row},flu" for row in patients("north")]
    sites.write("north", [*rows, f"n,{NUMBER},{CATEGORY},yes,{WORD}"], f"{HEADER},remark")
    sites.configure("north", f'[node.columns.sex]\nrecode = {{ {CATEGORY} = "" }}')
    left = all_that_left(sites, sites.run(**{"model.name": model} | SMALL[model] | keys)[1])
    assert b"patient" not in b"".join(sites.sent)
    forms = [CATEGORY, WORD, str(NUMBER)[:7]]
    for form in [
        *map(str.encode, forms),
        np.float32(NUMBER).tobytes(),
        np.float64(NUMBER).tobytes(),
    ]:
        assert form not in left


@pytest.mark.parametrize("model", ["naive-bayes", "logistic"])
def test_of_mail(sites, model):
    for seed, name in enumerate(NAMES):
        write_mail(sites.folder / name, seed)
        sites.hold(name, sites.folder / name)
    (sites.folder / "north/ham/own.eml").write_text(f"Subject: {WORD}\n\n{WORD} {WORD}\n")
    mail = TABLE | {"data": {"remote": "mail", "sites": NAMES, "classes": ["ham", "spam"]}}
    folder = sites.run(mail, **{"model.name": model} | SMALL[model] | SHARED)[1]
    assert WORD.encode() not in all_that_left(sites, folder)
