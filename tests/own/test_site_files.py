import pytest

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.own.table_files import read_tables
from flclassificationdata.prepared.vertical import describe
from flclassificationdata.readers.tables.joining import site_names
from flclassificationdata.settings import DataSettings

NORTH = "age,bmi,label\n70,31.5,ill\n30,22.5,well\n"
SOUTH = "Label;BMI;age\nill;29,5;60\nwell;20,5;20\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("files", "sites"),
    [
        ("processed.cleveland.data processed.va.data", "cleveland va"),
        ("site1.csv site12.csv", "site1 site12"),
        ("hospital_a.csv Hospital_b.xlsx", "a b"),
        ("north.csv south.csv.gz", "north south"),
        ("x_st_mary_2024.csv x_york_2024.csv", "st_mary york"),
        ("north.csv north-2.csv", "north north-2"),
        ("north/rows.csv south/rows.csv", "north south"),
    ],
)
def test_a_site_is_named_by_the_words_that_differ(files, sites):
    assert site_names(files.split()) == sites.split()


def test_files_are_sites_and_columns_match_by_name(tmp_path):
    files = {"a_north.csv": NORTH, "a_south.txt": SOUTH, "README.txt": "a\tb\n" * 5}
    table, site = read_tables(write(tmp_path, files), DataSettings())
    assert (table.columns, site) == (["age", "bmi", "label", "site"], "site")
    assert table.rows == [
        [70, 31.5, "ill", "north"],
        [30, 22.5, "well", "north"],
        [60, 29.5, "ill", "south"],
        [20, 20.5, "well", "south"],
    ]
    assert "README.txt" in table.notes[0]
    assert own.outline(tmp_path, DataSettings()).sites == ("north", "south")


def test_a_column_of_gaps_in_one_file_is_numbers_and_one_that_a_file_lacks_is_left_out(tmp_path):
    write(tmp_path, {"a.csv": NORTH, "b.csv": "age,bmi,kg,label\n60,?,1,ill\n20,?,2,well\n"})
    table, _ = read_tables(tmp_path, DataSettings())
    assert table.column("bmi") == [31.5, 22.5, None, None]
    assert table.notes == ["The column 'kg' is left out: it is missing from a.csv."]


@pytest.mark.parametrize(
    ("other", "keys", "message"),
    [
        ("age,bmi,y\n1,2,ill\n", {}, "'label' is needed, and is missing from b.csv"),
        ("code,meaning\n1,one\n", {}, "no column in common.*data.files"),
        (NORTH + "1,2,odd\n", {"classes": ["ill", "well"]}, r"b\.csv, row 4: .*'odd'"),
        (NORTH + "1,tall,ill\n", {"columns": ["bmi"]}, r"b\.csv, row 4: .*'tall'"),
        (NORTH, {"files": ["a.csv", "b.cvs"]}, r"no file 'b.cvs'.*Did you mean 'b.csv'"),
    ],
)
def test_a_fault_names_its_file(tmp_path, other, keys, message):
    with pytest.raises(InputError, match=message):
        own.read(write(tmp_path, {"a.csv": NORTH * 3, "b.csv": other}), DataSettings(**keys))


def test_only_the_listed_files_are_read_and_hashed(tmp_path):
    names = ["a.csv", "b.csv"]
    write(tmp_path, dict.fromkeys([*names, "c.csv"], NORTH))
    before = own.digest(tmp_path, names)
    assert own.outline(tmp_path, DataSettings(files=names)).sites == ("a", "b")
    assert own.digest(write(tmp_path, {"c.csv": SOUTH, "out/x": ""}), names) == before
    assert own.digest(write(tmp_path, {"b.csv": SOUTH}), names) != before


@pytest.mark.parametrize("layout", ["{}/1.txt", "mail/{}/1.txt", "{}.mbox"])
def test_mail_with_a_table_beside_it_is_still_mail(tmp_path, layout):
    mail = "From a@example.org Mon Jan  1 10:00:00 2024\nSubject: lunch\n\nsee you at noon\n\n"
    files = {layout.format(label): mail * 2 for label in ("ham", "spam")}
    meta = own.read(write(tmp_path, files | {"index.csv": NORTH}), DataSettings()).meta
    assert (meta["kind"], meta["classes"]) == ("mail", ["ham", "spam"])


def test_tables_in_subfolders_and_other_files_are_not_taken_for_mail(tmp_path):
    write(tmp_path, {"north/rows.csv": NORTH, "south/rows.csv": SOUTH, "rows.json": "[]"})
    with pytest.raises(InputError, match=r"data\.files: north/rows\.csv, south/rows\.csv"):
        own.read(tmp_path, DataSettings())
    with pytest.raises(InputError, match="seems to be JSON"):
        own.read(tmp_path / "rows.json", DataSettings())


def test_ids_that_differ_only_by_leading_zeros_are_counted_and_not_shown(tmp_path):
    bank = "id,age,label\n" + "".join(f"{n:04},{n % 7},{n % 2}\n" for n in range(994, 1004))
    shop = "id,spend\n" + "".join(f"{n}.0,{n % 5}\n" for n in range(994, 1004))
    write(tmp_path, {"bank.csv": bank, "shop.csv": shop})
    parties = [str(tmp_path / name) for name in ("bank.csv", "shop.csv")]
    with pytest.raises(InputError, match="6 ids of bank and shop differ only by leading") as caught:
        describe(DataSettings(parties=parties, id="id"))
    assert describe(DataSettings(parties=parties, id="id", as_is=["id"])).warnings == []
    assert "99" not in str(caught.value)
