"""Ridge regression for values and regularised logistic regression for yes/no.

One set of coefficients is shared by all variants, and each alternative adds its own.
"""

from functools import partial

from befit.learn.glm import publishing, scoring

fit = partial(publishing.fit, selective=False)
scorer = scoring.GlmScorer
