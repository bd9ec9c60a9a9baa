"""The same sheets as xlsx and as xls."""

import datetime
import io
import zipfile

import openpyxl
import xlwt
from openpyxl.utils import range_boundaries

_FORMATS = {datetime.datetime: "yyyy-mm-dd", datetime.time: "h:mm", datetime.timedelta: "[h]:mm"}


def xlsx(*, merged=(), hidden=(), **sheets):
    """Each sheet is a list of rows. The ranges that are `merged` are on the last one."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def xls(*, merged=(), hidden=(), **sheets):
    book = xlwt.Workbook()
    styles = {kind: xlwt.easyxf(num_format_str=form) for kind, form in _FORMATS.items()}
    for name, rows in sheets.items():
        sheet = book.add_sheet(name, cell_overwrite_ok=True)
        sheet.visibility = int(name in hidden)
        for line, row in enumerate(rows):
            for column, cell in enumerate(row):
                style = styles.get(type(cell), xlwt.Style.default_style)
                if isinstance(cell, datetime.timedelta):
                    cell = cell / datetime.timedelta(days=1)
                sheet.write(line, column, cell, style)
    for left, top, right, bottom in map(range_boundaries, merged):
        sheet.merge(top - 1, bottom - 1, left - 1, right - 1)
    book.save(file := io.BytesIO())
    return file.getvalue()


def sheet_xml(content):
    return zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")


def with_sheet_xml(content, xml):
    old, file = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, xml if name.endswith("sheet1.xml") else old.read(name))
    return file.getvalue()
