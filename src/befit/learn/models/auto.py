"""The default model: it finds out for itself which attributes, pairs and changes matter."""

from functools import partial

from befit.learn.glm import publishing, scoring
from befit.learn.model import Arrays, Task

# Thompson sampling at the posterior's full spread explores more than it earns back. Narrower draws
# alone would drop an unlucky variant too soon, so the less known ones get the benefit of the doubt.
TEMPER = 0.35
HOPE = 0.6
FIRST_TEMPER = 0.7  # on advice alone, everything is still to be learnt

fit = partial(publishing.fit, selective=True)


def scorer(task: Task, weights: Arrays) -> scoring.GlmScorer:
    temper = FIRST_TEMPER if weights["first_guess"] else TEMPER
    return scoring.GlmScorer(task, weights, temper, HOPE)
