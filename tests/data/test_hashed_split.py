from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from runs import settings_of

from flclassificationdata.errors import InputError
from flclassificationdata.prepared.remote import prepare_site
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.settings import DataSettings

CASES = [
    {"site": "site"},
    {"site": "site", "validation": True, "fraction": 0.6},
    {"site": "site", "split": "grouped"},
    {"clients": 3},
    {"clients": 3, "partition": "dirichlet", "alpha": 5.0},
    {"site": "site", "person": "who", "fraction": 0.7},
    {"clients": 3, "partition": "quantity", "alpha": 5.0, "person": "who"},
]


def table(rng, count=300):
    """Few enough values that many rows are equal."""
    return pd.DataFrame(
        {
            "site": rng.choice(["a", "b", "c"], count),
            "who": rng.integers(count // 3, size=count),
            "dose": rng.choice([0.5, 1, 2, 3, 4, 5, 6, np.nan], count),
            "ward": rng.choice(["north", "south", "west"], count),
            "label": rng.choice(["ill", "well"], count),
        }
    )


def prepared(path, frame, seed=0, **keys):
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, index=False)
    keys = {"path": str(path), "holdout": "hashed", "columns": ["dose", "ward"]} | keys
    return prepare(DataSettings(**keys), seed, sequences=False)


def places(path, frame, seed=0, **keys):
    """How many rows of each content are at each site and side."""
    data = prepared(path, frame, seed, **keys)
    assert data.stable_split
    rows = frame[["dose", "ward", "label"]].fillna(-1).to_numpy()
    sides = {"train": data._split.train, "test": data._split.test}
    return Counter(
        (side, site, *row)
        for side in sides
        for site, own in sides[side].items()
        for row in rows[own]
    )


@pytest.mark.slow
@pytest.mark.parametrize("keys", CASES, ids=str)
def test_a_new_row_or_person_moves_no_other(tmp_path, keys):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        frame, more = table(rng), table(rng, 9 if "person" in keys else 3).assign(who=9999)
        more = more if "person" in keys else more[:1]
        if seed:  # a category that sorts before all others; without it, a repeated row
            more = more.assign(ward="east")
        larger = pd.concat([more, frame]).sample(frac=1, random_state=seed)
        before, after = (places(tmp_path / "t.csv", f, seed, **keys) for f in (frame, larger))
        assert before <= after
        assert (after - before).total() <= len(more)


def test_the_seed_matters_and_the_files_form_does_not(tmp_path):
    frame = table(np.random.default_rng(0))
    usual = places(tmp_path / "t.csv", frame, site="site")
    other = frame.iloc[::-1, ::-1]
    assert usual == places(tmp_path / "t.parquet", other, site="site", columns=["ward", "dose"])
    assert usual != places(tmp_path / "t.csv", frame, 1, site="site")


def test_equal_rows_are_split_evenly_unless_they_are_grouped(tmp_path):
    frame = table(np.random.default_rng(0), 6000).assign(dose=1)
    counts = places(tmp_path / "t.csv", frame, clients=1)
    for (side, *kind), count in counts.items():
        if side == "test":
            assert count / (count + counts["train", *kind]) == pytest.approx(0.2, abs=0.05)

    frame = table(np.random.default_rng(0))
    for person in (None, "who"):
        own = frame.assign(who=frame.dose.fillna(9) // 2)
        keys = {"site": "site", "split": "grouped", "person": person, "as_is": ["who"]}
        data = prepared(tmp_path / "t.csv", own, **keys)
        sides = data._split.train, data._split.test
        train, test = (own.iloc[np.concatenate([*side.values()])].fillna(-1) for side in sides)
        assert len(test)
        assert train.merge(test, on=person or ["dose", "ward"]).empty
        assert data.stable_split == (person is None)


def test_a_real_site_draws_as_in_an_experiment(tmp_path):
    frame = table(np.random.default_rng(0))
    keys = {"validation": True, "fraction": 0.5, "ranges": ["dose=0..9"]}
    keys["categories"] = ["ward=west", "ward=south", "ward=north"]
    whole = prepared(tmp_path / "t.csv", frame, site="site", **keys)
    frame[frame.site == "b"].to_csv(tmp_path / "b.csv", index=False)
    keys |= {"sites": ["b"], "classes": ["ill", "well"], "columns": ["dose", "ward"]}
    settings = DataSettings(remote="table", label="label", holdout="hashed", **keys)
    own = prepare_site(settings, 0, "b", tmp_path / "b.csv", None, sequences=False)
    np.testing.assert_array_equal(own.train("b").x, whole.train("b").x)
    np.testing.assert_array_equal(own.test("b").x, whole.test("b").x)


def test_a_mail_that_another_site_gets_too_stays_where_it_was(tmp_path):
    rng, words = np.random.default_rng(0), [a + b + "ix" for a in "bcdfg" for b in "aeiou"]
    texts = [" ".join(rng.choice(words, 8)) for _ in range(80)]
    frame = pd.DataFrame({"text": texts, "site": ["a", "b"] * 40, "label": [0] * 40 + [1] * 40})
    more = pd.concat([frame[1:2].assign(site="a"), frame[:1].assign(text="aardvark abacus")])
    keys = {"site": "site", "text": "text", "columns": None}

    def mails(frame, **more):
        data = prepared(tmp_path / "t.csv", frame, **keys, **more)
        parts = [(side, site) for side in ("train", "test") for site in data.sites]
        rows = {part: getattr(data, part[0])(part[1]).x.tolil().rows for part in parts}
        return {(*part, tuple(row)) for part in parts for row in rows[part]}

    before, after = mails(frame), mails(pd.concat([more, frame]))
    assert before < after
    assert len(after) == 82
    assert len({(side, row) for side, _, row in after}) == 81
    assert len(mails(pd.concat([more, frame]), holdout="stratified")) == 81


@pytest.mark.parametrize("keys", [{"site": "site", "fraction": 0.3}, {"clients": 3}], ids=str)
def test_tiny_sites_train_and_a_run_can_score(tmp_path, keys):
    frame = table(np.random.default_rng(0), 8).assign(site=list("aaaaaabc"), dose=range(8))
    found = [prepared(tmp_path / "t.csv", frame, seed, **keys) for seed in range(20)]
    for data in found:
        unscored = [site for site in data.sites if not len(data.test(site))]
        assert data.trainers == data.sites != unscored
        assert bool(unscored) == any("for training only" in note for note in data.notes)
    assert not all(data.stable_split for data in found)
    assert any("no row of the class" in note for data in found for note in data.notes)


def test_it_is_the_default_for_own_data_only(tmp_path):
    table(np.random.default_rng(0)).to_csv(tmp_path / "t.csv", index=False)
    own = {"data": {"path": str(tmp_path / "t.csv")}, "model": {"name": "logistic"}}
    built_in = own | {"data": {"name": "digits"}}
    assert settings_of(own).data.holdout == "hashed"
    assert settings_of(built_in).data.holdout is None
    with pytest.raises(InputError, match=r"data\.holdout applies to your own data"):
        settings_of(built_in, data={"holdout": "hashed"})


@pytest.mark.parametrize("keys", [CASES[1], CASES[4], {"clients": 3, "person": "who"}], ids=str)
def test_each_repeat_of_folds_holds_every_row_out_once_at_its_own_site(tmp_path, keys):
    frame, path = table(np.random.default_rng(0)), tmp_path / "t.csv"
    splits = [prepared(path, frame, seed, folds=4, **keys)._split for seed in range(8)]
    held = [[(site, row) for site, rows in own.test.items() for row in rows] for own in splits]
    first, second = (sorted(chain(*held[at : at + 4])) for at in (0, 4))
    assert len(set(first)) == len(first)
    assert held[0] != held[4]
    if "validation" not in keys:
        assert first == second
        assert sorted(row for _, row in first) == list(range(len(frame)))
    for split in splits if "person" in keys else ():
        train, test = (np.concatenate([*side.values()]) for side in (split.train, split.test))
        assert set(frame.who[train]).isdisjoint(frame.who[test])
    plain = prepared(path, frame, 0, test_fraction=0.25, **keys)._split
    assert held[0] == [(site, row) for site, rows in plain.test.items() for row in rows]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"test_fraction": 0.3}, "test_fraction cannot go with data.folds"),
        ({"holdout": "stratified"}, 'folds needs data.holdout = "hashed"'),
    ],
)
def test_folds_go_with_no_other_way_of_holding_rows_out(tmp_path, keys, said):
    with pytest.raises(InputError, match=said):
        prepared(tmp_path / "t.csv", table(np.random.default_rng(0)), folds=5, **keys)
    with pytest.raises(InputError, match="folds needs your own data"):
        prepare(DataSettings(name="digits", folds=5), 0, sequences=False)


@pytest.mark.parametrize(("sites", "rows"), [(100, 3), (1, 6)])
def test_a_mended_validation_split_uses_no_test_row(tmp_path, sites, rows):
    frame = table(np.random.default_rng(0), sites * rows)
    frame = frame.assign(site=np.arange(len(frame)) // rows, dose=np.arange(len(frame)) + 0.5)
    frame["label"] = np.resize(["ill", "well"], len(frame))
    keys = {"test_fraction": 0.2} | ({"site": "site"} if sites > 1 else {"clients": 1})
    for seed in range(8):
        plain, trial = (
            prepared(tmp_path / "t.csv", frame, seed, validation=on, **keys)._split
            for on in (False, True)
        )
        used = set(chain(*trial.train.values(), *trial.test.values()))
        assert used.isdisjoint(chain(*plain.test.values()))
