"""Notices results or messages that have changed under the same number.

revisions.json holds what small runs gave under each classifier's revision, and what the messages
held under each protocol. Its figures are not right in themselves: they only may not move. After a
deliberate change, raise `Family.revision` or `PROTOCOL`, and run this file with FLSUITE_RECORD=1.
That adds the new number's entry, and never replaces one.
"""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import pytest
from data_fixtures import write_tiny_mnist
from mailbox_fixtures import HAM_WORDS, SPAM_WORDS, write_tiny_enron
from outcome_fixtures import KEYS, RANGES
from outcome_fixtures import study as study_of
from promises.made_up import write_word_pieces
from record_fixtures import tally_of
from runs import TORCH, run
from trials import trial

from flsuite.classifier import Question, family, registered
from flsuite.flower import wire
from flsuite.outcomes.tally import packed
from flsuite.protocol import messages
from flsuite.protocol.messages import StepName
from flsuite.site.answering.node import Node

FILE = Path(__file__).with_name("revisions.json")
DIGITS = {"data": {"name": "digits", "clients": 2}, "rounds": 2}
MAIL = {"data": {"name": "enron", "clients": 2}, "rounds": 2}
HEAD = {"weights": "random", "frozen": True, "size": 16}
IMAGES = {"data": {"name": "mnist", "clients": 2, "partition": "iid"}, "rounds": 2, "model": HEAD}
PRIVATE = {"privacy": {"epsilon": 2000.0, "repeatable": True}}
LOCAL_STEPS = {"privacy": PRIVATE["privacy"] | {"updates": "local"}}
VECTORS = {"data": MAIL["data"] | {"features": "word2vec"}}
SUMMED = {"privacy": {"epsilon": 10.0, "repeatable": True, "updates": "summed"}}
SHARED = {"privacy": {"epsilon": 10.0, "repeatable": True, "noise": "shared"}}
TFIDF = {"data": MAIL["data"] | {"features": "tfidf", "buckets": 256}, "rounds": 2}
PIECES = {"features": "subwords", "vectors": "pieces", "dimensions": 8}
SUBWORDS = {"data": MAIL["data"] | PIECES, "rounds": 2}
SMALL = {"model": {"trees": 4, "depth": 4}}
NEWTON = {"data": {"name": "breast-cancer", "clients": 2}, "strategy": "newton", "rounds": 4}
FEDAVG = DIGITS | {"strategy": "fedavg"}
BOOSTED = {"model": {"trees": 6, "batch": 2, "depth": 2}}
NUMBER, COUNT, SURVIVAL = (
    {
        "data": {"path": f"{kind}.csv", "site": "site", "ranges": [RANGES.get(kind, "age=0..99")]}
        | keys
    }
    for kind, keys in KEYS.items()
)
ANALYSES = [
    {"name": model, "model": model, "formula": formula}
    for model, formula in {
        "describe": "~ age + stage | arm",
        "linear": "weight ~ arm",
        "logistic": "ill ~ arm",
        "poisson": "falls ~ arm",
        "cox": "Surv(weeks, died) ~ arm",
        "kaplan-meier": "Surv(weeks, died) ~ arm + strata(site)",
    }.items()
]
STUDIES = {
    "lstm": [MAIL, MAIL | VECTORS | LOCAL_STEPS],
    "naive-bayes": [DIGITS, MAIL, DIGITS | PRIVATE, DIGITS | {"strategy": "fedbayes-average"}],
    "logistic": [FEDAVG, MAIL, DIGITS | LOCAL_STEPS, DIGITS | {"strategy": "fedavgm"}],
    "linear": [NUMBER, NUMBER | SUMMED, COUNT | {"secagg": "pairwise"}, SURVIVAL],
    "boosting": [DIGITS | BOOSTED, DIGITS | BOOSTED | PRIVATE, DIGITS | BOOSTED | SHARED],
    "forest": [DIGITS | {"model": SMALL["model"] | {"shrinkage": 0}}, DIGITS | SMALL | PRIVATE],
    "resnet18": [IMAGES, IMAGES | {"strategy": "exact"}],
    "mobilenet-v3-small": [IMAGES],
    "torch": [DIGITS | {"model": TORCH}, DIGITS | {"model": TORCH} | SUMMED],
    "analyses": [{"data": {"path": "trial.csv"}, "model": {"analyses": ANALYSES}}],
    "secureboost": [{"model": {"trees": 2, "encrypt": False}}],
    # An entry is never replaced, so studies that came later have a subject of their own.
    "logistic summed": [DIGITS | SUMMED | {"rounds": 10}, TFIDF | SUMMED],  # ten are calibrated
    "logistic shared": [DIGITS | SHARED, TFIDF | SHARED],
    "logistic odds ratios": [
        NEWTON,
        NEWTON | {"secagg": "pairwise", "model": {"site_intercepts": True}},
    ],
    "logistic optimum": [DIGITS, NEWTON | {"strategy": "optimum", "secagg": "pairwise"}],
    "naive-bayes shared": [DIGITS | SHARED],
    "logistic tfidf": [TFIDF | {"model": {"penalty": 1e-12}}],  # which keeps to the plain loss
    "logistic rare words": [TFIDF],
    "forest shrunk": [
        DIGITS | {"model": {"trees": 4}},
        DIGITS | {"model": {"shrinkage": 4, "depth": 2}},
    ],
    "forest shared": [DIGITS | SMALL | SHARED],
    "lstm summed": [MAIL | VECTORS | SUMMED],
    "lstm shared": [MAIL | VECTORS | SHARED],
    "lstm subwords": [SUBWORDS, SUBWORDS | SHARED],
    "boosting numbers": [NUMBER | BOOSTED, COUNT | BOOSTED, COUNT | BOOSTED | SHARED],
    "torch numbers": [own | {"model": TORCH, "rounds": 2} for own in (NUMBER, COUNT | SUMMED)],
    "forest subwords": [SUBWORDS | SMALL],
}
BUILT_IN = {name for name, point in registered().items() if point.dist.name == "flsuite"}


def recorded(subject, number, now):
    known = json.loads(FILE.read_text())
    if os.environ.get("FLSUITE_RECORD"):
        known.setdefault(subject, {}).setdefault(str(number), now)
        FILE.write_text(json.dumps(known, indent=1, sort_keys=True) + "\n")
    assert str(number) in known.get(subject, {}), "a new number: record it with FLSUITE_RECORD=1"
    return known[subject][str(number)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    write_tiny_enron(folder)
    write_tiny_mnist(folder)
    write_word_pieces(folder / PIECES["vectors"], [*HAM_WORDS, *SPAM_WORDS])
    for outcome in KEYS:
        study_of(folder, outcome)
    trial().to_csv(folder / "trial.csv", index=False)
    a, b = rng.normal(size=(2, 120)).round(2)
    holder = [f"{i},{a[i]},{int(a[i] > b[i])}" for i in range(120)]
    (folder / "holder.csv").write_text("\n".join(["id,a,label", *holder]))
    (folder / "partner.csv").write_text("\n".join(["id,b", *(f"{i},{b[i]}" for i in range(120))]))
    return folder


def losses_of(record):
    if record.analyses:
        return [own.table.deviance for own in record.analyses if hasattr(own.table, "deviance")]
    return [record.scores.c_index or record.scores.loss]


def eigh_with_fixed_signs(matrix, eigh=np.linalg.eigh, **options):
    """Word vectors are whitened along these axes, whose signs each processor chooses for itself."""
    values, axes = eigh(matrix, **options)
    return values, axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])


@pytest.mark.slow
@pytest.mark.parametrize("subject", sorted(BUILT_IN | STUDIES.keys()))
def test_a_classifier_that_has_changed_has_a_new_revision(tmp_path, monkeypatch, data, subject):
    monkeypatch.chdir(data)
    monkeypatch.setenv("FLSUITE_DATA", str(data))
    monkeypatch.setenv("FLSUITE_CACHE", str(data / "cache"))  # other tests' vectors have any signs
    monkeypatch.setattr(np.linalg, "eigh", eigh_with_fixed_signs)
    name, serve, arrays = subject.split()[0], Node.serve, set()

    def overheard(node, request, *masked):
        reply = serve(node, request, *masked)
        for kind, named in (("question", request.question.arrays), ("answer", reply.answer or {})):
            arrays.update(
                f"{kind} {key} {array.dtype}/{array.ndim}" for key, array in named.items()
            )
        return reply

    monkeypatch.setattr(Node, "serve", overheard)
    parties = {"data": {"parties": [str(data / "holder.csv"), str(data / "partner.csv")]}}
    runs = (
        run(tmp_path, parties | own, model={"name": name}, device="cpu") for own in STUDIES[subject]
    )
    losses = [loss for record, _ in runs for loss in losses_of(record)]
    now = {"losses": losses, "arrays": ", ".join(sorted(arrays))}
    then = recorded(subject, family(name).revision, now)
    assert now["arrays"] == then["arrays"], "its messages have changed: raise its revision"
    # Word vectors and networks round differently from one processor to the next.
    tolerance = 2e-2 if name in ("lstm", "torch", "resnet18", "mobilenet-v3-small") else 1e-4
    assert losses == pytest.approx(then["losses"], rel=tolerance), "raise its revision"


def test_messages_that_have_changed_have_a_new_protocol():
    def fields(kind):
        if dataclasses.is_dataclass(kind):
            return " ".join(field.name for field in dataclasses.fields(kind))
        return " ".join(f"{key}:{spec.annotation}" for key, spec in kind.model_fields.items())

    def layout(content):
        return {record: sorted(values) for record, values in content.items()}

    counts = tally_of(np.log([[0.9, 0.1], [0.3, 0.7]]), np.array([0, 1]), 64)
    asked = messages.Request("a", StepName.TRAINING, Question(1, {}), StepName.PROGRESS)
    request = wire.pack_requests([asked])["a"]
    kinds = ["Greeting", "Request", "Reply", "Meters", "SiteData", "PartyData"]
    now = {kind: fields(getattr(messages, kind)) for kind in kinds} | {
        "steps": " ".join(StepName),
        "request": [layout(request), request["request"]["header"]],
        "reply": layout(wire.pack_reply(messages.Reply({}, counts, messages.Meters()))),
        "tally": [sorted(packed(counts)), np.flatnonzero(counts["odds"]).tolist()],
    }
    assert now == recorded("protocol", messages.PROTOCOL, now), "raise PROTOCOL"
