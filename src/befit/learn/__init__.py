"""Features, models and explorers. Pure: no I/O and no clock."""
