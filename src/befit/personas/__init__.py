"""Persona models: they put each person of an audience into exactly one base persona."""
