import numpy as np
import pytest
from party_fixtures import assert_same_trees, parts, person, study_of, write_parties
from runs import run, settings_of
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import confusion_matrix, roc_auc_score

import flsuite
from flclassificationdata.prepared.vertical import read_party
from flclassificationdata.seeds import stream
from flclassificationdata.splits.holdout import split_site

pytestmark = pytest.mark.slow


def split_of(labels, study):
    data = settings_of(study).data.model_copy(update={"sites": None})
    split = split_site(len(labels), "common", data, 0)
    return split.train["common"], split.test["common"]


def slow_boosting(x, labels, train, options):
    """Boosting on the joined table, by trying every split on the rows. Gives probabilities."""
    counts = np.bincount(labels[train]) + 0.5
    binary, truth = len(counts) == 2, np.eye(len(counts))[labels]
    margins = np.tile(np.log([counts[1] / counts[0]] if binary else counts), (len(x), 1))
    shares = np.arange(1, options.bins) / options.bins
    cuts = [[*np.nanquantile(column[train], shares, method="lower"), np.inf] for column in x.T]

    def grow(rows, depth, features):
        def worth(side):
            return (g[side].sum(0) ** 2 / (h[side].sum(0) + options.l2)).sum()

        best, own = (1e-9, None), rows & sampled
        for feature in features if depth < options.depth else ():
            column, gaps = x[:, feature], np.isnan(x[:, feature])
            for left in (column <= cut for cut in cuts[feature]):
                for with_gaps in (left, left | gaps):
                    weights = h[own & with_gaps].sum(), h[own & ~with_gaps].sum()
                    gain = worth(own & with_gaps) + worth(own & ~with_gaps) - worth(own)
                    if min(weights) >= options.min_child_weight and gain > best[0] + 1e-9:
                        by_weight = left | (gaps & (weights[0] >= weights[1]))
                        best = gain, with_gaps if gaps[own].any() else by_weight
        if best[1] is None:
            margins[rows] -= options.learning_rate * g[own].sum(0) / (h[own].sum(0) + options.l2)
        else:
            grow(rows & best[1], depth + 1, features)
            grow(rows & ~best[1], depth + 1, features)

    for tree in range(1, options.trees + 1):
        chances = expit(margins) if binary else softmax(margins, axis=1)
        g, h = chances - truth[:, binary:], chances * (1 - chances)
        drawn = stream(0, "subsample", tree).random(len(x)) < options.subsample
        sampled = np.isin(np.arange(len(x)), train) & drawn
        alone = options.first_tree_local and tree == 1
        grow(np.ones(len(x), bool), 0, range(2 if alone else x.shape[1]))
    return softmax(np.c_[np.zeros(len(x)), margins] if binary else margins, axis=1)


@pytest.mark.parametrize(
    ("tables", "model"),
    [
        ({"partners": 1, "gaps": 0}, {}),
        ({"partners": 2}, {"subsample": 0.7, "first_tree_local": True}),
        ({"partners": 1, "classes": 3}, {"depth": 4}),
    ],
    ids=["two parties", "three, with gaps and samples", "three classes"],
)
def test_encrypted_training_is_boosting_on_the_joined_table(tmp_path, tables, model):
    paths, x, labels, common = write_parties(tmp_path, **tables)
    study, labels = study_of(paths, **model), labels[common]
    record, folder = run(tmp_path, study)
    central, central_folder = run(tmp_path, study, mode="central")
    assert (record.encrypted, central.encrypted) == (True, False)
    assert_same_trees(folder, central_folder)
    assert all((part["feature"] >= 0).any() for part in parts(folder))

    train, test = split_of(labels, study)
    expected = slow_boosting(x[common], labels, train, settings_of(study).model)
    assert (
        record.scores.confusion == confusion_matrix(labels[test], expected[test].argmax(1)).tolist()
    )
    predicted = {row["source"]: row for row in flsuite.predict(folder, *paths)}
    for number, chances in zip(common, expected, strict=True):
        assert predicted[person(number)]["label"] == f"class-{chances.argmax()}"
        assert predicted[person(number)]["confidence"] == pytest.approx(chances.max(), abs=1e-5)


def test_alone_the_label_holder_uses_all_its_rows_and_is_scored_on_the_same(tmp_path):
    paths, _, _, common = write_parties(tmp_path)
    together = run(tmp_path, study_of(paths), mode="central")[0]
    alone, folder = run(tmp_path, study_of(paths), mode="local")
    assert together.totals.rows_train + together.totals.rows_test == len(common)
    assert alone.totals.rows_train + alone.totals.rows_test == 240
    assert alone.data.sites[0].test_by_class == together.data.sites[0].test_by_class
    assert set(parts(folder)[0]["owner"].ravel()) == {-1, 0}
    assert alone.scores.auc < together.scores.auc


def test_on_the_real_credit_table_it_matches_scikit_learn(tmp_path, real_data):
    paths = sorted(map(str, real_data.glob("fate-examples/default_credit_*")))
    study = {"data": {"parties": paths}, "model": {"name": "secureboost", "encrypt": False}}
    ours, alone = (
        run(tmp_path, study)[0].scores.auc,
        run(tmp_path, study, mode="local")[0].scores.auc,
    )
    tables = [read_party(settings_of(study).data, number) for number in range(2)]
    x = np.hstack([table.x[np.argsort(table.ids)] for table in tables])
    labels = tables[0].labels[np.argsort(tables[0].ids)]
    train, test = split_of(labels, study)
    theirs = HistGradientBoostingClassifier(
        max_iter=25, max_depth=3, learning_rate=0.3, l2_regularization=1, early_stopping=False
    ).fit(x[train], labels[train])
    reference = roc_auc_score(labels[test], theirs.predict_proba(x[test])[:, 1])
    print(f"AUC {ours:.4f}, scikit-learn {reference:.4f}, alone {alone:.4f}")
    assert ours == pytest.approx(reference, abs=0.005)
    assert ours > alone + 0.03


def test_each_of_a_dozen_parties_is_asked_for_its_own_column(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 12)).round(3)
    paths = [tmp_path / f"p{party}.csv" for party in range(12)]
    for party, path in enumerate(paths):
        rows = [f"{person(n)},{row[party]},{int(row[2] > 0)}" for n, row in enumerate(x)]
        path.write_text("\n".join([f"id,x{party},label", *rows]))
    record, folder = run(tmp_path, study_of(list(map(str, paths)), encrypt=False, depth=1))
    assert [k for k in range(12) if (np.load(folder / f"part-{k}.npz")["feature"] >= 0).any()] == [
        2
    ]
    assert record.scores.accuracy > 0.9
    assert (
        "p1: The column 'label' is left out: it may be a copy of the labels." in record.data.notes
    )
