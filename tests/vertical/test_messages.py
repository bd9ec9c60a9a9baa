"""Reads every message of training and of prediction, as the server that relays them could."""

import hashlib
import re

import numpy as np
import pytest
from flwr.common.serde import message_to_proto
from party_fixtures import PEOPLE, parts, person, study_of, write_parties
from runs import run
from safetensors.numpy import load

import flsuite
from fl_secureboost.party import SecureBoost
from flsuite.flower.engines.inprocess import InProcessGrid
from flsuite.store.ledgers import ledgers_of
from flsuite.vertical.party import Task, as_array
from flsuite.vertical.party_state import Memory

pytestmark = pytest.mark.slow

# All that may travel. None of it is a float, and the docs say what each tells.
ALLOWED = {
    *("token", "offer", "modulus", "tags", "blinded", "signed", "places", "training", "counts"),
    *("sampled", "values", "ciphertexts", "nodes", "parents", "sums", "size"),
    *("won", "feature", "bin", "missing_left", "right", "done", "asked"),
}


def leaks_of(tmp_path, monkeypatch, **model):
    paths, x, labels, common = write_parties(tmp_path)
    raw, arrays, gradients = [], [], []
    deliver, keep = InProcessGrid._deliver, Memory.__setitem__

    def tapped(grid, message):
        reply = deliver(grid, message)
        for each in (message, reply):
            raw.append(message_to_proto(each).SerializeToString())
            for record in each.content.values():
                for field in record.keys() & {"question", "answer"}:
                    arrays.extend(load(record[field]).items())
        return reply

    def watched(memory, name, content):
        if name == "growth":
            gradients.append(content["pairs"])
        keep(memory, name, content)

    monkeypatch.setattr(InProcessGrid, "_deliver", tapped)
    monkeypatch.setattr(Memory, "__setitem__", watched)
    folder = run(tmp_path, study_of(paths, **model))[1]

    follow = SecureBoost.follow

    def overheard(party, task, message):
        reply = follow(party, task, message)
        arrays.extend([*message.items(), *reply.items()])
        return reply

    monkeypatch.setattr(SecureBoost, "follow", overheard)
    assert len(flsuite.predict(folder, *paths)) == 240
    assert len(raw) > 60
    assert any(name == "asked" for name, _ in arrays)

    # Prediction on one machine matches ids unblinded, so only training's bytes are searched.
    wire, found = b"".join(raw), set()
    thresholds = np.concatenate([part["threshold"][part["feature"] >= 0] for part in parts(folder)])
    secrets = {
        "id": [person(number).encode() for number in range(PEOPLE)],
        "hashed id": [hashlib.sha256(person(n).encode()).digest() for n in range(PEOPLE)],
        "label": [b"class-"],
        "column name": [b"bank_a", b"shop_a", b"insurer_b"],
        "gradient": [pair.tobytes() for pairs in gradients for pair in pairs[:20]],
        # Four bytes would turn up in the ciphertexts by chance; the types below rule them out.
        "value": [np.float64(v).tobytes() for v in (*x[x > 0.1], *thresholds[thresholds > 0.1])],
    }
    found |= {kind for kind, needles in secrets.items() if any(n in wire for n in needles)}
    for name, array in arrays:
        if array.dtype.kind == "f" or re.sub(r"^\d+/", "", name) not in ALLOWED:
            found.add(re.sub(r"^\d+/", "", name))
        if array.shape == common.shape and array.std():
            # Which rows reach a node tells of the labels only as much as the model does.
            assert abs(np.corrcoef(array, labels[common])[0, 1]) < 0.9, name
        if name.endswith("sums") and array.dtype != np.uint8:
            found.add("plain sums")
    return found, folder, paths


def test_no_message_holds_a_label_gradient_id_value_or_threshold(tmp_path, monkeypatch):
    found, folder, _ = leaks_of(tmp_path, monkeypatch)
    assert found == set()

    bank, *partners = parts(folder)
    assert all(part.keys() == {"feature", "threshold", "missing_left"} for part in partners)
    for number, part in enumerate([bank, *partners]):
        np.testing.assert_array_equal(part["feature"] >= 0, bank["owner"] == number)
        assert not part["threshold"][bank["owner"] != number].any()
    assert list(np.load(folder / "model.npz")) == ["header"]
    left = {path.name for path in ledgers_of(folder.parent.parent).glob("parties/*/*/*")}
    assert left == {"part.npz"}  # no key and no gradient stays


def test_the_same_search_finds_what_plaintext_mode_gives_away(tmp_path, monkeypatch):
    found = leaks_of(tmp_path, monkeypatch, encrypt=False)[0]
    assert found == {"hashed id", "gradient", "pairs", "plain sums"}


def test_and_what_a_careless_partner_would(tmp_path, monkeypatch):
    follow = SecureBoost.follow

    def careless(party, task, message):
        text = f"{party.table.ids[0]} class-1 shop_a"
        extra = {"done": as_array(text), "size": party.table.x.astype(np.float64)}
        return follow(party, task, message) | (extra if task == Task.STORE else {})

    monkeypatch.setattr(SecureBoost, "follow", careless)
    assert leaks_of(tmp_path, monkeypatch)[0] == {"id", "label", "column name", "value", "size"}


def test_which_rows_train_does_not_depend_on_the_labels(tmp_path, monkeypatch):
    follow, told = SecureBoost.follow, []

    def overheard(party, task, message):
        told.extend(message[name].tolist() for name in ("training", "sampled") if name in message)
        return follow(party, task, message)

    monkeypatch.setattr(SecureBoost, "follow", overheard)
    for classes in (2, 3):  # the same people, with other labels
        paths = write_parties(tmp_path, partners=1, classes=classes)[0]
        run(tmp_path, study_of(paths, trees=1, subsample=0.5, encrypt=False))
    assert len(told) == 4
    assert told[:2] == told[2:]


@pytest.mark.parametrize("encrypt", [True, False])
def test_the_number_of_exchanges_follows_the_levels_and_not_the_nodes(
    tmp_path, monkeypatch, encrypt
):
    paths, follow, asked = write_parties(tmp_path, partners=1)[0], SecureBoost.follow, []
    monkeypatch.setattr(
        SecureBoost, "follow", lambda *given: asked.append(given[1]) or follow(*given)
    )
    folder = run(tmp_path, study_of(paths, depth=5, trees=1, encrypt=encrypt))[1]
    assert (parts(folder)[0]["owner"] >= 0).sum() > 8
    assert asked.count(1) <= 5 + 1
