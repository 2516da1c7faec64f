"""Campaigns: applying specs, deciding, crediting and training."""
