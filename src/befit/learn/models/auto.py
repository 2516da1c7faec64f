"""The default model: `linear`, with tastes shrunk hard towards one winner for all."""

from functools import partial

from befit.learn.models import linear

fit = partial(linear.fit, interaction=0.02)
scorer = linear.scorer
