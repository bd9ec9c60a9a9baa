"""What only one row holds is in no message and no stored result of a private run."""

import contextlib
import zlib

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from mailbox_fixtures import HAM_WORDS, SPAM_WORDS, made_up_text
from PIL import Image
from promises.made_up import write_word_pieces
from runs import TORCH, run, settings_of

import flsuite
from flclassificationdata.errors import InputError
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.experiments.study import expand
from flsuite.flower.engines.inprocess import InProcessGrid
from flsuite.resolve import flatten
from flsuite.store.saved_model import ModelFile

CATEGORY, WORD, NUMBER, EXTREME = "kuru", "zyzzyva", 7551.125, 86429.5
FEW, LOCAL_STEPS = {"rounds": 2}, {"privacy.updates": "local"}
AS_IS = {"data.as_is": ["diagnosis given", "weight"]}  # or the checks would stop at them
MODELS = {
    "logistic": {"model.name": "logistic"} | FEW,
    "naive-bayes": {"model.name": "naive-bayes"},
    "forest": {"model.name": "forest", "model.trees": 4, "model.depth": 3},
    "torch": flatten({"model": TORCH}) | FEW,
}
ON_TABLES = MODELS | {
    "boosting": {"model.name": "boosting", "model.trees": 4, "model.depth": 2},
    "shared": MODELS["naive-bayes"] | {"privacy.noise": "shared"},
    "central": MODELS["naive-bayes"] | {"mode": "central"},
}
ON_MAIL = MODELS | {"lstm": {"model.name": "lstm", "data.dimensions": 8} | FEW}
ON_MAIL["forest"] = ON_MAIL["forest"] | {"data.dimensions": 8}


def planted_in(content):
    """In bytes, deflated or not, or in an array: as text, or as a float of either width."""
    if isinstance(content, np.ndarray):
        content = (
            " ".join(content.ravel()).encode() if content.dtype.kind == "U" else content.tobytes()
        )
    with contextlib.suppress(zlib.error):
        content = zlib.decompress(content)
    texts = {str(cell) for cell in (CATEGORY, WORD, NUMBER, EXTREME)}
    found = {text for text in texts if any(f(text).encode() in content for f in (str, str.upper))}
    floats = [kind(n) for n in (NUMBER, EXTREME) for kind in (np.float32, np.float64)]
    return found | {str(number) for number in floats if number.tobytes() in content}


def stored(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        if path.suffix == ".npz":
            with np.load(path) as archive:
                yield from ((f"{path}:{name}", archive[name]) for name in archive.files)
        elif path.suffix not in (".png", ".pdf"):
            yield str(path), path.read_bytes()


@pytest.fixture
def overheard(monkeypatch, messages):
    """The arrays and the other values of all messages in this process, in both directions."""
    deliver, heard = InProcessGrid._deliver, []

    def overhear(grid, message):
        reply = deliver(grid, message)
        for content in (message.content, reply.content):
            for record in content.values():
                for name, value in record.items():
                    raw = value if isinstance(value, bytes) else repr(value).encode()
                    heard.append((name, getattr(value, "data", raw)))
        return reply

    monkeypatch.setattr(InProcessGrid, "_deliver", overhear)
    return heard


def leaks(places):
    return {place: found for place, content in places if (found := planted_in(content))}


def study_of(path, arms):
    named = [{"name": name} | keys for name, keys in arms.items()]
    return {"data.path": str(path), "data.site": "site", "privacy.epsilon": 1.0, "arms": named}


def run_here(study, out):
    for each in expand(study, {}, out):
        execute(each.settings, out, 2)


@pytest.fixture
def patients():
    rng, n = np.random.default_rng(0), np.arange(400)
    return pd.DataFrame(
        {
            "site": np.where(n % 2, "north", "south"),
            "diagnosis given": np.where(n % 3, "flu", "cold"),
            "weight": rng.normal(75, 9, 400).round(1),
            "label": np.where(n % 3, "ill", "well"),
        }
    )


@pytest.mark.slow
def test_no_private_model_of_a_table_tells_of_one_rows_cells(tmp_path, patients, overheard):
    patients["titre"] = np.nan  # so its one number is its median
    patients.loc[9, ["diagnosis given", "weight", "titre"]] = CATEGORY, EXTREME, NUMBER
    patients.to_csv(path := tmp_path / "t.csv", index=False)
    plain = {"data.path": str(path), "data.site": "site"} | AS_IS | MODELS["naive-bayes"]
    exact = set().union(*leaks(stored(run(tmp_path, plain)[1])).values())
    assert exact == {CATEGORY, str(NUMBER), str(EXTREME)}  # so the search finds what is there
    overheard.clear()

    flsuite.run(study_of(path, ON_TABLES) | AS_IS, out := tmp_path / "out")
    kinds = {"model.npz", "run.json", "summary.csv", "rounds.csv", "report.html"}
    assert kinds | {"latest"} <= {path.name for path in out.rglob("*")}
    assert len(list(out.glob("runs/*/model.npz"))) == len(ON_TABLES)
    assert not leaks(stored(out))

    run_here(study_of(path, ON_TABLES) | AS_IS, tmp_path / "again")
    assert len(overheard) > 100
    assert not leaks(overheard)


def test_nor_does_an_update_whose_starting_model_lacks_that_category(tmp_path, patients):
    patients.to_csv(path := tmp_path / "t.csv", index=False)
    study = {"data.path": str(path), "data.site": "site"} | AS_IS | MODELS["logistic"]
    start = run(tmp_path, study)[1]
    patients.loc[9, "diagnosis given"] = CATEGORY
    patients.to_csv(path, index=False)
    keys = {"privacy.epsilon": 1.0, "start_from": str(start / "model.npz"), "disjoint": True}
    record, folder = run(tmp_path, study | keys)
    assert not leaks(stored(folder))
    assert any("latest/" in what for what in record.privacy.excludes)


@pytest.fixture
def mail(tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join(made_up_text(rng, spam=bool(n % 2))) for n in range(120)]
    texts[7] += f" {WORD}" * 8 + f" {NUMBER}"
    rows = [("ab"[n // 60], text, ("ham", "spam")[n % 2]) for n, text in enumerate(texts)]
    pd.DataFrame(rows, columns=["site", "text", "label"]).to_csv(tmp_path / "m.csv", index=False)
    return tmp_path / "m.csv"


@pytest.mark.slow
def test_no_private_model_of_mail_tells_of_one_mails_word(tmp_path, mail, overheard, monkeypatch):
    write_word_pieces(pieces := tmp_path / "pieces", [*HAM_WORDS, *SPAM_WORDS])
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda _, name, **__: str(pieces / name)
    )
    plain = {"data.path": str(mail), "data.site": "site"} | ON_MAIL["forest"]
    assert {WORD} in leaks(stored(run(tmp_path, plain)[1])).values()
    overheard.clear()

    run_here(study := study_of(mail, ON_MAIL), out := tmp_path / "out")
    rows = flsuite.run(study, out)
    assert [row["status"] for row in rows] == ["complete"] * len(ON_MAIL)
    assert not leaks([*stored(out), *overheard])
    assert {len(row["epsilon_excludes"].split("; ")) for row in rows} == {2}


@pytest.mark.parametrize("model", ["lstm", "forest"])
def test_a_private_run_pools_no_mail_and_downloads_nothing_unasked(mail, monkeypatch, model):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    study = {"data.path": str(mail), "model.name": model, "privacy.epsilon": 1.0}
    with pytest.raises(InputError, match='features = "subwords" to download'):
        settings_of(study)
    with pytest.raises(InputError, match=r"trains vectors on the mail.*'subwords'"):
        settings_of(study, data={"features": "word2vec"})


@pytest.mark.slow
@pytest.mark.parametrize("keys", [MODELS["naive-bayes"], MODELS["logistic"] | LOCAL_STEPS])
def test_one_row_changes_nothing_in_a_private_models_header(tmp_path, patients, keys):
    def header(table):
        table.to_csv(tmp_path / "t.csv", index=False)
        study = {"data.path": str(tmp_path / "t.csv"), "data.site": "site", "privacy.epsilon": 9.0}
        found = ModelFile.read(run(tmp_path, study | keys)[1]).header
        if "privacy.updates" not in keys:
            del found["lineage"]["rows"]  # which has noise
        for asked in found["lineage"]["privacy"]["questions"]:  # noise decides if gaps are read
            asked["arrays"] = sorted(asked["arrays"])
        return found

    table = patients.assign(label=["ill", "well"] * 200).astype(object)
    table["diagnosis given"] = ["Flu", "flu"] * 100 + ["cold"] * 200
    before = header(table)
    assert before["schema"]["columns"][:3] == [
        f"diagnosis given = {name}" for name in ("cold", "flu", "(other)")
    ]
    # It tips the spelling and the rarer class, and has the only gap, limit or code.
    for weight in ("", "<40", -999):
        table.loc[400] = ["north", "flu", weight, "well"]
        assert header(table) == before


def test_one_picture_in_colour_changes_no_private_models_shape(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(20):
        (folder := tmp_path / "pictures" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(256, size=(8, 8, 3) if number == 7 else (8, 8), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    study = {"data.path": str(tmp_path / "pictures"), "data.clients": 2, "model.name": "logistic"}
    assert load_dataset(settings_of(study)).schema.shape == (3, 8, 8)
    assert load_dataset(settings_of(study, privacy={"epsilon": 1.0})).schema.shape == (1, 8, 8)
