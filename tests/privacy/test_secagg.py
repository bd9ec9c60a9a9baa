import numpy as np
import pytest
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.common import bytes_to_ndarray
from flwr.common.secure_aggregation import secaggplus_utils
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from hypothesis import given
from hypothesis import strategies as st
from runs import BAYES, LSTM, assert_same_model, parameters, run, settings_of
from scipy import stats

from fl_naivebayes.model import Gaussian
from flsuite.classifier import Answer, Part
from flsuite.flower import apps, masks, secagg_server
from flsuite.flower.exchange import GridExchange
from flsuite.flower.inprocess import InProcessGrid
from flsuite.privacy.fixedpoint import HALF_RANGE, FixedPoint
from flsuite.privacy.policy import Policy
from flsuite.protocol import RefusalError, RunError
from flsuite.site import Node

SITES = [f"site-{number}" for number in range(1, 6)]


@pytest.fixture
def network(monkeypatch):
    """Records all traffic. `network.down[site]` is the stage from which a site does not reply."""
    deliver = InProcessGrid._deliver

    def tapped(grid, message):
        site = f"site-{grid.get_node_ids().index(message.metadata.dst_node_id) + 1}"
        stage = message.content.get(RECORD_KEY_CONFIGS, {}).get(Key.STAGE)
        if stage and tapped.down.get(site) == stage:
            return Message(Error(5, "gone"), reply_to=message)
        tapped.tamper(stage, message)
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


@pytest.mark.parametrize("stage", [None, *Stage.all()])
def test_sites_of_20000_rows_add_up_with_a_drop_out_at_each_stage(
    tmp_path, monkeypatch, network, stage
):
    answers, totals = {}, []

    def answer(node, site, question, meters):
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


@pytest.mark.parametrize("stage", Stage.all())
def test_two_of_five_may_drop_out_and_three_are_an_error(tmp_path, network, stage):
    network.down |= dict.fromkeys(SITES[:2], stage)
    stayed = SITES if stage == Stage.UNMASK else SITES[2:]
    secure = run(tmp_path, BAYES, secagg=True)[1]
    assert_same_model(secure, run(tmp_path, BAYES, data={"sites": stayed})[1])
    network.down[SITES[2]] = stage
    with pytest.raises(RunError, match=r"too few sites: round 1 needs 3 .*site-3: gone"):
        run(tmp_path, BAYES, secagg=True)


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


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 1.0, "repeatable": True}])
def test_the_lstm_is_the_same_and_what_one_site_sends_looks_uniform(
    tmp_path, tiny_enron, network, privacy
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


def test_every_mask_on_both_sides_comes_from_the_cipher(tmp_path, monkeypatch, network):
    calls = {"cipher_masks": [], "whole_numbers": [], "_this_thread": []}

    def counted(name, real):
        return lambda *a, **k: calls[name].append(a) or real(*a, **k)

    for name in calls:
        monkeypatch.setattr(masks, name, counted(name, getattr(masks, name)))
    monkeypatch.setattr(secaggplus_utils, "np", None)  # Flower's own generator now cannot run
    network.down["site-1"] = Stage.COLLECT_MASKED_VECTORS
    run(tmp_path, BAYES, secagg=True)
    # Four sites add their own mask and four pairwise ones. The server takes off the four own masks,
    # and the four that were shared with the site that left.
    assert len(calls["cipher_masks"]) == 4 * 5 + 4 + 4
    assert min(len(secret) for secret, *_ in calls["cipher_masks"]) >= 32
    assert len(calls["whole_numbers"]) == 4
    assert len(calls["_this_thread"]) == 5 * 2 + 5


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
    monkeypatch.setattr(Node, "_training_rows", _one_large_site(Node._training_rows))
    with pytest.raises(RefusalError, match="site-1 refused: sums is outside the range"):
        run(tmp_path, BAYES, secagg=True)


def _one_large_site(real):
    return lambda node, site: real(node, site).take(np.zeros(400 if site == "site-1" else 9, int))


def test_a_site_set_to_secure_aggregation_never_answers_unmasked(tmp_path, monkeypatch, network):
    monkeypatch.setattr(apps, "SecureExchange", GridExchange)
    with pytest.raises(RefusalError, match="only under secure aggregation"):
        run(tmp_path, BAYES, secagg=True)
    assert not any(bares_an_answer(reply) for _, _, reply in network.seen)
    with pytest.raises(RefusalError, match="only under secure aggregation"):
        Node(settings_of(BAYES), 0, 5, Policy.of({"secagg": True}), tmp_path)


@pytest.mark.parametrize("kind", ["evaluate", "query", "train.plain"])
def test_no_other_kind_of_message_draws_an_answer(tmp_path, monkeypatch, network, kind):
    def mislabelled(exchange, request):
        content = secagg_server.wire.pack_requests([request])[request.site]
        return Message(content, exchange.nodes[request.site], kind)

    def ask(exchange, requests, layout):
        exchange.grid.send_and_receive([mislabelled(exchange, request) for request in requests])
        raise RunError("asked")

    monkeypatch.setattr(secagg_server.SecureExchange, "ask", ask)
    with pytest.raises(RunError, match="asked"):
        run(tmp_path, BAYES, secagg=True)
    assert len(network.seen) == 10
    assert not any(bares_an_answer(reply) for _, _, reply in network.seen)


@pytest.mark.parametrize(
    ("stage", "terms", "message"),
    [
        (Stage.SETUP, lambda _: {Key.THRESHOLD: 2}, "too few sites"),
        (Stage.SETUP, lambda _: {Key.CLIPPING_RANGE: 8.0}, "another range"),
        (Stage.UNMASK, lambda t: {Key.DEAD_NODE_ID_LIST: t[Key.ACTIVE_NODE_ID_LIST]}, "both"),
    ],
)
def test_a_site_refuses_terms_that_would_bare_its_answer(tmp_path, network, stage, terms, message):
    def tamper(now, sent):
        if now == stage:
            own = dict(sent.content[RECORD_KEY_CONFIGS])
            sent.content = RecordDict({RECORD_KEY_CONFIGS: ConfigRecord(own | terms(own))})

    network.tamper = tamper
    with pytest.raises(RefusalError, match=message):
        run(tmp_path, BAYES, secagg=True)
