"""Sends a campaign's messages, and brings what people do with them back into the log."""
