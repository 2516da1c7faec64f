"""One reader for every table that comes in."""

from befit.tables.reading import Shape, Table, TableLike, read, read_slices

__all__ = ["Shape", "Table", "TableLike", "read", "read_slices"]
