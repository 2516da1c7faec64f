"""How outcomes follow from the sum of the effects: one likelihood for each kind."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy.special import expit, logit

from befit.learn.glm.design import Pull
from befit.learn.glm.sampling import Sample
from befit.learn.model import Arrays

_WILD = 0.005  # this share of the order values, at each end, is pulled in to the rest
_LOSSES = 0.05  # with more of all value negative than this, effects add rather than multiply
_MIN_NOISE = 0.01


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
    centre: float = 0.0
    unit: float = 1.0
    precision: np.ndarray | None = None  # of each value; if None, it is learnt from the residuals

    def arranged(self, order: np.ndarray, advised: np.ndarray) -> "Outcomes":
        """In another order, and with more that is known added to each row."""
        precision = None if self.precision is None else self.precision[order]
        y, offset = (each[order].astype(np.float32) for each in (self.y, self.offset + advised))
        return replace(self, rows={}, y=y, offset=offset, precision=precision)

    def pull(self, effects: np.ndarray) -> Pull:
        total = self.offset + effects
        inverse = np.exp(-total.clip(-30, 30))
        if self.link == Link.LOGIT:
            rate = 1 / (1 + inverse)
            return Pull(self.y - rate, rate * rate * inverse)
        error = self.y * inverse - 1 if self.link == Link.LOG else self.y - total
        precision = self.precision
        if precision is None:
            noise = max((error @ error + 1) / (len(error) + 1), _MIN_NOISE)
            precision = np.full(len(error), 1 / noise, np.float32)
        return Pull(precision * error, precision)


def conversions(sample: Sample, usual: float) -> Outcomes:
    """If only a share of conversions can have arrived, the odds of one are that much less.

    `usual` is the log-odds to expect before there are data.
    """
    rows = sample.rows
    y, offset = rows["converted"], sample.distortion() + np.log(rows["arrived"])
    centre = float(logit((y.sum() + 0.5) / (y.sum() + np.exp(offset) @ ~y + 0.5 / expit(usual))))
    return Outcomes(Link.LOGIT, rows, y, offset + centre, centre)


def values(sample: Sample) -> Outcomes:
    """What each decision earned, conversion or not, in standard deviations."""
    rows = sample.rows
    value, weight = rows["value"].astype(float), np.where(rows["converted"], 1, rows["arrived"])
    unit = float(np.std(np.append(value, [0, 1])))
    centre = float(value @ weight / (weight.sum() + 1e-9) / unit)
    offset = np.full(len(value), centre)
    return Outcomes(Link.IDENTITY, rows, value / unit, offset, centre, unit, weight)


def order_values(sample: Sample) -> Outcomes:
    """What each conversion was worth, relative to the usual size."""
    rows = {name: column[sample.rows["converted"]] for name, column in sample.rows.items()}
    value = tame = rows["value"].astype(float)
    if len(value) > 2:
        ranked, wild = np.sort(value), int(np.ceil(len(value) * _WILD))
        tame = value.clip(ranked[wild], ranked[-1 - wild])
    if not tame.any():
        tame = value
    nothing = np.zeros(len(value))
    if not tame.any():
        return Outcomes(Link.LOG, rows, nothing + 1, nothing, unit=0.0 if len(value) else 1.0)
    size = float(np.abs(tame).mean())
    if -tame.clip(max=0).mean() > _LOSSES * size or value.mean() <= 0:
        centre = float(tame.mean() / size)
        return Outcomes(Link.IDENTITY, rows, tame / size, nothing + centre, centre, size)
    return Outcomes(Link.LOG, rows, tame / tame.mean(), nothing, unit=float(value.mean()))
