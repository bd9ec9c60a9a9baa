import csv
import io

import numpy as np
import pytest
import xlwt

from flclassificationdata.builtin.catalog import CREDIT_LABEL, CREDIT_PARTIES, source_named
from flclassificationdata.builtin.tables import values_digest, workbook_to_csv
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.prepared.vertical import read_party
from flclassificationdata.settings import DataSettings

NAMES = ["ID", *(name for names in CREDIT_PARTIES.values() for name in names)]


def test_the_publishers_workbook_becomes_the_table(tmp_path):
    rows = np.random.default_rng(0).integers(-5, 200_000, (4, 25)).tolist()
    book, content = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Data")
    heads = [["", *(f"X{n}" for n in range(1, 24)), "Y"], [*NAMES, "default payment next month"]]
    for line, row in enumerate([*heads, *rows]):
        for place, cell in enumerate(row):
            sheet.write(line, place, cell)
    book.save(content)
    (tmp_path / "ours.csv").write_bytes(workbook_to_csv(content.getvalue()))
    with (tmp_path / "other.csv").open("w", newline="") as file:
        spelt = ([f"{cell:.6e}" for cell in row] for row in rows)
        csv.writer(file).writerows([[*NAMES, CREDIT_LABEL], *spelt])
    assert values_digest(tmp_path / "ours.csv") == values_digest(tmp_path / "other.csv")
    with pytest.raises(ValueError, match="Unsupported format"):
        workbook_to_csv(b"an error page")


@pytest.mark.slow
def test_the_real_table_whole_and_by_party(real_data):
    (download,) = source_named("credit").downloads
    assert download.checksum == f"values:{values_digest(download.path)}"
    expected = np.loadtxt(download.path, delimiter=",", skiprows=1)
    tables = [read_party(DataSettings(name="credit", id="id"), number) for number in range(3)]
    assert [table.x.shape[1] for table in tables] == [5, 12, 6]
    np.testing.assert_array_equal(np.hstack([table.x for table in tables]), expected[:, 1:-1])
    assert [table.labels.sum() for table in tables] == [6636, 0, 0]
    whole = prepare(DataSettings(name="credit"), 0, sequences=False)
    np.testing.assert_array_equal(whole.every_row(), expected[:, 1:-1])
