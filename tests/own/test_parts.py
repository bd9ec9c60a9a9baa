"""A table that Spark, Hive or Arrow wrote as a folder of parts."""

import gzip

import pandas as pd
import pytest
from site_fixtures import approved, placed, study

from flclassificationdata.errors import InputError
from flclassificationdata.own.mends import Reading
from flclassificationdata.readers.by_path import show
from flclassificationdata.readers.tables import read_table
from flclassificationdata.readers.tables.parts import parts_of

JOB = "6f1c2a9e-3b7d-4c55-9e0a-1d2b3c4d5e6f"


@pytest.fixture
def frame(patients):
    return pd.DataFrame(patients[1:], columns=patients[0]).replace("", None).infer_objects()


def test_partitions_become_columns_as_pandas_reads_them(tmp_path, frame):
    frame = frame.assign(
        clinic=frame.clinic.replace("west", "St. Anne/Süd"), year=[2023, 2024] * 90
    )
    frame.to_parquet(tmp_path / "t.parquet", partition_cols=["clinic", "year"])
    expected = pd.read_parquet(tmp_path / "t.parquet").astype(object)
    expected = expected.where(expected.notna(), None).to_dict("records")
    assert list(show(tmp_path / "t.parquet", pytest.fail)) == expected


def test_the_parts_of_spark_are_one_table_with_one_type_for_each_column(write):
    write(f"t/part-00000-{JOB}-c000.csv", b"zip,label\n20095,a\n")
    write(f"t/part-00001-{JOB}-c000.csv", b"")
    write(f"t/part-00002-{JOB}-c000.csv.gz", gzip.compress(b"zip,label\n01067,b"))
    write("t/.part-00000.crc", b"crc")
    table = read_table(write("t/_SUCCESS", b"").parent)
    assert (table.rows, table.skipped) == ([["20095", "a"], ["01067", "b"]], {})
    assert table.where(table.lines[1]).endswith("c000.csv.gz, row 2")


def test_an_empty_partition_is_an_empty_cell(write, tmp_path):
    write("t/ward=__HIVE_DEFAULT_PARTITION__/part-00000.csv", b"age,label\n40,a\n")
    write("t/ward=07/part-00000.csv", b"age,label\n50,b\n")
    assert read_table(tmp_path / "t").rows == [[50, "b", "07"], [40, "a", None]]


@pytest.mark.parametrize("name", ["000000_0", "run-17-part-r-00000", "part.0.parquet"])
def test_the_parts_of_hive_glue_and_dask_are_known(write, name):
    assert read_table(write(f"t/{name}", b"age,label\n40,a\n").parent).rows == [[40, "a"]]


@pytest.mark.parametrize(
    "names", [["part-1.csv", "part-2.csv"], ["part-00000.csv", "north.csv"], ["a=1/mail.eml"]]
)
def test_what_a_person_named_is_no_table_in_parts(write, tmp_path, names):
    for name in names:
        write(f"t/{name}", b"age,label\n40,a\n")
    assert parts_of(tmp_path / "t") == []


@pytest.mark.parametrize(
    ("other", "content", "message"),
    [
        ("a=2/part-00000.csv", b"age,label\n1,b\n2,b,c\n", r"a=2.part-00000\.csv, line 3: 3 cells"),
        ("b=2/part-00000.csv", b"age,label\n1,b\n", "partitioned by different columns"),
        ("a=2/part-00000.parquet", b"PAR1\0\0\0", "not of the kind of the other parts"),
        ("a=2/part-00000.snappy.orc", b"ORC\0", "ORC and Avro are not read"),
        ("_temporary/0/a=2/part-00001.csv", b"age,label\n1,b\n", "has not finished"),
        ("_delta_log/0.json", b"{}", "is a Delta table"),
    ],
)
def test_parts_that_are_no_sound_table_are_refused(write, tmp_path, other, content, message):
    write("t/a=1/part-00000.csv", b"age,label\n40,a\n50,b\n")
    write(f"t/{other}", content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t")


def test_the_limit_holds_for_all_parts_together(write, tmp_path):
    part = pd.DataFrame({"a": [False] * 2_000_000}).to_parquet()
    for number in range(3):
        write(f"t/part-0000{number}.parquet", part)
    with pytest.raises(InputError, match="6,000,000 rows of 1 column"):
        read_table(tmp_path / "t")


def test_a_study_finds_its_sites_in_the_partitions(
    tmp_path, write, patients, frame, load, contents
):
    frame.to_parquet(tmp_path / "t", partition_cols=["clinic"])
    clean = write("t.csv", [patients[0], *sorted(patients[1:], key=lambda row: row[0])])
    assert contents(load(tmp_path / "t", site="clinic")) == contents(load(clean, site="clinic"))


def test_in_a_folder_of_sites_each_may_be_in_parts(tmp_path, write, frame, load):
    for name, rows in frame.groupby("clinic"):
        rows = rows.drop(columns="clinic").reset_index(drop=True)
        write(f"t/{name}/part-00000.parquet", rows[:25].to_parquet())
        write(f"t/{name}/part-00001.parquet", rows[25:].to_parquet())
    data = load(tmp_path / "t")
    sizes = {site: len(data.train(site)) + len(data.test(site)) for site in data.held}
    assert sizes == {"north": 60, "south": 60, "west": 60}


@pytest.mark.parametrize("inner", ["", "visits.parquet"])
def test_a_real_site_reads_partitions_also_after_a_new_export(
    tmp_path, write, patients, frame, inner
):
    wards = ["clinic=north", "clinic=south", "clinic=west"]
    settings = study(columns=["age", "clinic"], categories=wards, classes=["ill", "well"])
    expected = placed(settings, write("t.csv", patients), Reading())
    frame[:100].to_parquet(tmp_path / "t" / inner, partition_cols=["clinic"])
    reading = approved(settings, tmp_path / "t")
    frame[100:].to_parquet(tmp_path / "t" / inner, partition_cols=["clinic"])
    assert placed(settings, tmp_path / "t", reading) == expected
