import json
import os
import shutil
import subprocess
import sys

import huggingface_hub.constants
import numpy as np
import pytest
from runs import run, settings_of
from safetensors.numpy import save_file
from scipy.linalg import orthogonal_procrustes
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer, models, pre_tokenizers

import flsuite
from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.features.encoders import load_encoder
from flclassificationdata.features.principal_components import principal_components
from flclassificationdata.own.mends import UNMENDED
from flclassificationdata.prepared.remote import describe, prepare_site
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.readers.mail import Mail
from flclassificationdata.resolve import data_digest, resolve_data
from flclassificationdata.settings import DataSettings
from flsuite.site.approval.policy import Policy
from flsuite.site.own_data import own_rows

PIECES = ["[UNK]", "!", "meet", "##ing", "##s", "prize", "приз", "##ы", "ham", "spam", "the"]
TABLE = np.random.default_rng(0).normal(size=(len(PIECES), 8)).astype(np.float32)
NAME = "bert.embeddings.word_embeddings.weight"
KEYS = {"features": "subwords", "dimensions": 4}
REMOTE = {"remote": "mail", "sites": ["north", "south"], "classes": ["ham", "spam"], **KEYS}


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    tokenizer = Tokenizer(models.WordPiece({piece: n for n, piece in enumerate(PIECES)}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["[UNK]"])
    # As sentence models ship it.
    cut = {"direction": "Right", "max_length": 1, "strategy": "LongestFirst", "stride": 0}
    definition = json.loads(tokenizer.to_str()) | {"truncation": cut}
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    save_file({NAME: TABLE, "a.position.weight": np.ones((99, 8))}, folder / "model.safetensors")
    return folder


@pytest.fixture
def texts(tmp_path):
    rows = [f"Meetings {n} xyzzy,ham" for n in range(30)]
    rows += [f"Призы {n} prize!,spam" for n in range(30)]
    (path := tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    return path


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def test_the_components_are_scikit_learns():
    rng = np.random.default_rng(0)
    table = (rng.normal(size=(9000, 24)) * 0.8 ** np.arange(24) + 0.2) @ rng.normal(size=(24, 24))
    expected = PCA(5).fit_transform(normalize(table))
    expected /= np.sqrt(np.mean(expected**2))
    scores = principal_components(table, 5)
    # Axes of nearly equal variance may be turned against each other.
    turn, _ = orthogonal_procrustes(scores, expected)
    np.testing.assert_allclose(scores @ turn, expected, atol=0.02)
    assert np.abs(np.diag(turn)).min() > 0.99


def test_the_components_depend_on_no_order_of_sums_and_no_blas_kernel():
    table = np.random.default_rng(0).integers(-999, 999, (500, 48))
    scores = principal_components(table, 16)
    assert principal_components(table[::-1], 16)[::-1].tobytes() == scores.tobytes()
    script = """
import sys, numpy as np
from flclassificationdata.features.principal_components import principal_components
table = np.frombuffer(sys.stdin.buffer.read(), np.int64).reshape(500, 48)
sys.stdout.buffer.write(principal_components(table, 16).tobytes())
"""
    oldest = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, input=table.tobytes(), env=oldest) == scores.tobytes()


@pytest.mark.parametrize("sequences", [True, False])
def test_a_stored_encoder_reads_new_mail_as_the_rows_were_read(model, texts, sequences):
    settings = DataSettings(path=str(texts), label="label", text="text", vectors=str(model), **KEYS)
    data = prepare(settings, 0, sequences=sequences)
    assert data.learned_from_rows == []
    assert any("11 public word pieces" in note for note in data.notes)
    shutil.rmtree(model)
    mails = [Mail("", "", text) for text in ("MEETINGS, qqq", "призы prize!", "qqq")]
    new, rows = load_encoder(*data.encoder.state()).encode(mails), data.every_row()
    pieces, vectors = [[2, 3, 4], [1, 6, 7, 5], []], data.encoder.vectors
    scores, words = principal_components(TABLE, 4), [2, 5, 6, 8, 9, 10]
    centre = np.average(scores[words], axis=0, weights=1 / np.arange(10, 16))
    np.testing.assert_allclose(vectors, scores - centre, atol=1 / 64)
    if sequences:
        assert [each.tolist() for each in np.split(new.tokens, new.offsets[1:-1])] == pieces
        assert new.vectors.tobytes() == rows.vectors.tobytes() == vectors.tobytes()
        read = {tuple(each) for each in np.split(rows.tokens, rows.offsets[1:-1])}
        assert read == {tuple(each) for each in pieces[:2]}
    else:
        means = [vectors[each].sum(axis=0) / max(len(each), 1) for each in pieces]
        np.testing.assert_allclose(new, means, rtol=1e-6)
        assert {row.tobytes() for row in rows} == {row.tobytes() for row in new[:2]}


def test_a_site_reads_its_own_copy_and_never_the_hub(model, texts, tmp_path, monkeypatch):
    settings = DataSettings(**REMOTE, label="label", text="text", subword_model="a/b@v2")
    copy = shutil.copytree(model, tmp_path / "copy")
    data = prepare_site(settings, 0, "south", texts, copy, sequences=True)
    with pytest.raises(InputError, match="'south' has no file"):
        prepare_site(settings, 0, "south", texts, None, sequences=True)
    own = settings.model_copy(update={"vectors": str(copy)})

    def download(repository, name, revision):
        assert (repository, revision) == ("a/b", "v2")
        return str(model / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    server = describe(settings, sequences=True)
    assert server.encoder.vectors.tobytes() == data.every_row().vectors.tobytes()
    assert server.digest == data_digest(own)
    save_file({NAME: -TABLE}, copy / "model.safetensors")
    assert server.digest != data_digest(own)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", None, "there is no file .*tokenizer.json"),
        ("tokenizer.json", b"<html>", "as a tokenizer"),
        ("tokenizer.json", b'{"model": {"type": "Other"}}', "as a tokenizer"),
        ("model.safetensors", b"version https://git-lfs", "as safetensors"),
        ("model.safetensors", {"conv.weight": TABLE}, "no table of word pieces"),
        ("model.safetensors", {NAME: TABLE[:5]}, "from the same model"),
        ("model.safetensors", {NAME: TABLE * np.nan}, "NaN"),
        ("model.safetensors", {NAME: TABLE.astype(np.int8)}, "as I8"),
        ("model.safetensors", {NAME: TABLE[:, :3].copy()}, r"data\.dimensions .* at most 3"),
    ],
)
def test_an_unusable_model_is_refused_with_the_cause(model, name, content, cause):
    (path := model / name).unlink()
    if isinstance(content, dict):
        save_file(content, path)
    elif content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        describe(DataSettings(**REMOTE, vectors=str(model)), sequences=True)


def test_the_keys_are_checked(model):
    def width(**keys):
        settings = DataSettings(name="enron", features="subwords", **keys)
        return resolve_data(resolve_data(settings, features=""), features="").dimensions

    assert (width(), width(dimensions=20)) == (256, 20)
    for keys, cause in [
        ({}, r"no tokenizer\.json of .* \(no network\)"),
        ({"domains": True}, "cannot go with subwords"),
        ({"features": None, "dimensions": 20, "subword_model": "a/b"}, 'needs .* "subwords"'),
        ({"features": None, "dimensions": 20, "vectors": str(model)}, "is a folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            describe(DataSettings(**REMOTE | keys), sequences=True)


def test_reserved_entries_do_not_decide_the_range_that_privacy_clips_to(model):
    pieces = ["[UNK]", *(f"[unused{n}]" for n in range(200)), *PIECES[1:]]
    tokenizer = Tokenizer(models.WordPiece({piece: n for n, piece in enumerate(pieces)}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    (model / "tokenizer.json").write_text(tokenizer.to_str())
    save_file({NAME: TABLE[[0] * 200 + list(range(11))]}, model / "model.safetensors")
    known = describe(DataSettings(**REMOTE, vectors=str(model)), sequences=False)
    mean = known.encoder.encode([Mail("", "", "meet prize ham spam the")])
    assert ((known.schema.usual_low < mean) & (mean < known.schema.usual_high)).all()


@pytest.mark.slow
def test_a_private_lstm_has_no_caveat_about_vectors_and_predicts_by_itself(model, texts, tmp_path):
    data = {"path": str(texts), "label": "label", "text": "text", "vectors": str(model), **KEYS}
    small = {"name": "lstm", "layers": 1, "hidden": 4}
    study = {"data": data | {"clients": 2}, "model": small, "rounds": 20}
    privacy = {"epsilon": 200.0, "repeatable": True}
    record, folder = run(tmp_path, study, cores=1, privacy=privacy)
    assert "vectors" not in record.privacy.model_dump_json()
    assert record.scores.accuracy == 1
    shutil.rmtree(model)
    texts.write_text("text\nmeetings\nпризы prize!\n", encoding="utf-8")
    assert [row["label"] for row in flsuite.predict(folder, texts)] == ["ham", "spam"]


def test_a_node_needs_its_own_folder_and_then_agrees_with_the_server(model, texts):
    data = REMOTE | {"label": "label", "text": "text", "vectors": str(model)}
    link = {"engine": "deployment", "superlink": {"address": "127.0.0.1:8000", "insecure": True}}
    settings = settings_of({"data": data, "model": {"name": "lstm"}} | link)
    node = {"site": "north", "path": str(texts)}
    with pytest.raises(RefusalError, match="its copy of the study's subword model"):
        own_rows(settings, Policy.of(node), UNMENDED)
    copy = shutil.copytree(model, model.with_name("copy"))
    dataset, digest = own_rows(settings, Policy.of(node | {"vectors": str(copy)}), UNMENDED)
    server = describe(settings.data, sequences=True)
    assert (digest, dataset.schema) == (server.digest, server.schema)
