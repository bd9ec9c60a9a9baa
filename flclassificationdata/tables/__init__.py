"""Tables as people save them: CSV, TSV, xlsx and Parquet."""

from flclassificationdata.tables.formats import TABLE_SUFFIXES, read_table
from flclassificationdata.tables.table import Cell, Table

__all__ = ["TABLE_SUFFIXES", "Cell", "Table", "read_table"]
