"""The default model: it finds out for itself which attributes, pairs and changes matter."""

from functools import partial

from befit.learn.glm import publishing, scoring

# Thompson sampling at the posterior's full spread explores more than it earns back. Narrower draws
# alone would drop an unlucky variant too soon, so the less known ones get the benefit of the doubt.
TEMPER = 0.35
HOPE = 0.6

fit = partial(publishing.fit, selective=True)
scorer = partial(scoring.GlmScorer, temper=TEMPER, hope=HOPE)
