"""How outcomes follow from the sum of the effects: one likelihood for each kind."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import logit

from befit.learn.glm.design import Pull
from befit.learn.glm.sampling import Sample
from befit.learn.model import Arrays

_WILD = 0.005  # this share of the order values, at each end, is pulled in to the rest


class Link(IntEnum):
    LOGIT = 0
    IDENTITY = 1
    LOG = 2


@dataclass(frozen=True)
class Outcomes:
    """A prediction is `unit` times the inverse link of `centre` plus the effects."""

    link: Link
    rows: Arrays
    y: np.ndarray
    offset: np.ndarray  # known, and added to the effects of each row
    precision: np.ndarray
    centre: float = 0.0
    unit: float = 1.0

    def pull(self, effects: np.ndarray, y: np.ndarray, precision: np.ndarray) -> Pull:
        if self.link == Link.IDENTITY:
            return Pull(precision * (y - effects), precision)
        inverse = np.exp(-effects.clip(-30, 30))
        if self.link == Link.LOG:
            return Pull(precision * (y * inverse - 1), precision)
        rate = 1 / (1 + inverse)
        return Pull(y - rate, rate * rate * inverse)


def conversions(sample: Sample) -> Outcomes:
    """If only a share of conversions can have arrived, the odds of one are that much less."""
    rows = sample.rows
    y, offset = rows["converted"], sample.distortion() + np.log(rows["arrived"])
    centre = float(logit((y.sum() + 0.5) / (y.sum() + np.exp(offset) @ ~y + 1)))
    return Outcomes(Link.LOGIT, rows, y, offset + centre, np.ones(len(y)), centre)


def values(sample: Sample) -> Outcomes:
    """What each decision earned, conversion or not, in standard deviations."""
    rows = sample.rows
    value, weight = rows["value"].astype(float), np.where(rows["converted"], 1.0, rows["arrived"])
    unit = float(np.std(np.append(value, [0, 1])))
    centre = float(value @ weight / (weight.sum() + 1e-9) / unit)
    offset = np.full(len(value), centre)
    return Outcomes(Link.IDENTITY, rows, value / unit, offset, weight, centre, unit)


def order_values(sample: Sample) -> Outcomes:
    """What each conversion was worth, relative to the mean, with a spread in proportion to it."""
    rows = {name: column[sample.rows["converted"]] for name, column in sample.rows.items()}
    value = rows["value"].astype(float)
    n = len(value)
    if n > 2:
        ranked, wild = np.sort(value), int(np.ceil(n * _WILD))
        tame = value.clip(ranked[wild], ranked[-1 - wild])
    else:
        tame = value
    unit = float(value.mean()) if n else 1.0
    y = tame / tame.mean() if n and tame.mean() else np.ones(n)
    variance = (((y - 1) ** 2).sum() + 1) / (n + 1)
    precision = np.full(n, 1 / max(variance, 0.01))
    return Outcomes(Link.LOG, rows, y, np.zeros(n), precision, 0.0, unit)
