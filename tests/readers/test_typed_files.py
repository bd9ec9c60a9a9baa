"""Files that state their columns' types: SPSS, Stata, SAS and Parquet."""

import datetime
import gzip
import io
import struct
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from mutation import cpu_limit, mutants
from pyarrow import parquet

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables import read_table, readstat

ROWS = [[31.5, "Müller", "2024-02-01"], [None, None, None], [-2, "007", "1950-12-31"]]
FRAME = pd.DataFrame(
    {
        "size": [31.5, None, -2],
        "name": ["Müller", "", "007"],
        "seen": [datetime.date(2024, 2, 1), None, datetime.date(1950, 12, 31)],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="t", **keys):
        (tmp_path / name).write_bytes(content)
        return read_table(tmp_path / name, **keys)

    return read


@pytest.fixture
def written(tmp_path):
    def written(kind, frame, **keys):
        getattr(pyreadstat, f"write_{kind}")(frame, tmp_path / "written", **keys)
        return (tmp_path / "written").read_bytes()

    return written


def parquet_file(columns, **keys):
    parquet.write_table(pa.table(columns), file := io.BytesIO(), **keys)
    return file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "keys"),
    [("sav", {"compress": True}), ("dta", {}), ("xport", {"file_format_version": 5})],
)
def test_each_program_gives_the_same_table_under_any_name(read, written, kind, keys):
    table = read(gzip.compress(written(kind, FRAME, **keys)), "t.csv.gz")
    assert (table.columns, table.rows) == (list(FRAME), ROWS)


@pytest.mark.slow
def test_spss_gives_what_it_states_of_each_variable(read, written):
    days = (datetime.date(2024, 2, 1) - datetime.date(1582, 10, 14)).days
    frame = pd.DataFrame(
        {
            "age": [40, 99, -7],
            "pain": [1, 5, 5],
            "trust": [1, 2, 3],
            "sex": ["f", "m", "x"],
            "seen": [days * 86400.0, 1e13, 1e300],
            "stay": [3600.0, 25 * 3600, 49 * 3600],
        }
    )
    labels = {
        "age": {99: "not known"},
        "pain": {1: "none", 5: "worst"},
        "trust": {1: "not at all", 2: "..", 3: "..", 4: "fully"},
        "sex": {"f": "female", "m": "male"},
    }
    content = written(
        "sav",
        frame,
        variable_value_labels=labels,
        missing_ranges={"age": [{"lo": -9, "hi": -1}], "sex": ["x"]},
        variable_format={"seen": "DATETIME20", "stay": "TIME8"},
    )
    assert read(content).rows == [
        [40, 1, 1, "female", "2024-02-01", 3600],
        [None, 5, 2, "male", "318470-03-02 17:46:40", 90000],
        [None, 5, 3, None, "a date out of range", 176400],
    ]


def test_stata_as_pandas_writes_it(read):
    frame = pd.DataFrame(
        {
            "ward": pd.Categorical(["süd", None, "nord"]),
            "dose": np.array([0.1, np.nan, 2], np.float32),
            "month": pd.to_datetime(["2024-02-01", None, "1950-12-01"]),
        }
    )
    frame.to_stata(file := io.BytesIO(), write_index=False, convert_dates={"month": "tm"})
    rows = [["süd", 0.1, "2024-02-01"], [None] * 3, ["nord", 2, "1950-12-01"]]
    assert read(file.getvalue()).rows == rows


def test_the_labelled_gaps_of_stata_are_no_categories(read, written):
    content = written(
        "dta",
        pd.DataFrame({"age": [40, "a", "b"]}),
        missing_user_values={"age": ["a", "b"]},
        variable_value_labels={"age": {"a": "moved away", "b": "too ill"}},
    )
    assert read(content).column("age") == [40, None, None]


@pytest.mark.slow
def test_a_transport_file_states_no_encoding_so_one_is_asked_for(read, written):
    content = written("xport", FRAME).replace("ü".encode(), b"\xfc\xfc")
    with pytest.raises(InputError, match=r"not UTF-8\. Name its encoding in data\.encoding"):
        read(content)
    assert read(content, encoding="cp1252").column("name")[0] == "Müüller"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name", "program"),
    [("sav", "t", "SPSS"), ("dta", "t", "Stata"), ("xport", "t", "SAS")],
)
def test_a_file_that_is_cut_short_gives_no_rows(read, written, kind, name, program):
    content = written(kind, pd.DataFrame({"a": np.arange(500.0)}))
    with pytest.raises(InputError, match=f"not a readable {program} file"):
        read(content[:-1001], name)


def test_a_sas_data_set_is_known_by_its_first_bytes(read):
    with pytest.raises(InputError, match="not a readable SAS file"):
        read(bytes(12) + b"\xc2\xea\x81\x60" + bytes(2000))


def test_a_crash_of_the_library_is_a_message(read, written, tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("import os\ndef _serve(): os._exit(139)\n")
    monkeypatch.setattr(readstat, "__file__", str(tmp_path / "crash.py"))
    with pytest.raises(InputError, match=r"not a readable SPSS file \(its parser crashed\)"):
        read(written("sav", FRAME))


@pytest.mark.slow
def test_a_header_that_announces_too_many_rows_is_refused(read, written):
    content = written("sav", FRAME)
    with pytest.raises(InputError, match="100,000,000 rows of 3 columns"):
        read(content[:80] + struct.pack("<i", 10**8) + content[84:])


LONG = 10**19


@pytest.mark.parametrize(
    ("values", "kind", "cells"),
    [
        ([Decimal(LONG + 1), Decimal(LONG + 2)], pa.decimal128(20), [LONG + 1, LONG + 2]),
        ([Decimal(f"{LONG}.01"), None], pa.decimal128(22, 2), [f"{LONG}.01", None]),
        ([Decimal("9000000000000.10"), Decimal("1.50")], None, [9000000000000.1, 1.5]),
        ([Decimal(1) / 3], None, [1 / 3]),
        ([2**60 + 1, None], pa.int64(), [2**60 + 1, None]),
        ([0.1, float("inf")], pa.float32(), [0.1, "inf"]),
        ([3600, 25 * 3600], pa.duration("s"), [3600, 90000]),
        ([1500, None], pa.duration("ns"), [1.5e-6, None]),
        (["007", "1.10", " "], None, ["007", "1.10", None]),
        ([True, None], None, ["TRUE", None]),
        ([0, 3_000_000], pa.date32(), ["1970-01-01", "10183-09-21"]),
        ([1], pa.timestamp("ns"), ["1970-01-01 00:00:00.000000001"]),
        ([0], pa.timestamp("s", "+05:30"), ["1970-01-01 05:30:00+05:30"]),
        ([datetime.time(8, 30)], None, ["08:30:00"]),
        ([uuid.UUID(int=255).bytes], pa.binary(16), ["ff".zfill(32)]),
        ([b"\xfc", b"\xfd"], None, [r"\xfc", r"\xfd"]),
        ([None], None, [None]),
    ],
)
def test_parquet_keeps_what_its_types_hold(read, values, kind, cells):
    assert read(parquet_file({"a": pa.array(values, kind)})).column("a") == cells


def test_the_categories_of_pandas_stay_categories_and_its_row_numbers_go(read):
    frame = pd.DataFrame({"ward": pd.Categorical([3, 1, None])}, index=[5, 2, 9])
    assert read(frame.to_parquet()).rows == [["3"], ["1"], [None]]


@pytest.mark.parametrize(
    "column",
    [
        lambda: pa.nulls(10_000_000, pa.int8()),
        lambda: pa.DictionaryArray.from_arrays(np.zeros(1000, np.int8), ["x" * 10**6]),
    ],
    ids=["rows", "one long text in every row"],
)
def test_a_small_parquet_file_of_a_huge_table_is_refused(read, column):
    with pytest.raises(InputError, match=r"expand to at least .* 200 times the file's size"):
        read(parquet_file({"a": column()}, write_statistics=False))


def test_compressed_text_is_refused_while_it_unpacks(read):
    with pytest.raises(InputError, match=r"rows of 2 columns would expand to at least"):
        read(gzip.compress(b"1,2\n" * 250_000) * 200, "t.csv.gz")


@pytest.mark.slow
def test_damage_to_parquet_or_to_its_archive_gives_a_table_or_a_message(read):
    frames = [FRAME, FRAME.astype({"name": "category"})]
    samples = [frame.to_parquet(compression=way) for frame in frames for way in (None, "zstd")]
    samples.append(gzip.compress(samples[0], mtime=0))
    tables = 0
    for content in mutants(samples, [b"\0", b"\xff", b"\x7f", b"PAR1"], 300):
        try:
            with cpu_limit(20):
                table = read(content, "t.parquet")
        except InputError as error:
            assert "t.parquet" in str(error)  # noqa: PT017
        else:
            tables += 1
            assert {len(array) for array in table.arrays} <= {len(table)}
    assert 0 < tables < 300
