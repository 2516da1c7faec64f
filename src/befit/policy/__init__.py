"""Choosing and crediting. Pure: no I/O and no clock."""
