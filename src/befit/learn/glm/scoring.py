"""Predictions and chances of winning from a published model."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from befit.learn.glm import priors
from befit.learn.glm.outcomes import Link
from befit.learn.glm.publishing import CONSTANT, within
from befit.learn.glm.terms import ANY, Columns, matches
from befit.learn.glm.tournament import wins
from befit.learn.model import Arrays, Task, net

_CELLS_AT_ONCE = 1 << 21
_INVERSE = {Link.LOGIT: expit, Link.IDENTITY: np.positive, Link.LOG: np.exp}


class Effects:
    """One fitted outcome, arranged for the live variants.

    Along the last axis of each array is the mean, and then each draw's deviation from it.
    """

    def __init__(self, task: Task, weights: Arrays) -> None:
        self.columns = Columns(weights["reads"], weights["tables"])
        self.link, self.unit = Link(int(weights["link"])), float(weights["unit"])
        members, place, parts = weights["members"], weights["column"], task.variants.parts
        values = np.column_stack([weights["mean"], weights["deviations"]])
        constant, alternative = place == CONSTANT, members.max(axis=1)
        self.base = matches(members[constant], parts).astype(np.float32) @ values[constant]
        for new in np.setdiff1d(parts, members).tolist():
            half = np.random.default_rng([task.seed, new]).standard_normal(values.shape[1] // 2)
            doubt = np.outer(half, [1, -1]).ravel() * priors.NEWCOMER**0.5
            self.base[(parts == new).any(axis=1), 1:] += doubt

        self.shared = np.zeros((len(self.columns.reads), values.shape[1]), np.float32)
        common = ~constant & (alternative == ANY)
        self.shared[place[common]] = values[common]
        own = ~constant & np.isin(alternative, parts)
        self.tasted, row = np.unique(place[own], return_inverse=True)
        liked, group = np.unique(alternative[own], return_inverse=True)
        # One more alternative, all zeros, stands for those that nobody has a taste for.
        self.tastes = np.zeros((len(self.tasted), len(liked) + 1, values.shape[1]), np.float32)
        self.tastes[row, group] = values[own]
        number = np.full(len(task.variants.roster), len(liked))
        number[liked] = np.arange(len(liked))
        self.parts = np.ascontiguousarray(number[parts][:, np.isin(parts, liked).any(axis=0)])

    def outcomes(self, codes: np.ndarray, draws: bool) -> np.ndarray:
        """People x variants x the mean or else the draws."""
        x, wanted = self.columns.of(codes), slice(None if draws else 1)
        total = self.base[:, wanted] + (x @ self.shared[:, wanted])[:, None].astype(float)
        tastes = np.tensordot(x[:, self.tasted], self.tastes[..., wanted], 1)
        for part in self.parts.T:
            total += tastes[:, part]
        return self.unit * _INVERSE[self.link](total[..., :1] + total[..., 1:] if draws else total)


class GlmScorer:
    def __init__(self, task: Task, weights: Arrays, temper: float = 1.0) -> None:
        """`temper` scales how far the draws that compete in `wins` stray from the mean."""
        self._task, self._informed = task, bool(weights["informed"])
        main = Effects(task, within("main", weights))
        self._factors = [main] + [Effects(task, w) for w in [within("worth", weights)] if w]

        def tempered(values: np.ndarray) -> np.ndarray:
            return values[..., :1] + np.float32(temper) * values[..., 1:]

        base, tastes = tempered(main.base), tempered(main.tastes)
        columns = Columns(*(part[main.tasted] for part in main.columns))
        money = None
        if task.valued:
            columns = Columns.join([columns, *(factor.columns for factor in self._factors)])
            baseline = block_diag(*(factor.shared[:, :1] for factor in self._factors))
            worth = np.ones_like(base) * np.float32(main.unit * task.variants.keep[:, None])
            for factor in self._factors[1:]:
                worth *= factor.unit * np.exp(tempered(factor.base))
            money = baseline.astype(np.float32), worth, task.variants.cost.astype(np.float32)
        tastes = np.ascontiguousarray(tastes.swapaxes(0, 1))
        spans = [np.flatnonzero(own.any(axis=1)) for own in tastes]
        used = np.array([(row[0], row[-1] + 1) if len(row) else (0, 0) for row in spans], np.uint32)
        contenders = np.arange(len(base)) if task.valued else _contenders(base, main.parts)
        self._tables = *columns, tastes, used, base, main.parts, contenders, money

    def _outcomes(self, codes: np.ndarray, draws: bool) -> np.ndarray:
        gross = np.prod([factor.outcomes(codes, draws) for factor in self._factors], axis=0)
        return net(self._task, gross.swapaxes(1, 2))

    def expected(self, codes: np.ndarray) -> np.ndarray:
        return self._outcomes(codes, draws=False)[:, 0]

    def spread(self, codes: np.ndarray) -> np.ndarray:
        pieces = np.array_split(
            codes, 1 + len(codes) * self._factors[0].base.size // _CELLS_AT_ONCE
        )
        return np.vstack([self._outcomes(piece, draws=True).std(axis=1) for piece in pieces])

    def wins(self, codes: np.ndarray, eligible: np.ndarray) -> np.ndarray:
        if not self._informed:
            return eligible / eligible.sum(axis=1, keepdims=True)
        return wins(codes, eligible, *self._tables)


def _contenders(base: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Of variants that suit the same people, only one that leads the rest in a draw can win it."""
    kind = (
        np.unique(parts, axis=0, return_inverse=True)[1]
        if parts.size
        else np.zeros(len(parts), int)
    )
    best = np.full((kind.max() + 1, base.shape[1]), -np.inf, np.float32)
    np.maximum.at(best, kind, base)
    return np.flatnonzero((base == best[kind]).any(axis=1))
