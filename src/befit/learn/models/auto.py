"""The default model: it finds out for itself which attributes, pairs and changes matter."""

from functools import partial

from befit.learn.glm import publishing, scoring

TEMPER = 0.5  # Thompson sampling at the posterior's full spread explores more than pays

fit = partial(publishing.fit, selective=True)
scorer = partial(scoring.GlmScorer, temper=TEMPER)
