"""Typed specs, rules and templates, and the values that they work on. No I/O and no clock."""
