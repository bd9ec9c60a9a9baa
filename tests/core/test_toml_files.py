import pytest

from flclassificationdata.errors import InputError
from flsuite.system.files.toml_files import read_toml


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (r'data.path = "C:\Users\me\a.csv"', "line 2: .*backslashes"),
        (r'data.path = "D:\data\a.csv"', "line 2: .*backslashes"),
        (r'data.path = "data\new.csv"', "path reads as .*backslashes"),
        ('model.name\xa0= "forest"', r"line 2: .*no-break space \(U\+00A0\)"),
        ('\u200bmodel.name = "forest"', "zero width space"),
        ("model.name = “forest”", "typographic"),
        ("model.name = forest  # trees", "needs quotes"),
        ("data.classes = [ham, spam]", "needs quotes"),
        ("secagg = True", "lower case"),
        ("data.fraction = 0,5", "decimal point"),
        ("data.fraction = .5", "digit before"),
        ("rounds: 3", "write ="),
        ("seed = 2", "Cannot overwrite"),
    ],
)
def test_a_slip_is_named(tmp_path, line, cause):
    (path := tmp_path / "study.toml").write_text(f"seed = 1\n{line}\nrounds = 2\n")
    with pytest.raises(InputError, match=cause):
        read_toml(path)


def test_the_advice_on_backslashes_works(tmp_path):
    (path := tmp_path / "study.toml").write_text(r"path = 'C:\new\rows.csv'")
    assert read_toml(path) == {"path": r"C:\new\rows.csv"}
