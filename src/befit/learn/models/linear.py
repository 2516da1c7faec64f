"""Ridge regression for values and regularised logistic regression for yes/no.

One set of coefficients is shared by all variants, and each alternative adds its own.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import expit

from befit.learn.history import Lesson, sample
from befit.learn.model import Arrays, Fit, Task, net, padded
from befit.learn.uncertainty import DRAWS

MAX_EXAMPLES = 200_000


def fit(task: Task, lessons: Sequence[Lesson], memory: Arrays, interaction: float = 0.1) -> Fit:
    examples = sample(lessons, MAX_EXAMPLES, task.seed)
    x = task.features.dense(examples.codes).astype(np.float64)
    scale = np.std(np.append(examples.value, [0, 1])) if task.valued else 1.0
    y, width, blocks = examples.value / scale, x.shape[1], 1 + len(task.variants.roster)
    variance = np.full((blocks, width), interaction)
    variance[0], variance[1:, 0], variance[0, 0] = 0.3, 0.25, 25.0
    precision = np.diag(1 / variance.ravel())
    distinct, which = np.unique(examples.parts, axis=0, return_inverse=True)
    groups = [(np.append(0, p + 1), np.flatnonzero(which == g)) for g, p in enumerate(distinct)]
    mean = np.zeros((blocks, width))
    for _ in range(25):
        hessian, gradient = precision.copy(), -mean / variance
        for members, rows in groups:
            linear = x[rows] @ mean[members].sum(axis=0)
            fitted = linear if task.valued else expit(linear)
            weight = examples.weight[rows]
            curvature = weight if task.valued else weight * fitted * (1 - fitted)
            gram = x[rows].T @ (x[rows] * curvature[:, None])
            gradient[members] += x[rows].T @ (weight * (y[rows] - fitted))
            cells = (members[:, None] * width + np.arange(width)).ravel()
            hessian[np.ix_(cells, cells)] += np.tile(gram, (len(members), len(members)))
        factor = cho_factor(hessian)
        step = cho_solve(factor, gradient.ravel()).reshape(mean.shape)
        mean += step
        if task.valued or np.abs(step).max() < 1e-3:
            break
    noise = np.random.default_rng(task.seed).standard_normal((mean.size, DRAWS // 2))
    half = solve_triangular(factor[0], noise).reshape(blocks, width, -1)
    deviations = np.concatenate([half, -half], axis=2).astype(np.float32)
    return Fit({"mean": mean, "deviations": deviations, "scale": np.array(scale)})


class LinearScorer:
    def __init__(self, task: Task, weights: Arrays) -> None:
        self._task, self._scale = task, weights["scale"]
        mean, deviations = weights["mean"], weights["deviations"]
        own = padded(deviations[1:], task)
        unseen = own[len(deviations) - 1 :, 0]
        unseen[:] = np.random.default_rng(task.seed).normal(0, 0.5, unseen.shape)
        self._mean = np.vstack([mean[:1], padded(mean[1:], task)])[:, :, None]
        self._draws = self._mean + np.concatenate([deviations[:1], own])

    def _outcomes(self, codes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        effects = np.einsum(
            "nw,bwd->ndb", self._task.features.dense(codes), coefficients, optimize=True
        )
        linear = effects[:, :, :1] + sum(effects[:, :, 1 + p] for p in self._task.variants.parts.T)
        return net(self._task, linear * self._scale if self._task.valued else expit(linear))

    def expected(self, codes: np.ndarray) -> np.ndarray:
        return self._outcomes(codes, self._mean)[:, 0]

    def spread(self, codes: np.ndarray) -> np.ndarray:
        return self._outcomes(codes, self._draws).std(axis=1)

    def wins(self, codes: np.ndarray, eligible: np.ndarray) -> np.ndarray:
        draws = np.where(eligible[:, None], self._outcomes(codes, self._draws), -np.inf)
        leads = draws == draws.max(axis=2, keepdims=True)
        return (leads / leads.sum(axis=2, keepdims=True)).mean(axis=1)


scorer = LinearScorer
