"""Outbound calls, each only to an address that the user configured."""
