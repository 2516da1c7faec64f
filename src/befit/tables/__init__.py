"""One reader for every table that comes in."""

from befit.tables.reading import Preview, preview, read, read_slices
from befit.tables.table import AS_GIVEN, Shape, Table, TableLike, is_file

__all__ = [
    "AS_GIVEN",
    "Preview",
    "Shape",
    "Table",
    "TableLike",
    "is_file",
    "preview",
    "read",
    "read_slices",
]
