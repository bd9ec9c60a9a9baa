"""What weighed most, and what a report that is handed around must not show."""

import numpy as np
import pytest
import tomli_w
from export.test_tables import BOOSTING, COLUMNS, patients
from mailbox_fixtures import HAM_WORDS, SPAM_WORDS, made_up_text
from record_fixtures import arm, record, results
from report.reading import cells, page

from flclassificationdata.features.tokens import Texts
from flsuite.cli.parser import main
from flsuite.experiments.reasons import shared_words
from flsuite.store.results import load_results


def studied(folder, **study):
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    out = folder / "results"
    assert main(["run", str(folder / "study.toml"), "--out", str(out), "--cores", "1"]) == 0
    return page(load_results(out)).select_one("#reasons"), list(out.glob("runs/*/reasons.json"))


def write_offices(folder):
    """All ham of one office is signed, and that of every office holds one number."""
    rng = np.random.default_rng(0)
    for office in ("north", "south", "west"):
        for number in range(120):
            own = folder / office / ("spam" if number % 2 else "ham")
            own.mkdir(parents=True, exist_ok=True)
            subject, text = made_up_text(rng, spam=bool(number % 2))
            text += "" if number % 2 else " gb29x601613" + " rumpelstiltskin" * (office == "north")
            (own / f"{number}.eml").write_text(f"Subject: {subject}\n\n{text}\n")
    return {"path": str(folder)}


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "forest"])
def test_mail_shows_shared_words_for_each_class_and_no_name_or_number(model, tmp_path):
    data = write_offices(tmp_path / "mail")
    section, (stored,) = studied(tmp_path, data=data, model={"name": model})
    rows = cells(section.table)
    for label, own in (("“ham”", HAM_WORDS), ("“spam”", SPAM_WORDS)):
        words = [entry.split()[0] for entry in rows[label]["Words"].split(", ")]
        assert set(words[:3]) <= set(own)
    for secret in ("rumpelstiltskin", "gb29x601613"):
        assert secret not in stored.read_text()


@pytest.mark.slow
def test_a_private_run_stores_nothing_and_points_to_predict(tmp_path):
    data = write_offices(tmp_path / "mail")
    section, stored = studied(
        tmp_path, data=data, model={"name": "naive-bayes"}, privacy={"epsilon": 8}
    )
    assert not stored
    assert not section.table
    assert "--explain" in section.text


@pytest.mark.slow
def test_a_table_shows_each_columns_mean_contribution_for_one_seed(tmp_path):
    frame = patients(600, 0).assign(noise=np.random.default_rng(1).random(600))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    data = {"path": "rows.csv", "label": "ill", "site": "clinic", "columns": [*COLUMNS, "noise"]}
    section, stored = studied(tmp_path, data=data, model=BOOSTING, seeds=[0, 1])
    sizes = {name: float(row["Contribution"]) for name, row in cells(section.table).items()}
    assert sizes.keys() == {*COLUMNS, "noise"}
    assert next(iter(sizes)) == "heat"
    assert sizes["noise"] < sizes["heat"] / 4
    assert len(stored) == 1


def test_a_model_whose_coefficients_are_shown_is_not_explained_twice(tmp_path):
    shown = page(results(tmp_path, arm("a", [record(columns=["age", "dose"])])))
    assert shown.select_one("#coefficients")
    assert not shown.select_one("#reasons")


def shown_of(holders, sites, spam, differ=True):
    """Of 300 mails, of which the odd ones have the second class."""
    holders = holders | {f"own{mail}": [mail] for mail in range(300 * differ)}
    texts = Texts.of([w for w, own in holders.items() if mail in own] for mail in range(300))
    kept = shared_words(texts, np.arange(300) % 2, np.arange(300) * sites // 300, spam)
    return {word for word, is_kept in zip(texts.words, kept, strict=True) if is_kept}


def test_a_word_needs_many_mails_at_several_sites_and_no_digit():
    everywhere = range(0, 300, 10)
    holders = dict.fromkeys(["offer", "a4711", "café crème", "from:café.fr", "$"], everywhere)
    holders |= {"seldom": range(0, 300, 34), "twosites": range(200)}
    holders |= {"owner": [*range(90), 100, 101, 200, 201]}
    assert shown_of(holders, 3, 1) == {"offer"}
    assert shown_of(holders, 3, 1, differ=False) == set()  # copies count once


def test_in_one_mailbox_a_word_must_be_the_spams_or_in_both_classes():
    holders = {"casino": range(1, 60, 2), "please": range(40), "colleague": range(0, 300, 2)}
    assert shown_of(holders, 1, 1) == {"casino", "please"}
    assert shown_of(holders, 1, None) == {"please"}


def test_mails_without_words_show_none():
    assert shown_of({}, 3, 1, differ=False) == shown_of({"once": [0]}, 1, 1) == set()
