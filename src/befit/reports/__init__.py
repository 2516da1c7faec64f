"""A campaign's log, turned into what people read."""
