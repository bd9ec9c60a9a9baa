"""The masks themselves, and what a site does when the server lies."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from hypothesis import given
from hypothesis import strategies as st
from privacy.sites import approve, patients, study, write_table
from promises.stored import SECOND, restore
from runs import settings_of
from scipy import stats

from flclassificationdata.errors import RefusalError, RunError
from flclassificationdata.prepared import shards
from flsuite.classifier import Question
from flsuite.data.loading import load_dataset
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.privacy.pairwise_masks import Masker, unmask
from flsuite.protocol.messages import Request
from flsuite.protocol.roster import MASKED, Member
from flsuite.settings import FaultSettings
from flsuite.site.answering import identity_key
from flsuite.site.answering.masking import MaskingSite
from flsuite.site.answering.node import Node
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger import sums
from flsuite.site.ledger.budget import charges

STUDY = {
    "data": {"name": "digits", "clients": 4},
    "model": {"name": "logistic"},
    "secagg": "pairwise",
}
SITES = A, B, C, D = [f"site-{number}" for number in (1, 2, 3, 4)]
SHARED = {"epsilon": 1.0, "noise": "shared"}


def maskers(count):
    return [Masker(X25519PrivateKey.generate()) for _ in range(count)]


def masked(sites, values, terms=b"terms"):
    return [
        site.mask(own, [other.public for other in sites if other is not site], terms)
        for site, own in zip(sites, values, strict=True)
    ]


@given(st.integers(2, 6), st.sampled_from([1, 2, 7, 2**15 - 1, 2**15, 70_000]), st.integers(0, 99))
def test_masks_cancel_and_the_sum_wraps_around(count, size, seed):
    values = np.random.default_rng(seed).integers(-(2**63), 2**63, (count, size))
    np.testing.assert_array_equal(unmask(masked(maskers(count), values)), values.sum(axis=0))


def test_a_mask_is_one_key_stream_from_the_pairs_secret():
    keys = [X25519PrivateKey.generate() for _ in range(2)]
    low, high = sorted(map(Masker, keys), key=lambda site: site.public)
    info = b"flsuite pairwise mask 1" + low.public + high.public + b"terms"
    key = HKDF(hashes.SHA256(), 16, None, info).derive(keys[0].exchange(keys[1].public_key()))
    stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor().update(bytes(8 * 70_001))
    assert masked([low, high], np.zeros((2, 70_000), np.int64))[0].tobytes() == stream


def test_a_missing_or_damaged_vector_is_noticed():
    vectors = masked(maskers(3), np.ones((3, 5), np.int64))
    assert unmask(vectors[:2]) is None
    vectors[1][3] ^= 1
    assert unmask(vectors) is None


class Sites:
    """Four sites of a rehearsal, and the test as their server."""

    def __init__(self, folder, **changes):
        self.folder, self.edition = folder, ""
        self.prepare(**changes)
        self.sites = {name: self.start(name) for name in SITES}
        self.meet()
        self.node = self.sites[A].node
        self.number = min(self.node.plan.steps)
        state = self.node.plan.classifier.start(np.random.default_rng(0))
        self.question = self.node.plan.steps[self.number].question(state, self.number)

    def prepare(self, **changes):
        self.settings = settings_of(STUDY, **changes)
        dataset = load_dataset(self.settings)
        for name in SITES:
            shards.write_for_site(self.folder / name / "data", dataset, name)

    def policy(self, name):
        state = self.folder / name
        return Policy(site=name, path=str(state / "data"), ledger_dir=str(state))

    def start(self, name, **changes):
        node = Node(self.settings.model_copy(update=changes), 0, 1, self.policy(name), self.folder)
        return MaskingSite(node, name, self.folder)

    def meet(self):
        self.members = {name: site.introduce() for name, site in self.sites.items()}

    def ask(self, name, roster=SITES, question=None, **members):
        roster = {site: self.members[site] for site in roster} | members
        step = self.node.plan.sequence[0].name
        request = Request(name, step, question or self.question, edition=self.edition)
        return self.sites[name].serve(request, roster).answer[MASKED]

    def total(self):
        return unmask([self.ask(name) for name in SITES])


class Clinics(Sites):
    """Four real sites, which have approved a private study and each other's keys."""

    def prepare(self, **changes):
        self.settings = study({"sites": SITES}, **changes)
        keys = {name: identity_key.public_key(self.folder / name) for name in SITES}
        for name in SITES:
            write_table(self.folder / name, patients())
            approve(self.settings, self.policy(name), keys, budget=10)
        self.edition = "first"

    def policy(self, name):
        state = self.folder / name
        return Policy(site=name, path=str(state / "t.csv"), ledger_dir=str(state))

    def restart(self, name, rows):
        write_table(self.folder / name, rows)
        self.sites[name] = self.start(name)
        self.meet()


@pytest.fixture
def sites(tmp_path):
    return Sites(tmp_path)


def looks_uniform(vector):
    return stats.chisquare(np.bincount(vector.view(np.uint8), minlength=256)).pvalue > 1e-9


def test_the_sum_is_the_plain_sum_and_no_smaller_set_of_messages_shows_anything(sites):
    vectors = [sites.ask(name) for name in SITES]
    step, question = sites.node.plan.steps[sites.number], sites.question
    code = FixedPoint.of(step.layout(question), sites.settings)
    dataset = load_dataset(sites.settings)
    answers = [step.answer(question, dataset.train(name), None).arrays for name in SITES]
    for name, total in code.decode(unmask(vectors)).items():
        np.testing.assert_allclose(total, sum(answer[name] for answer in answers), atol=1e-3)
    assert not looks_uniform(code.encode(answers[0]))
    assert all(map(looks_uniform, [*vectors, vectors[0] + vectors[1], sum(vectors[1:])]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "lie", ["question", "settings", "signed zero", "roster", "nonce", "edition"]
)
def test_masks_do_not_cancel_if_one_site_is_told_something_else(sites, lie):
    told = {}
    if lie == "question":
        told["question"] = replace(
            sites.question, arrays={"x": np.ones(1), **sites.question.arrays}
        )
    elif lie == "settings":
        sites.sites[A] = sites.start(A, deadline=1.0)
        sites.meet()
    elif lie == "signed zero":  # equal to the default, and yet another run in a ledger
        sites.sites[A] = sites.start(A, faults=FaultSettings(dropout=-0.0))
        sites.meet()
    elif lie == "roster":
        told["roster"] = [A, B, C]
    elif lie == "edition":
        sites.edition = "another"
    else:
        told[B] = sites.members[B]._replace(nonce="0")
    first, sites.edition = sites.ask(A, **told), ""
    vectors = [first, *(sites.ask(name) for name in (B, C, D))]
    assert unmask(vectors) is None
    assert looks_uniform(sum(vectors))


@pytest.mark.parametrize("privacy", [{}, SHARED])
def test_a_round_is_answered_for_one_roster_also_after_a_restart(tmp_path, privacy):
    sites = Sites(tmp_path, privacy=privacy)
    total = sites.total()
    sites.sites = {name: sites.start(name) for name in SITES}
    sites.meet()
    for name in (A, B, C):
        with pytest.raises(RefusalError, match="answered for other sites"):
            sites.ask(name, [A, B, C])
    np.testing.assert_array_equal(sites.total(), total)


def test_two_processes_of_a_site_answer_a_round_once_between_them(sites):
    other = sites.start(A)
    sites.ask(A)
    sites.sites[A] = other
    for roster, message in [(SITES, "used only once"), ([A, B, C], "answered for other sites")]:
        with pytest.raises(RefusalError, match=message):
            sites.ask(A, roster)


def test_a_stored_share_is_not_given_for_another_study_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.setattr("flsuite.site.ledger.account.run_name", lambda *_, **__: "the same")
    sites = Sites(tmp_path, privacy=SHARED)
    first = sites.total()
    sites.sites = {name: sites.start(name, deadline=1.0) for name in SITES}
    sites.meet()
    assert (sites.total() != first).any()


@pytest.mark.slow
def test_a_new_row_at_one_site_gets_no_second_sum_with_the_others_old_shares(tmp_path):
    clinics = Clinics(tmp_path, privacy=SHARED)
    first = clinics.total()
    clinics.restart(B, patients(61))
    with pytest.raises(RefusalError, match="before this site's data changed"):
        clinics.total()
    clinics.restart(B, patients())
    np.testing.assert_array_equal(clinics.total(), first)


@pytest.mark.slow
def test_a_new_edition_has_new_shares_from_every_site_and_each_pays_for_it(tmp_path):
    clinics = Clinics(tmp_path, privacy=SHARED)
    clinics.total()
    clinics.restart(B, patients(61))
    clinics.edition = "second"
    assert clinics.total() is not None
    assert [len(charges(clinics.policy(name))) for name in SITES] == [2] * 4


@pytest.mark.slow
def test_with_each_sites_own_noise_a_study_is_answered_again_from_new_rows(tmp_path):
    clinics = Clinics(tmp_path)
    first = clinics.total()
    clinics.restart(B, patients(61))
    assert (clinics.total() != first).any()
    assert [len(charges(clinics.policy(name))) for name in SITES] == [1, 2, 1, 1]


def test_no_mask_is_used_twice(sites):
    first = sites.ask(A)
    with pytest.raises(RefusalError, match="used only once"):
        sites.ask(A)
    (sites.folder / A / sums.FILE_NAME).unlink()
    with pytest.raises(RunError, match="has changed since the run began"):
        sites.ask(A)
    sites.members[A] = sites.sites[A].introduce()  # the server replays all the others' nonces
    assert looks_uniform(sites.ask(A) - first)


def test_a_nonce_outlasts_a_later_contact_and_each_gives_masks_of_its_own(sites):
    earlier = sites.members
    sites.meet()
    vectors = [sites.ask(name) for name in SITES]
    sites.members = earlier
    again = [sites.ask(name) for name in SITES]
    np.testing.assert_array_equal(unmask(again), unmask(vectors))
    assert looks_uniform(again[0] - vectors[0])


def test_a_record_of_sums_of_format_1_keeps_its_rosters_and_none_of_its_nonces(tmp_path):
    record = sums.SumsRecord(
        restore("deployment", tmp_path, SECOND) / "sites/north/state/sums.sqlite", True
    )

    def stored(*queries):
        with closing(sqlite3.connect(record.path)) as book:
            return [book.execute(query).fetchall() for query in queries]

    version, rosters = "PRAGMA user_version", "SELECT * FROM rosters"
    before, answered, contacts = stored(version, rosters, "SELECT nonce FROM contacts")
    assert before == [(1,)]
    nonce, first = record.new_nonce(), sums.Sum(*answered[0])
    assert stored(version, rosters) == [[(sums.FORMAT,)], answered]
    with pytest.raises(RefusalError, match="answered for other sites"):
        record.enter(replace(first, roster="others"), nonce)
    with pytest.raises(RefusalError, match="before this site's data changed"):
        record.enter(replace(first, data="more rows"), nonce)
    with pytest.raises(RunError, match="has changed since the run began"):
        record.enter(first, *contacts[0])
    record.enter(first, nonce)


@pytest.mark.slow
def test_a_roster_that_the_server_made_up_gets_nothing_and_spends_nothing(tmp_path):
    sites = Clinics(tmp_path, quorum=3)
    servers = Member(maskers(1)[0].public.hex(), "0")
    for roster, members, message in [
        ([A, B], {"ghost": servers}, "ghost, which does not train"),
        (SITES, {B: servers}, f"key for {B} is not the one that was approved"),
        (SITES, {B: sites.members[C]}, f"key for {B} is not the one that was approved"),
        ([B, C, D], {}, "lacks this site's own key"),
        ([A, B], {}, "at least 3 sites"),
        ([A], {}, "at least 3 sites"),
    ]:
        with pytest.raises(RefusalError, match=message):
            sites.ask(A, roster, **members)
    with pytest.raises(RefusalError, match=r"no step .* in round 999"):
        sites.ask(A, question=Question(999, {}))
    assert not charges(sites.policy(A))
    assert sites.total() is not None


@pytest.mark.parametrize("changes", [{"quorum": 4}, {"privacy": SHARED | {"colluders": 3}}])
def test_the_least_size_follows_the_quorum_and_the_colluders(tmp_path, changes):
    with pytest.raises(RefusalError, match="at least 4 sites"):
        Sites(tmp_path, **changes).ask(A, [A, B, C])


@pytest.mark.slow
def test_a_site_that_was_away_at_the_approval_is_refused_until_its_key_is_approved(tmp_path):
    clinics = Clinics(tmp_path, quorum=3)
    keys = {name: member.key for name, member in clinics.members.items() if name != D}
    approve(clinics.settings, clinics.policy(A), keys)
    clinics.restart(A, patients())
    with pytest.raises(RefusalError, match=f"key for {D} is not the one that was approved"):
        clinics.ask(A)
    assert looks_uniform(clinics.ask(A, [A, B, C]))


@pytest.mark.slow
def test_a_site_that_has_lost_its_identity_key_is_in_no_sum(tmp_path):
    clinics = Clinics(tmp_path)
    (tmp_path / A / identity_key.KEY_FILE).unlink()
    clinics.restart(A, patients())
    for name in (A, B):
        with pytest.raises(RefusalError, match=f"key for {A} is not the one that was approved"):
            clinics.ask(name)
