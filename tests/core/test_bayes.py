import numpy as np
import pytest
from mailbox_fixtures import made_up_text
from runs import BAYES, assert_same_model, parameters, run, settings_of
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from flclassificationdata.rows import pool
from flsuite.data.loading import load_dataset
from flsuite.store import saved_model


def assert_equals_scikit_learn(tmp_path, data):
    record, folder = run(tmp_path, BAYES | {"data": data})
    settings = settings_of(BAYES | {"data": data})
    dataset = load_dataset(settings)
    train, test = (pool([part(s) for s in dataset.sites]) for part in (dataset.train, dataset.test))
    if dataset.schema.form == "sparse":
        oracle = MultinomialNB(alpha=settings.model.alpha).fit(train.x.astype(float), train.y)
        expected = {"frequency": np.exp(oracle.feature_log_prob_)}
    else:
        oracle = GaussianNB().fit(train.x.astype(float), train.y)
        expected = {"mean": oracle.theta_, "variance": oracle.var_}
    model = saved_model.load(folder)
    for name, value in expected.items():
        np.testing.assert_allclose(model.parameters[name], value, rtol=1e-9, atol=1e-14)
    ours = model.classifier.predict(model.parameters, test.x)
    theirs = oracle.predict_log_proba(test.x.astype(float))
    np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-7)
    assert record.scores.f1 == pytest.approx(f1_score(test.y, theirs.argmax(1), average="weighted"))
    return record


def test_fedbayes_is_the_pooled_model_although_sites_lack_classes(tmp_path):
    record = assert_equals_scikit_learn(tmp_path, BAYES["data"] | {"alpha": 0.1})
    assert any(0 in site.train_by_class for site in record.data.sites)


@pytest.mark.parametrize("features", ["hashed", "word2vec"])
def test_fedbayes_is_the_pooled_model_on_mail(tmp_path, tiny_enron, features):
    assert_equals_scikit_learn(tmp_path, {"name": "enron", "features": features})


@pytest.mark.slow
def test_fedbayes_is_the_pooled_model_on_the_real_corpus(tmp_path, real_data):
    assert assert_equals_scikit_learn(tmp_path, {"name": "enron"}).scores.f1 > 0.96


def test_central_equals_federated_and_asks_once_whatever_rounds_says(tmp_path):
    record, central = run(tmp_path, BAYES, mode="central", rounds=30)
    assert len(record.rounds) == 1
    assert_same_model(central, run(tmp_path, BAYES)[1], rtol=1e-12)


def test_the_published_average_weighs_each_sites_own_fit_by_its_rows(tmp_path):
    base = BAYES | {"data": BAYES["data"] | {"alpha": 0.1}}
    ours = parameters(run(tmp_path, base, strategy="fedbayes-average")[1])
    dataset = load_dataset(settings_of(base))
    fits = [(len(r), GaussianNB().fit(r.x, r.y)) for r in map(dataset.train, dataset.sites)]
    for label in range(10):
        having = [(n, f, list(f.classes_).index(label)) for n, f in fits if label in f.classes_]
        weights = [n for n, _, _ in having]
        for name, attribute in (("mean", "theta_"), ("variance", "var_")):
            values = [getattr(fit, attribute)[row] for _, fit, row in having]
            np.testing.assert_allclose(ours[name][label], np.average(values, 0, weights), rtol=1e-4)


@pytest.mark.parametrize("strategy", ["fedbayes", "fedbayes-average"])
def test_a_local_model_never_predicts_a_class_that_its_site_lacks(tmp_path, strategy):
    changes = {"mode": "local", "site": "site-1", "data": {"alpha": 0.1}, "strategy": strategy}
    record, _ = run(tmp_path, BAYES, **changes)
    lacking = np.array(record.data.sites[0].train_by_class) == 0
    assert lacking.any()
    assert np.array(record.scores.confusion)[:, lacking].sum() == 0
    assert record.totals.rows_train == record.data.sites[0].rows_train
    assert record.totals.rows_test == sum(site.rows_test for site in record.data.sites)


def test_masks_do_not_change_what_the_averaged_model_predicts(tmp_path):
    study = BAYES | {"data": {"name": "breast-cancer"}, "strategy": "fedbayes-average"}
    plain, masked = (saved_model.load(run(tmp_path, study, secagg=on)[1]) for on in (False, True))
    far = 50 * load_dataset(settings_of(study)).every_row()[:5]
    expected, found = (m.classifier.predict(m.parameters, far) for m in (plain, masked))
    np.testing.assert_allclose(found, expected, rtol=0.01)


@pytest.mark.parametrize("keys", [{}, {"alpha": 1.0, "fit_prior": True}])
def test_own_mail_has_equal_priors_and_little_smoothing_unless_told(tmp_path, keys):
    random = np.random.default_rng(0)
    for number in range(120):
        folder = tmp_path / "mail" / ("ham" if number % 6 else "spam")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_text(" ".join(made_up_text(random, spam=not number % 6)))
    study = {"data": {"path": str(tmp_path / "mail")}, "model": {"name": "naive-bayes"} | keys}
    model = saved_model.load(run(tmp_path, study)[1])
    dataset = load_dataset(settings_of(study))
    train = pool([dataset.train(site) for site in dataset.sites])
    oracle = MultinomialNB(**{"alpha": 0.02, "fit_prior": False} | keys)
    expected = oracle.fit(train.x.astype(float), train.y).predict_log_proba(train.x.astype(float))
    ours = model.classifier.predict(model.parameters, train.x)
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-7)
