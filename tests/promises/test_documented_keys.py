"""Every study key and named value of the release's manual, in a study that the release planned."""

import shutil

import openpyxl
import pytest
from promises.stored import DATA, EXAMPLES, command

pytestmark = pytest.mark.slow

TABLE = 'data.name = "breast-cancer"; '
LOGISTIC = TABLE + 'model.name = "logistic"; '
MAIL = 'data.path = "mail"; '
REMOTE = 'engine = "deployment"; data.sites = ["a", "b"]; data.classes = ["well", "ill"]; '
LINK = 'superlink.address = "127.0.0.1:8000"; '
GRADIENT = """strategy = "fedavgm"; model.momentum = 0.5; model.server_rate = 0.5; rounds = 3
    model.learning_rate = 0.1; model.schedule = ["cosine", "constant"]; model.batch_size = 8
    model.epochs = 2; """
AVERAGES = 'strategy = ["fedavg", "fedavgm", "fault-tolerant"]'
DP_SGD = """privacy.epsilon = 1; privacy.sampling_rate = 0.2; privacy.steps = 3; privacy.clip = 2
    privacy.learning_rate = 0.5; """
UPDATE = """privacy.mechanism = "update"; privacy.epsilon = 1; privacy.clip = 2
    privacy.sensitivity = 0.01; """
PRIVATE_LSTM = 'model.name = "lstm"; data.vectors = "vectors.txt"'  # or it would need a download

# Keys are parted by semicolons or lines. Each study comes with its number of runs.
STUDIES = {
    "seeds and modes": (LOGISTIC + 'seeds = [0, 1]; mode = ["federated", "central", "local"]', 14),
    "one site": (LOGISTIC + 'mode = "local"; site = "site-2"', 1),
    "engines": (LOGISTIC + 'engine = ["inprocess", "simulation", "deployment", "docker"]', 4),
    "devices": (MAIL + 'model.name = "lstm"; device = ["auto", "cpu", "cuda"]', 3),
    "failures": (LOGISTIC + "quorum = 2; deadline = 60; faults.dropout = 0.1", 1),
    "masks": (LOGISTIC + "secagg = true; max_rows = 1000; audit = true", 1),
    "budget": (
        LOGISTIC
        + """privacy.mechanism = "record"; privacy.epsilon = 1; privacy.delta = 1e-6
        privacy.sites_per_row = 2; privacy.repeatable = true""",
        1,
    ),
    "no mechanism": (LOGISTIC + 'privacy.epsilon = 1; privacy.mechanism = "none"', 1),
    "dp-sgd": (MAIL + DP_SGD + 'model.name = "logistic"', 1),
    "dp-sgd, lstm": (MAIL + DP_SGD + PRIVATE_LSTM, 1),
    "update": (MAIL + UPDATE + 'model.name = "logistic"', 1),
    "update, lstm": (MAIL + UPDATE + PRIVATE_LSTM, 1),
    "noisy weights": (
        LOGISTIC + 'privacy.mechanism = ["laplace", "gaussian"]; privacy.sensitivity = 0.1',
        2,
    ),
    "diffprivlib": (
        """data.name = "digits"; model.name = "naive-bayes"; privacy.mechanism = "diffprivlib"
        privacy.epsilon = 1; rounds = 2""",
        1,
    ),
    "gradients": (MAIL + GRADIENT + 'model.name = ["logistic", "lstm"]', 4),
    "averages": (MAIL + 'model.name = ["logistic", "lstm"]; ' + AVERAGES, 6),
    "lstm": (MAIL + 'model = {name = "lstm", layers = 1, hidden = 8, tokens = 50}', 1),
    "naive bayes": (
        MAIL
        + """model = {name = "naive-bayes", alpha = 0.1, var_smoothing = 1e-6}
        strategy = ["fedbayes", "fedbayes-average"]; data.features = ["hashed", "word2vec"]""",
        4,
    ),
    "forest": (
        TABLE
        + """model.name = "forest"; strategy = ["histogram", "merge"]; model.trees = 5
        model.depth = 3; model.candidates = 4; model.bootstrap = false""",
        2,
    ),
    "histograms": (TABLE + 'model = {name = "forest", bins = 8, answer_size = 100000}', 1),
    "shrinkage": (TABLE + 'model = {name = "forest", shrinkage = 16}', 1),
    "secureboost": (
        """data.parties = ["clinic.csv", "lab.csv"]; data.id = "id"; data.label = "label"
        model.name = "secureboost"; model.trees = 2; model.depth = 2; model.bins = 8
        model.learning_rate = 0.1; model.l2 = 2; model.min_child_weight = 2; model.subsample = 0.8
        model.first_tree_local = true; model.key_bits = 3072; model.encrypt = [true, false]""",
        2,
    ),
    "split": (
        LOGISTIC
        + """data.test_fraction = 0.3; data.split = ["grouped", "random"]; data.validation = true
        data.fraction = 0.5; data.sites = [["site-1"], ["site-1", "site-2"]]""",
        4,
    ),
    "partitions": (
        """data.name = "digits"; model.name = "logistic"; data.clients = 5; data.alpha = 0.1
        data.partition = ["iid", "dirichlet", "quantity", "label-pairs"]""",
        4,
    ),
    "own mail": (
        MAIL
        + """model.name = "logistic"; data.folders = "labels"; data.classes = ["spam", "ham"]
        data.features = "hashed"; data.buckets = 64""",
        1,
    ),
    "trained vectors": (MAIL + 'model.name = "lstm"; data.dimensions = 8', 1),
    "given vectors": (MAIL + 'model.name = "lstm"; data.vectors = "vectors.txt"', 1),
    "own table": (
        """data.path = "patients.csv"; model.name = "forest"; data.label = "label"
        data.site = "smoker"; data.columns = ["age", "weight"]; data.fill = ["weight=75"]""",
        1,
    ),
    "categories": (
        """data.path = "patients.csv"; model.name = "forest"
        data.categories = ["smoker=yes", "smoker=no", "smoker=gave up"]""",
        1,
    ),
    "mail in a table": ('data.path = "texts.csv"; data.text = "said"; model.name = "logistic"', 1),
    "no TLS": (
        REMOTE + LINK + 'superlink.insecure = true; data.remote = "mail"; model.name = "logistic"',
        1,
    ),
    "real parties": (
        REMOTE
        + LINK
        + """superlink.ca = "ca.crt"; data.remote = "table"; data.id = "id"; data.label = "label"
        model.name = "secureboost" """,
        1,
    ),
}
IMAGES = 'data.name = "mnist"; model.name = ["resnet18", "mobilenet-v3-small"]; '
ON_PUBLIC_DATA = {
    "names": (
        'data.name = ["enron", "enron-raw", "mnist", "maternal", "credit"]; model.name = "forest"',
        5,
    ),
    "maternal": (
        """data.name = "maternal"; data.columns = ["Age", "SystolicBP", "DiastolicBP", "BS"]
        data.split = "random"; model.name = "logistic" """,
        1,
    ),
    "three parties": ('data.name = "credit"; model.name = "secureboost"', 1),
    "networks": (IMAGES + GRADIENT + "model.frozen = [true, false]; model.size = 48", 8),
    "averaged networks": (IMAGES + AVERAGES, 6),
    "private head": (IMAGES + DP_SGD + "model.frozen = true", 2),
    "exact head": (IMAGES + 'model.frozen = true; strategy = "exact"; model.ridge = 0.1', 2),
    "weights": (IMAGES + 'model.weights = ["OWNER/NAME", "IMAGENET1K_V1", "DEFAULT", "random"]', 8),
    "weights in a file": (IMAGES + 'model.weights_file = "weights.safetensors"', 2),
}
# What each page's study takes for granted, and its number of runs.
PAGES = {
    "studies": ("", 9),
    "privacy": ("", 3),
    "forest": ("", 2),
    "vertical": ("", 3),
    "deployment": ("", 1),
    "own-data": (LINK + 'superlink.ca = "ca.crt"; engine = "deployment"; model.name = "forest"', 1),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the studies name. A dry run opens neither a certificate nor weights."""
    folder = shutil.copytree(DATA, tmp_path_factory.mktemp("keys") / "data")
    (folder / "vectors.txt").write_text("meeting 1 0\nwinner 0 1\n")
    texts = [f"note number {n} of many,{('ham', 'spam')[n % 2]}\n" for n in range(60)]
    (folder / "texts.csv").write_text("".join(["said,label\n", *texts]))
    for name in ("ca.crt", "weights.safetensors"):
        (folder / name).touch()
    rows = [f"c{n},{n * 7 % 11},{n % 2}\n" for n in range(40)]
    (folder / "bank.csv").write_text("".join(["customer,limit,default\n", *rows]))
    for name in ("shop", "insurer"):
        (folder / f"{name}.csv").write_text("".join([f"customer,{name}_a,{name}_b\n", *rows]))
    workbook = openpyxl.Workbook()
    for line in (folder / "shop.csv").read_text().splitlines():
        workbook.active.append(line.split(","))
    workbook.save(folder / "shop.xlsx")
    return folder


@pytest.fixture
def count_runs(folder, capsys):
    def count(study):
        (folder / "study.toml").write_text(study.replace("; ", "\n"))
        status = command("run", folder / "study.toml", "--out", folder / "out", "--dry-run")
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return sum(line.startswith(("to do", "to ask")) for line in printed.out.splitlines())

    return count


@pytest.mark.parametrize("name", STUDIES)
def test_a_studys_keys_are_taken(name, count_runs):
    study, runs = STUDIES[name]
    assert count_runs(study) == runs


@pytest.mark.parametrize("name", ON_PUBLIC_DATA)
def test_a_studys_keys_are_taken_on_public_data(name, count_runs, real_data):
    study, runs = ON_PUBLIC_DATA[name]
    assert count_runs(study) == runs


@pytest.mark.parametrize("page", PAGES)
def test_the_study_on_a_page_of_the_manual_plans(page, count_runs, tiny_enron):
    head, runs = PAGES[page]
    assert count_runs(f"{head}\n{(EXAMPLES / f'{page}.toml').read_text()}") == runs
