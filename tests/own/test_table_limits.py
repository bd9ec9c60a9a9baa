import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column, check_features
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.partitions import partition_rows
from flsuite.cli.parser import main


def labelled(path, classes):
    path.write_text("x,label\n" + "".join(f"{i}.5,c{i % classes}\n" for i in range(3 * classes)))
    return DataSettings(path=str(path))


def test_a_thousand_classes_are_allowed_and_more_than_the_limit_are_not(tmp_path):
    data = prepare(labelled(tmp_path / "a.csv", 1000), 0, sequences=False)
    assert len(data.schema.classes) == 1000
    with pytest.raises(InputError, match="2,001 classes, and the limit is 2,000"):
        prepare(labelled(tmp_path / "b.csv", 2001), 0, sequences=False)


def test_ten_thousand_clients_each_get_rows_and_a_billion_are_refused():
    rows = np.arange(20_000)
    settings = DataSettings(name="digits", clients=10_000, partition="dirichlet")
    parts = partition_rows(rows, rows % 2, "training", settings, 0)
    assert len(parts) == 10_000
    assert all(map(len, parts))
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), rows)
    with pytest.raises(ValidationError, match="100000"):
        DataSettings(clients=10**9)


@pytest.mark.parametrize(
    ("columns", "rows", "message"),
    [(2001, 1, "200,100 features, and the limit is 200,000"), (1000, 50_000, "rows times")],
)
def test_too_large_a_one_hot_encoding_is_refused(columns, rows, message):
    with pytest.raises(InputError, match=message):
        check_features([Column("c", list(map(str, range(100))))] * columns, rows)


def test_a_study_and_a_command_take_the_encoding(tmp_path, capsys):
    rows = "".join(f"{i}.5,{'żó'[i % 2]}\n" for i in range(40))
    (path := tmp_path / "t.csv").write_bytes(f"x,label\n{rows}".encode("cp1250"))
    data = prepare(DataSettings(path=str(path), encoding="cp1250"), 0, sequences=False)
    assert data.schema.classes == ("ó", "ż")
    with pytest.raises(InputError, match=r"data\.encoding: 'base64' is no known encoding"):
        prepare(DataSettings(path=str(path), encoding="base64"), 0, sequences=False)

    assert main(["data", "show", str(path), "--encoding", "cp1250"]) == 0
    assert capsys.readouterr().out.startswith('{"x": 0.5, "label": "\\u017c"}')
    assert main(["data", "show", str(path), "--encoding", "polish"]) == 2
    assert "--encoding: 'polish'" in capsys.readouterr().err


@pytest.mark.slow
def test_a_cached_table_needs_no_pandas(tmp_path):
    settings = labelled(tmp_path / "t.csv", 20)
    prepare(settings, 0, sequences=False)
    program = f"""
import sys
from flclassificationdata.prepared.simulated import DataSettings, prepare
import flclassificationdata.readers.by_path
for seed in (0, 1):
    prepare(DataSettings(path={settings.path!r}), seed, sequences=False)
print(sorted({{"pandas", "pyarrow"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
