"""For each person, which variant wins each posterior draw: most of the cost of deciding."""

from typing import Any

import numpy as np
from numba import njit

from befit.learn.glm.lanes import LANES, count_equal, each, load, store, where_greater
from befit.learn.glm.terms import column

Money = tuple[np.ndarray, np.ndarray, np.ndarray]


@njit(cache=True, nogil=True, error_model="numpy")
def wins(
    codes: np.ndarray,
    eligible: np.ndarray,
    reads: np.ndarray,
    tables: np.ndarray,
    tastes: np.ndarray,
    used: np.ndarray,
    base: np.ndarray,
    parts: np.ndarray,
    contenders: np.ndarray,
    money: Money | None,
) -> np.ndarray:
    """Variant v scores `base[v]`, and for each of its `parts` the columns times their `tastes`.

    `tastes` is alternatives x columns x draws, and `used` has the range of columns of each
    alternative. Only `contenders` can win when everything is eligible. For a valued goal, `money`
    has the coefficients of the remaining columns (for the score and, if that is log-odds, for the
    logarithm of the worth), each variant's worth in each draw, and its cost.
    """
    shares, (variants, draws), tasted = np.zeros(eligible.shape), base.shape, tastes.shape[1]
    x, liking = np.empty(len(reads), np.float32), np.empty(len(tastes) * LANES, np.float32)
    running = np.empty(variants, np.uint32)
    for i in range(len(codes)):
        for j in range(len(x)):
            x[j] = column(codes, i, reads, tables, j)
        level, spending = np.float32(0), np.float32(0)
        if money is not None:
            baseline, worth, cost = money
            for j in range(len(baseline)):
                level += x[tasted + j] * baseline[j, 0]
                spending += x[tasted + j] * baseline[j, -1]
            spending = np.exp(spending) if baseline.shape[1] > 1 else np.float32(1)
        runners = _field(eligible, i, contenders, running)
        for deck in range(0, draws, LANES):
            for a in range(len(tastes)):
                total = each(0)
                for j in range(used[a, 0], used[a, 1]):
                    total = total + each(x[j]) * load(tastes, (a * tasted + j) * draws + deck)
                store(liking, a * LANES, total)
            best, winner = each(-np.inf), each(running[0])
            for place in range(runners):
                v = running[place]
                score = load(base, v * draws + deck)
                for c in range(parts.shape[1]):
                    score = score + load(liking, parts[v, c] * LANES)
                if money is not None:
                    score = score + each(level)
                    if baseline.shape[1] > 1:
                        score = _logistic(score) * each(spending)
                    score = score * load(worth, v * draws + deck) - each(cost[v])
                winner = where_greater(score, best, each(v), winner)
                best = where_greater(score, best, score, best)
            for place in range(runners):
                shares[i, running[place]] += count_equal(winner, each(running[place])) * (1 / draws)
    return shares


@njit(cache=True, nogil=True, inline="always")
def _field(eligible: np.ndarray, i: int, contenders: np.ndarray, running: np.ndarray) -> int:
    """Lists in `running` the variants that could win for person i, and counts them."""
    runners = 0
    for v in range(eligible.shape[1]):
        runners += eligible[i, v]
    if runners == eligible.shape[1]:
        for place in range(len(contenders)):
            running[place] = contenders[place]
        return len(contenders)
    runners = 0
    for v in range(eligible.shape[1]):
        running[runners] = v
        runners += eligible[i, v]
    return runners


@njit(cache=True, nogil=True, inline="always")
def _logistic(odds: Any) -> Any:
    """With the exponential as a 256th power, since the library's has no vector form."""
    one, small = each(1), odds * each(1 / 256)
    power = one - small + each(0.5) * small * small
    for _ in range(8):
        power = power * power
    return one / (one + power)
