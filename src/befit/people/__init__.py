"""Identity, events and what else is stored about people."""
