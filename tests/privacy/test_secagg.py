import numpy as np
import pytest
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.common import bytes_to_ndarray
from flwr.common.secure_aggregation import secaggplus_utils
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from hypothesis import given
from hypothesis import strategies as st
from runs import BAYES, LSTM, assert_same_model, parameters, run
from scipy import stats

from fl_naivebayes.model import Gaussian
from flclassificationdata.errors import RefusalError, RunError
from flsuite.classifier import Answer, Part
from flsuite.flower import apps, internals
from flsuite.flower.engines.inprocess import InProcessGrid
from flsuite.flower.exchange import GridExchange
from flsuite.flower.secagg import graph, guard, keys, masks, server, shamir
from flsuite.privacy.fixedpoint import HALF_RANGE, FixedPoint
from flsuite.site.answering.node import Node

SITES = [f"site-{number}" for number in range(1, 6)]
COLLECT = Stage.COLLECT_MASKED_VECTORS


def stage_of(message):
    return message.content.get(RECORD_KEY_CONFIGS, {}).get(Key.STAGE)


@pytest.fixture
def network(monkeypatch):
    """Records all traffic. `network.down[site]` is the stage from which a site does not reply."""
    deliver = InProcessGrid._deliver

    def tapped(grid, message):
        site = f"site-{grid.get_node_ids().index(message.metadata.dst_node_id) + 1}"
        stage = stage_of(message)
        if stage and tapped.down.get(site) == stage:
            return Message(Error(5, "gone"), reply_to=message)
        tapped.tamper(site, stage, message)
        if stage in (guard.CONFIRM, Stage.UNMASK):  # no other test has them travel with drop-outs
            message = internals.from_bytes(internals.to_bytes(message))
        tapped.seen.append((site, stage, deliver(grid, message)))
        return tapped.seen[-1][2]

    tapped.down, tapped.seen, tapped.tamper = {}, [], lambda *_: None
    monkeypatch.setattr(InProcessGrid, "_deliver", tapped)
    return tapped


def bares_an_answer(reply):
    return reply.has_content() and "answer" in reply.content.get("reply", {})


@given(st.integers(0, 2**32), st.integers(2, 300), st.floats(1e-6, 1e9))
def test_an_encoded_sum_is_within_a_step_a_site_of_the_plain_sum(seed, sites, per_row):
    code = FixedPoint({"a": Part((2, 3), per_row), "n": Part((1,), 1)}, max_rows=20_000)
    values = np.random.default_rng(seed).uniform(-1, 1, (sites, 2, 3)) * per_row * 20_000
    values[:, 0, 0] = per_row * 20_000
    encoded = [code.encode({"a": value, "n": np.array([19_999])}) for value in values]
    assert np.abs(encoded).max() <= HALF_RANGE
    total = code.decode(np.mean(encoded, axis=0) * sites)  # Flower gives the mean
    step = 2 * per_row * 20_000 / HALF_RANGE
    assert np.abs(total["a"] - values.sum(axis=0)).max() <= sites * step
    assert total["n"][0] == pytest.approx(19_999 * sites, abs=1e-6)


def test_the_range_widens_by_ten_deviations_of_noise_and_never_clips():
    code = FixedPoint({"a": Part((1,), per_row=1, noise=5.0)}, max_rows=100)
    assert code.decode(code.encode({"a": np.array([-150.0])}))["a"] == -150
    for value in (150.001, np.nan):
        with pytest.raises(RefusalError, match="outside the range"):
            code.encode({"a": np.array([value])})


@pytest.mark.slow
@pytest.mark.parametrize("stage", [None, *Stage.all()])
def test_sites_of_20000_rows_add_up_with_a_drop_out_at_each_stage(
    tmp_path, monkeypatch, network, stage
):
    answers, totals = {}, []

    def answer(node, request, *_):
        site = request.site
        rng = np.random.default_rng(SITES.index(site))
        answers[site] = {
            "counts": rng.multinomial(20_000, [0.91] + [0.01] * 9).astype(float),
            "sums": 20_000 * rng.uniform(-3.9, 3.9, (10, 64)),
            "squares": 20_000 * rng.uniform(0, 256, (10, 64)),
        }
        return answers[site]

    update = Gaussian.update
    monkeypatch.setattr(Node, "_answer", answer)
    monkeypatch.setattr(Gaussian, "update", lambda *a: totals.append(a[3]) or update(*a))
    network.down["site-2"] = stage
    record, _ = run(tmp_path, BAYES, secagg=True)

    left_out = [] if stage in (None, Stage.UNMASK) else ["site-2"]
    assert [(a.round, a.site) for a in record.absences] == [(1, site) for site in left_out]
    assert sorted(answers) == [site for site in SITES if site not in left_out]
    plain = {name: sum(answer[name] for answer in answers.values()) for name in totals[0].arrays}
    np.testing.assert_array_equal(totals[0]["counts"], plain["counts"])
    for name, per_row in (("sums", 16), ("squares", 256)):
        step = 2 * per_row * 1_000_000 / HALF_RANGE
        assert np.abs(totals[0][name] - plain[name]).max() <= 5 * step


@pytest.mark.slow
@pytest.mark.parametrize("stage", Stage.all())
def test_two_of_five_may_drop_out_and_three_are_an_error(tmp_path, network, stage):
    network.down |= dict.fromkeys(SITES[:2], stage)
    stayed = SITES if stage == Stage.UNMASK else SITES[2:]
    secure = run(tmp_path, BAYES, secagg=True)[1]
    assert_same_model(secure, run(tmp_path, BAYES, data={"sites": stayed})[1])
    network.down[SITES[2]] = stage
    with pytest.raises(RunError, match=r"too few sites: round 1 needs 3 .*site-3: gone"):
        run(tmp_path, BAYES, secagg=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [
        ({"data": {"name": "breast-cancer"}}, {"rtol": 1e-4}),
        ({"data": {"name": "enron"}}, {"rtol": 1e-6}),
        ({"data": {"name": "enron", "features": "word2vec"}}, {"atol": 1e-6}),
        ({"strategy": "fedbayes-average"}, {"atol": 1e-6}),
        ({"privacy": {"epsilon": 1.0, "repeatable": True}}, {"rtol": 1e-5}),
    ],
)
def test_naive_bayes_gives_the_same_model_under_masks(tmp_path, tiny_enron, changes, tolerance):
    plain, secure = (parameters(run(tmp_path, BAYES | changes, secagg=s)[1]) for s in (False, True))
    for name in plain:
        np.testing.assert_allclose(secure[name], plain[name], **tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("privacy", [{}, {"epsilon": 1.0, "repeatable": True}])
def test_the_lstm_is_the_same_and_what_one_site_sends_looks_uniform(
    tmp_path, tiny_enron, messages, network, privacy
):
    plain = run(tmp_path, LSTM, rounds=1, privacy=privacy)[1]
    assert any(bares_an_answer(reply) for _, _, reply in network.seen)
    network.seen.clear()
    record, secure = run(tmp_path, LSTM, rounds=1, privacy=privacy, secagg=True)
    assert_same_model(plain, secure, atol=1e-6)
    assert record.encrypted
    for site in record.rounds[0].sites.values():
        assert max(site.bytes_sent, site.bytes_received) < 300_000
        assert site.train_loss is None

    uploads = [reply for _, stage, reply in network.seen if stage == Stage.COLLECT_MASKED_VECTORS]
    assert len(uploads) == 6
    for reply in uploads:
        assert not any(reply.content.array_records.values())
        assert not bares_an_answer(reply)
        assert reply.content["fitres.num_examples"]["num_examples"] == 1
        masked = bytes_to_ndarray(reply.content[RECORD_KEY_CONFIGS][Key.MASKED_PARAMETERS][1])
        assert masked.size == 15_427
        assert stats.kstest(masked / 2**62, "uniform").pvalue > 1e-9
        bits = (masked[:, None] >> np.arange(62)) & 1
        assert np.abs(bits.mean(axis=0) - 0.5).max() < 7 * 0.5 / masked.size**0.5


@pytest.mark.slow
def test_every_mask_on_both_sides_comes_from_the_cipher(tmp_path, monkeypatch, network):
    helpers = {masks: "cipher_masks whole_numbers", shamir: "split combine", keys: "new_pair"}
    calls = {name: [] for names in helpers.values() for name in names.split()}

    def counted(name, real):
        return lambda *a, **k: calls[name].append(a) or real(*a, **k)

    for module, names in helpers.items():
        for name in names.split():
            monkeypatch.setattr(module, name, counted(name, getattr(module, name)))
    monkeypatch.setattr(secaggplus_utils, "np", None)  # Flower's own generator now cannot run
    network.down["site-1"] = Stage.COLLECT_MASKED_VECTORS
    run(tmp_path, BAYES, secagg=True)
    # Four sites add their own mask and four pairwise ones. The server takes off the four own masks,
    # and the four that were shared with the site that left.
    assert len(calls["cipher_masks"]) == 4 * 5 + 4 + 4
    assert min(len(secret) for secret, *_ in calls["cipher_masks"]) >= 32
    assert len(calls["whole_numbers"]) == 4
    assert [len(calls[name]) for name in ("new_pair", "split", "combine")] == [5 * 2, 5 * 2, 5]


def test_masks_depend_on_the_whole_secret():
    # Flower's generator folds these two secrets to the same seed.
    one, other = (
        masks.cipher_masks(secret, 2**62, [(1,), (99,)])
        for secret in (bytes(32), b"\1\0\0\0" * 2 + bytes(24))
    )
    assert not np.isin(np.concatenate(one), np.concatenate(other)).any()
    assert len(set(np.concatenate(one))) == 100


def test_a_value_out_of_range_fails_the_run_although_the_others_are_a_quorum(tmp_path, monkeypatch):
    honest = Gaussian.answer

    def answer(self, question, rows, rng):
        arrays = honest(self, question, rows, rng).arrays
        return Answer(arrays | {"sums": arrays["sums"] + 1e9 * (len(rows) > 380)})

    monkeypatch.setattr(Gaussian, "answer", answer)
    monkeypatch.setattr("flsuite.site.answering.training_rows.training_rows", _one_large_site)
    with pytest.raises(RefusalError, match="site-1 refused: sums is outside the range"):
        run(tmp_path, BAYES, secagg=True)


def _one_large_site(settings, dataset, site, number):
    return dataset.train(site).take(np.zeros(400 if site == "site-1" else 9, int))


def test_a_site_set_to_secure_aggregation_never_answers_unmasked(tmp_path, monkeypatch, network):
    monkeypatch.setattr(apps, "SecureExchange", GridExchange)
    with pytest.raises(RefusalError, match="only under secure aggregation"):
        run(tmp_path, BAYES, secagg=True)
    assert not any(bares_an_answer(reply) for _, _, reply in network.seen)


@pytest.mark.parametrize("kind", ["train", "query", "train.plain"])
def test_no_other_kind_of_message_draws_an_answer(tmp_path, monkeypatch, network, kind):
    def mislabelled(exchange, request):
        content = server.wire.pack_requests([request])[request.site]
        return Message(content, exchange.nodes[request.site], kind)

    def ask(exchange, requests, layout):
        exchange.grid.send_and_receive([mislabelled(exchange, request) for request in requests])
        raise RunError("asked")

    monkeypatch.setattr(server.SecureExchange, "ask", ask)
    with pytest.raises(RunError, match="asked"):
        run(tmp_path, BAYES, secagg=True)
    assert len(network.seen) == 10
    assert not any(bares_an_answer(reply) for _, _, reply in network.seen)


@pytest.mark.slow
def test_a_site_that_leaves_before_it_confirms_the_drop_outs_still_counts(tmp_path, network):
    network.down |= {"site-1": COLLECT, "site-2": guard.CONFIRM}
    secure = run(tmp_path, BAYES, secagg=True)[1]
    assert_same_model(secure, run(tmp_path, BAYES, data={"sites": SITES[1:]})[1])
    network.down["site-3"] = guard.CONFIRM
    with pytest.raises(RunError, match="too few sites"):
        run(tmp_path, BAYES, secagg=True)


@pytest.mark.slow
@pytest.mark.parametrize("stage", [Stage.SETUP, Stage.SHARE_KEYS])
def test_a_private_round_that_starts_again_draws_once(tmp_path, monkeypatch, network, stage):
    answer, drawn = Node._answer, []
    monkeypatch.setattr(
        Node, "_answer", lambda *a: drawn.append((a[1].question.round, a[1].site)) or answer(*a)
    )
    network.down["site-1"] = stage
    run(tmp_path, BAYES, secagg=True, privacy={"epsilon": 1.0})
    assert sorted(drawn) == [(n, site) for n in sorted(dict(drawn)) for site in SITES[1:]]
    sent = [r.content[RECORD_KEY_CONFIGS] for _, now, r in network.seen if now == Stage.SETUP]
    assert len({fields[Key.PUBLIC_KEY_1] for fields in sent}) == len(sent) > 5


@pytest.mark.slow
def test_a_sparse_graph_gives_the_plain_sum_with_drop_outs_at_every_stage(
    tmp_path, monkeypatch, network
):
    monkeypatch.setattr(graph, "_sparse_shares", lambda sites: 11)
    sites = [f"site-{number}" for number in range(1, 17)]
    many = BAYES | {"data": {"name": "digits", "partition": "iid", "clients": 16}}
    network.down |= dict(zip(sites, [*Stage.all()[:3], guard.CONFIRM, Stage.UNMASK], strict=False))
    secure = run(tmp_path, many, secagg=True)[1]
    shared = [r.content[RECORD_KEY_CONFIGS] for _, s, r in network.seen if s == Stage.SHARE_KEYS]
    assert {len(fields[Key.DESTINATION_LIST]) for fields in shared} == {10}
    assert_same_model(secure, run(tmp_path, many, data={"sites": sites[3:]})[1])


def test_a_neighbourhood_that_loses_too_many_is_named_as_the_cause(
    tmp_path, monkeypatch, network, caplog
):
    monkeypatch.setattr(graph, "_sparse_shares", lambda sites: 5)
    network.down |= dict.fromkeys(SITES[:2], COLLECT)
    with pytest.raises(RunError, match="too few sites"):
        run(tmp_path, BAYES, secagg=True, data={"partition": "iid", "clients": 6})
    assert "4 of every 5 neighbouring sites: set quorum" in caplog.text


def rewrite(message, record, change):
    """Change a record of this message alone, although others may share it."""
    fields = dict(message.content[record])
    message.content = RecordDict({**message.content, record: ConfigRecord(fields | change(fields))})


def forwarding(*places):
    lists = Key.SOURCE_LIST, Key.CIPHERTEXT_LIST
    return lambda terms: {key: [terms[key][place] for place in places] for key in lists}


def calling_dead(*places):
    def change(terms):
        nodes = sorted(terms[Key.ACTIVE_NODE_ID_LIST] + terms[Key.DEAD_NODE_ID_LIST])
        dead = [nodes[place] for place in places]
        active = [node for node in nodes if node not in dead]
        return {Key.ACTIVE_NODE_ID_LIST: active, Key.DEAD_NODE_ID_LIST: dead}

    return change


def replies_of(network, site, stage):
    return [r for who, now, r in network.seen if (who, now) == (site, stage) and r.has_content()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "change", "message"),
    [
        (Stage.SETUP, lambda _: {Key.THRESHOLD: 2}, "too few sites"),
        (Stage.SETUP, lambda _: {Key.SAMPLE_NUMBER: 2, Key.SHARE_NUMBER: 2}, "too few sites"),
        (Stage.SETUP, lambda _: {Key.SAMPLE_NUMBER: 9, Key.SHARE_NUMBER: 9}, "more sites"),
        (Stage.SETUP, lambda _: {Key.SHARE_NUMBER: 3}, "other neighbourhoods"),
        (Stage.SETUP, lambda _: {Key.CLIPPING_RANGE: 8.0}, "another range"),
        (Stage.SHARE_KEYS, lambda _: {"99": [bytes(32), b"1" * 32]}, "other keys"),
        (Stage.SHARE_KEYS, lambda _: {Key.STAGE: COLLECT}, "out of order"),
        (COLLECT, forwarding(0, 0, 0, 0), "each neighbour once"),
        (COLLECT, forwarding(0, 1), "each neighbour once"),
        (COLLECT, forwarding(0, 1, 2, 3, 3), "each neighbour once"),
        (COLLECT, lambda t: {Key.CIPHERTEXT_LIST: t[Key.CIPHERTEXT_LIST][::-1]}, "another roster"),
        (Stage.UNMASK, lambda t: {Key.DEAD_NODE_ID_LIST: t[Key.ACTIVE_NODE_ID_LIST]}, "both"),
        (Stage.UNMASK, calling_dead(1), "other drop-outs"),
        (
            Stage.UNMASK,
            lambda t: {Key.ACTIVE_NODE_ID_LIST: t[Key.ACTIVE_NODE_ID_LIST][:1] * 5},
            "other drop-outs",
        ),
    ],
)
def test_a_site_refuses_terms_that_would_bare_its_answer(tmp_path, network, stage, change, message):
    def tamper(site, now, sent):
        if (site, now) == ("site-1", stage):
            rewrite(sent, RECORD_KEY_CONFIGS, change)

    network.tamper = tamper
    with pytest.raises(RefusalError, match=f"site-1 refused.*{message}"):
        run(tmp_path, BAYES, secagg=True)
    assert not replies_of(network, "site-1", stage)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "change", "message"),
    [
        (Stage.SHARE_KEYS, lambda f, _: {"roster": f["roster"][:-72]}, "leaves out"),
        (
            Stage.SHARE_KEYS,
            lambda f, _: {"roster": f["roster"][:-64] + f["roster"][8:72]},
            "repeats",
        ),
        (guard.CONFIRM, lambda _, nodes: {"dead": nodes[2:]}, "too few sites"),
        (guard.CONFIRM, lambda _, nodes: {"dead": nodes[:1]}, "names this site"),
        (guard.CONFIRM, lambda *_: {"dead": [99]}, "stranger"),
        (guard.CONFIRM, lambda _, nodes: {"dead": nodes[3:]}, "other drop-outs"),
        (Stage.UNMASK, lambda f, _: {key: f[key][:1] * 3 for key in f}, "too few sites confirm"),
    ],
)
def test_a_site_refuses_false_rosters_and_drop_outs(tmp_path, network, stage, change, message):
    nodes = [internals.SERVER_NODE_ID + number for number in range(1, 6)]

    def tamper(site, now, sent):
        if (site, now) == ("site-1", stage):
            rewrite(sent, guard.RECORD, lambda fields: change(fields, nodes))

    network.tamper, network.down["site-5"] = tamper, COLLECT
    with pytest.raises(RefusalError, match=f"site-1 refused.*{message}"):
        run(tmp_path, BAYES, secagg=True)
    assert not replies_of(network, "site-1", Stage.UNMASK)


def test_sites_that_are_told_of_different_drop_outs_give_no_shares(tmp_path, network):
    """Each list leaves a quorum, but together they name three of the five sites."""
    dead = dict(zip(SITES, [(2, 3), (2, 4), (3, 4), (2, 4)], strict=False))

    def tamper(site, stage, sent):
        if stage == guard.CONFIRM:
            nodes = [internals.SERVER_NODE_ID + 1 + place for place in dead[site]]
            rewrite(sent, guard.RECORD, lambda _: {"dead": nodes})
        elif stage == Stage.UNMASK:
            rewrite(sent, RECORD_KEY_CONFIGS, calling_dead(*dead[site]))

    network.tamper, network.down["site-5"] = tamper, COLLECT
    with pytest.raises(RefusalError, match="too few sites confirm"):
        run(tmp_path, BAYES, secagg=True)
    assert not any(replies_of(network, site, Stage.UNMASK) for site in SITES)


def test_sites_that_are_told_of_different_quorums_do_not_answer(tmp_path, network):
    def tamper(site, stage, sent):
        if (site, stage) == ("site-1", Stage.SETUP):
            nodes = apps._nodes.items()
            node = next(node for (_, id_), node in nodes if id_ == sent.metadata.dst_node_id)
            node.settings = node.settings.model_copy(update={"quorum": 4})
            rewrite(sent, RECORD_KEY_CONFIGS, lambda _: {Key.THRESHOLD: 4})

    network.tamper = tamper
    with pytest.raises(RefusalError, match="another roster or quorum"):
        run(tmp_path, BAYES, secagg=True)
    assert not any(replies_of(network, site, COLLECT) for site in SITES)


@pytest.mark.slow
@pytest.mark.parametrize("stage", Stage.all()[1:])
def test_no_stage_is_served_twice(tmp_path, monkeypatch, network, stage):
    send = GridExchange.send

    def twice(exchange, messages, outcome):
        if any(stage_of(message) == stage for message in messages.values()):
            send(exchange, messages, outcome)
        return send(exchange, messages, outcome)

    monkeypatch.setattr(GridExchange, "send", twice)
    with pytest.raises(RefusalError, match="out of order, or twice"):
        run(tmp_path, BAYES, secagg=True)
    assert len(replies_of(network, "site-1", stage)) == 1


def test_a_round_is_not_summed_again_without_one_site(tmp_path, monkeypatch, network):
    ask = server.SecureExchange.ask

    def with_and_without(exchange, requests, layout):
        ask(exchange, requests, layout)
        return ask(exchange, requests[1:], layout)

    monkeypatch.setattr(server.SecureExchange, "ask", with_and_without)
    with pytest.raises(RefusalError, match=r"round \S+ twice"):
        run(tmp_path, BAYES, secagg=True)
    assert [len(replies_of(network, site, COLLECT)) for site in SITES] == [1] * 5


def test_another_name_for_training_does_not_lead_past_the_masks(tmp_path, network):
    """Flower routes "train.default" as "train", but its mod masks only the latter."""

    def tamper(site, stage, sent):
        if stage == COLLECT:
            sent.metadata.message_type = "train.default"

    network.tamper = tamper
    with pytest.raises(RefusalError, match="only under secure aggregation"):
        run(tmp_path, BAYES, secagg=True)
    assert not any(replies_of(network, site, COLLECT) for site in SITES)
