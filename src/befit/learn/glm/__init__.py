"""The Bayesian generalised linear model behind `auto` and `linear`. docs/maths.md states it.

`sampling` bounds the log, `terms` lists what could matter, `screening` picks from those, `design`
sums the likelihood, `posterior` solves it, and `fitting` repeats the last three. `scoring` uses it.
"""
