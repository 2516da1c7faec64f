"""Predictions and chances of winning from a published model."""

import numpy as np
from numba import njit
from scipy.special import expit

from befit.learn.glm import priors
from befit.learn.glm.outcomes import Link
from befit.learn.glm.publishing import CONSTANT, LANES, within
from befit.learn.glm.terms import ANY, Columns, column, matches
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

        def decks(values: np.ndarray) -> np.ndarray:
            draws = values[..., :1] + np.float32(temper) * values[..., 1:]
            dealt = draws.reshape(*draws.shape[:-1], draws.shape[-1] // LANES, LANES)
            return np.ascontiguousarray(np.moveaxis(dealt, -2, 0))

        base, tastes = decks(main.base), decks(main.tastes)
        tastes = tastes.reshape(len(base), len(main.tasted), tastes.shape[2] * LANES)
        # Which of the main model's columns, then the worth's, the kernel reads, and what for.
        columns = Columns(*(part[main.tasted] for part in main.columns))
        baseline, worth = np.zeros((0, 2), np.float32), base[:, :0]
        if task.valued:
            every = [factor.columns for factor in self._factors]
            width = max(each.tables.shape[2] for each in every)
            columns = Columns.join([_widened(each, width) for each in [columns, *every]])
            baseline = np.zeros((sum(len(each.reads) for each in every), 2), np.float32)
            baseline[: len(main.shared), 0] = main.shared[:, 0]
            worth = np.ones_like(base) * np.float32(main.unit * task.variants.keep[:, None])
            for factor in self._factors[1:]:
                baseline[len(main.shared) :, 1] = factor.shared[:, 0]
                worth *= factor.unit * np.exp(decks(factor.base))
        contenders = np.arange(len(task.variants)) if task.valued else _contenders(base, main.parts)
        cost = task.variants.cost.astype(np.float32)
        logistic = main.link == Link.LOGIT
        worth = np.ascontiguousarray(worth)
        self._tables = (
            *columns,
            tastes,
            base,
            main.parts,
            contenders,
            baseline,
            worth,
            cost,
            logistic,
        )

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
        return _wins(codes, eligible, *self._tables)


def _widened(columns: Columns, width: int) -> Columns:
    missing = width - columns.tables.shape[2]
    return Columns(columns.reads, np.pad(columns.tables, [(0, 0), (0, 0), (0, missing)]))


def _contenders(base: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Of variants that suit the same people, only one that leads the rest in a draw can win it."""
    kind = (
        np.unique(parts, axis=0, return_inverse=True)[1]
        if parts.size
        else np.zeros(len(parts), int)
    )
    draws = np.hstack(list(base))
    best = np.full((kind.max() + 1, draws.shape[1]), -np.inf, np.float32)
    np.maximum.at(best, kind, draws)
    return np.flatnonzero((draws == best[kind]).any(axis=1))


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _wins(
    codes: np.ndarray,
    eligible: np.ndarray,
    reads: np.ndarray,
    tables: np.ndarray,
    tastes: np.ndarray,
    base: np.ndarray,
    parts: np.ndarray,
    contenders: np.ndarray,
    baseline: np.ndarray,
    worth: np.ndarray,
    cost: np.ndarray,
    logistic: bool,
) -> np.ndarray:
    """Every innermost loop runs over draws, so that it compiles to vector instructions."""
    wins, variants, tasted = np.zeros(eligible.shape), eligible.shape[1], tastes.shape[1]
    liking = np.empty(tastes.shape[2], np.float32)
    score, best = np.empty(LANES, np.float32), np.empty(LANES, np.float32)
    winner, one = np.empty(LANES, np.int32), np.float32(1)
    for i in range(len(codes)):
        free, level, spending = True, np.float32(0), np.float32(0)
        for v in range(variants):
            free &= eligible[i, v]
        for j in range(len(baseline)):
            x = column(codes, i, reads, tables, tasted + j)
            level, spending = level + x * baseline[j, 0], spending + x * baseline[j, 1]
        spending = np.exp(spending) if len(baseline) else one
        for deck in range(len(base)):
            for k in range(len(liking)):
                liking[k] = 0
            for j in range(tasted):
                x = column(codes, i, reads, tables, j)
                if x != 0:
                    for k in range(len(liking)):
                        liking[k] += x * tastes[deck, j, k]
            for d in range(LANES):
                best[d], winner[d] = -np.inf, 0
            for place in range(len(contenders) if free else variants):
                v = contenders[place] if free else place
                if not eligible[i, v]:
                    continue
                for d in range(LANES):
                    score[d] = base[deck, v, d] + level
                for c in range(parts.shape[1]):
                    start = np.uint64(parts[v, c] * LANES)
                    for d in range(LANES):
                        score[d] += liking[start + np.uint64(d)]
                if worth.shape[1]:
                    if logistic:
                        for d in range(LANES):
                            # exp(-score), as a power: the library's would not be vectorised.
                            t = score[d] * np.float32(1 / 256)
                            t = one - t + np.float32(0.5) * t * t
                            for _ in range(8):
                                t *= t
                            score[d] = one / (one + t)
                    for d in range(LANES):
                        score[d] = score[d] * spending * worth[deck, v, d] - cost[v]
                for d in range(LANES):
                    leads = score[d] > best[d]
                    winner[d] = np.int32(v) if leads else winner[d]
                    best[d] = score[d] if leads else best[d]
            for d in range(LANES):
                wins[i, np.uint32(winner[d])] += 1 / (LANES * len(base))
    return wins
