"""Spend-and-reward offers: their life, their budget, and what they earned."""
