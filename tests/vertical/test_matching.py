import numpy as np
import pytest
from gmpy2 import mpz
from party_fixtures import study_of, write_parties
from runs import run

import flsuite
from fl_secureboost import curve, prediction
from fl_secureboost.matching import BlindSignatures, DiffieHellman, Matching
from fl_secureboost.party import SecureBoost
from flclassificationdata.errors import RunError
from flclassificationdata.prepared.vertical import PartyTable
from flsuite.classifier import family
from flsuite.flower.config import study_keys, to_run_config
from flsuite.resolve import parse
from flsuite.vertical.party_state import Memory

P, A = 2**255 - 19, 486662
ORDER = 2**252 + 27742317777372353535851937790883648493
OWN = {"data.parties": ["a.csv", "b.csv"]}


def times(scalar, u):
    """Montgomery's ladder, on the curve or its twist. None is the neutral element."""
    x, z, x1, z1 = 1, 0, u, 1
    for bit in bin(scalar)[2:]:
        added = (x * x1 - z * z1) ** 2 % P, u * (x * z1 - z * x1) ** 2 % P
        x, z = (x1, z1) if bit == "1" else (x, z)
        doubled = (x * x - z * z) ** 2 % P, 4 * x * z * (x * x + A * x * z + z * z) % P
        x, z, x1, z1 = (*added, *doubled) if bit == "1" else (*doubled, *added)
    return x * pow(z, -1, P) % P if z else None


@pytest.mark.parametrize(
    ("message", "u"),
    [
        (b"", "2de3780abb67e861289f5749d16d3e217ffa722192d16bbd9d1bfb9d112b98c0"),
        (b"abc", "2b4419f1f2d48f5872de692b0aca72cc7b0a60915dd70bde432e826b6abc526d"),
        (b"abcdef0123456789", "68ca1ea5a6acf4e9956daa101709b1eee6c1bb0df1de3b90d4602382a104c036"),
    ],
)
def test_the_hash_gives_the_points_of_rfc_9380_appendix_j41(message, u):
    point = curve.hash_to_curve(message, b"QUUX-V01-CS02-with-curve25519_XMD:SHA-512_ELL2_RO_")
    assert times(8, point) == int(u, 16)


def test_every_point_that_is_sent_has_prime_order_so_none_is_on_the_twist():
    points = curve.multiply_ids(curve.new_key(), [f"Żofia {number}" for number in range(60)])
    assert {times(ORDER, mpz.from_bytes(bytes(row), "little")) for row in points} == {None}
    assert times(ORDER, 2) is not None  # a point of the twist would show


@pytest.mark.parametrize(
    ("u", "fault"), [(0, "low order"), (1, "low order"), (2, "not a point"), (P + 9, "not a point")]
)
def test_a_key_is_not_applied_to_a_bad_point(u, fault):
    with pytest.raises(RunError, match=fault):
        curve.multiply_points(curve.new_key(), np.array([list(u.to_bytes(32, "little"))], np.uint8))


def side(protocol, folder, ids):
    table = PartyTable(ids, [], np.zeros((len(ids), 0)), np.zeros(0), [], {}, [], "")
    return protocol(SecureBoost(parse({"model.name": "secureboost"}), 3, table, Memory(folder, {})))


@pytest.mark.parametrize("protocol", [Matching, DiffieHellman, BlindSignatures])
def test_each_protocol_finds_the_common_ids(tmp_path, protocol):
    lists = [["anna", "Żofia", "7", "x"], ["7", "bo", "Anna", "Żofia", "07"], ["nobody"]]
    holder, *partners = (side(protocol, tmp_path / str(k), ids) for k, ids in enumerate(lists))
    outbox, places = holder.lead({})
    while outbox:
        outbox, places = holder.lead({k: partners[k - 1].follow(m) for k, m in outbox.items()})
    assert (places >= 0).tolist() == [[False, True, True, False], [False] * 4]
    assert partners[0].rows_at(places[0, 1:3]).tolist() == [3, 0]
    assert {path.stem for path in tmp_path.glob("*/*")} == {"shuffle"}  # no key stays


def test_the_same_ids_look_different_in_every_message_and_a_key_signs_once(tmp_path):
    parties = [side(DiffieHellman, tmp_path / str(k), ["a", "b"]) for k in range(3)]
    offers = {k: parties[k].follow({"offer": np.ones(1, bool)}) for k in (1, 2)}
    blinded = parties[0].lead(offers)[0]
    signed = {k: parties[k].follow(blinded[k]) for k in (1, 2)}
    sent = [message for post in (offers, blinded, signed) for message in post.values()]
    assert len({bytes(row) for each in sent for rows in each.values() for row in rows}) == 12
    with pytest.raises(RunError, match="lost its state"):
        parties[1].follow(blinded[1])
    with pytest.raises(RunError, match="another number of ids"):
        parties[0].lead({1: {"signed": signed[1]["signed"][:1]}})


@pytest.mark.parametrize("name", ["tags", "blinded", "signed"])
@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda rows: rows[[0, 0]], "the same id twice"),
        (lambda rows: rows[:, :31], "wrong form"),
        (lambda rows: rows.astype(np.int64), "wrong form"),
        (lambda rows: rows[:, 0], "wrong form"),
    ],
)
def test_a_spoiled_batch_is_refused_at_each_step(tmp_path, name, spoil, fault):
    holder, partner = (side(DiffieHellman, tmp_path / k, ["a", "b"]) for k in "01")

    def carried(message):
        return {key: spoil(rows) if key == name else rows for key, rows in message.items()}

    def match():
        outbox, _ = holder.lead({})
        while outbox:
            outbox, _ = holder.lead({1: carried(partner.follow(carried(outbox[1])))})

    with pytest.raises(RunError, match=fault):
        match()
    assert name == "tags" or "signing" not in partner.party.memory


def test_a_message_out_of_turn_is_refused(tmp_path):
    holder, partner = (side(DiffieHellman, tmp_path / k, ["a", "b"]) for k in "01")
    offer = partner.follow({"offer": np.ones(1, bool)})
    with pytest.raises(RunError, match="is for the label holder"):
        partner.follow(offer)
    with pytest.raises(RunError, match="another step"):
        holder.lead({1: offer, 2: {"signed": offer["tags"]}})


@pytest.mark.slow
def test_prediction_hides_the_order_of_the_label_holders_file(tmp_path, monkeypatch):
    paths = write_parties(tmp_path, partners=1)[0]
    folder = run(tmp_path, study_of(paths), model={"encrypt": False})[1]
    follow, orders = prediction.follow, []

    def overheard(party, matching, message):
        trees, _, places = message["asked"]
        orders.append(list(zip(trees.tolist(), places.tolist(), strict=True)))
        return follow(party, matching, message)

    monkeypatch.setattr(prediction, "follow", overheard)
    flsuite.predict(folder, *paths)
    assert orders
    assert orders == list(map(sorted, orders))


@pytest.mark.parametrize(
    ("keys", "protocol"),
    [
        (OWN, "ecdh"),
        (OWN | {"model.matching": "rsa"}, "rsa"),
        ({"data.name": "credit"}, "rsa"),
        ({"data.name": "credit", "model.matching": "ecdh"}, "ecdh"),
    ],
)
def test_the_server_and_the_sites_choose_the_same_protocol(tmp_path, keys, protocol):
    adjust = family("secureboost").adjust
    at_server = adjust(parse({"model.name": "secureboost"} | keys))
    at_site = adjust(parse(study_keys(to_run_config(at_server, tmp_path))))
    assert at_server.model.matching == at_site.model.matching == protocol
