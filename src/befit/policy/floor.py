"""The floor: the share of decisions that explores whatever the model believes, and the draw."""

import numpy as np
from numba import njit

from befit.learn.published import Published
from befit.policy.draws import uniform
from befit.spec.policy import PolicySpec
from befit.spec.time import DAY, duration

_START = 0.1
_HALVING_DECISIONS = 500


class Floor:
    """1 during the explore period. Then it halves each day, shrinks with data, and stays level."""

    def __init__(self, settings: PolicySpec, model: Published | None) -> None:
        self._level = settings.floor
        self._explores_until: float = np.inf
        self._extra = 0.0
        if model is not None and model.first_at is not None:
            period = duration(settings.explore) if settings.explore else 0
            self._explores_until = model.first_at + period
            self._extra = max(_START - self._level, 0) / (1 + model.decisions / _HALVING_DECISIONS)
        elif model is not None and not settings.explore:
            self._explores_until = -np.inf

    def share(self, now: int) -> float:
        if now < self._explores_until:
            return 1.0
        return self._level + self._extra * 0.5 ** ((now - self._explores_until) / DAY)


@njit(cache=True, nogil=True)
def _starved(exploit: np.ndarray, eligible: np.ndarray, weights: np.ndarray) -> None:
    """Fills `weights` with the floor's split for one person: in proportion to 1 / (p + 1/K)."""
    even = 1 / eligible.sum()
    for v in range(len(exploit)):
        weights[v] = eligible[v] / (exploit[v] + even)
    weights /= weights.sum()


@njit(cache=True, nogil=True)
def with_floor(exploit: np.ndarray, eligible: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The probabilities that `draw` draws from, given each person's floor."""
    mixed = np.empty(exploit.shape)
    for i in range(len(exploit)):
        _starved(exploit[i], eligible[i], mixed[i])
        mixed[i] = floor[i] * mixed[i] + (1 - floor[i]) * exploit[i]
    return mixed


@njit(cache=True, nogil=True)
def draw(
    exploit: np.ndarray, eligible: np.ndarray, floor: float, key: int, salt: int
) -> tuple[int, float, bool]:
    """For one person: a variant, its probability, and whether the floor chose it."""
    starved = np.empty(len(exploit))
    _starved(exploit, eligible, starved)
    u = uniform(key, salt)
    explores = u < floor
    left = u / floor if explores else (u - floor) / (1 - floor)
    chosen = 0
    for v in range(len(exploit)):
        share = starved[v] if explores else exploit[v]
        if share > 0:
            chosen, left = v, left - share
            if left < 0:
                break
    return chosen, min(floor * starved[chosen] + (1 - floor) * exploit[chosen], 1.0), explores


@njit(cache=True, nogil=True)
def draw_each(
    exploit: np.ndarray, eligible: np.ndarray, floor: float, keys: np.ndarray, salt: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    chosen, probability = np.empty(len(keys), np.int32), np.empty(len(keys))
    explores = np.empty(len(keys), np.bool_)
    for i in range(len(keys)):
        chosen[i], probability[i], explores[i] = draw(exploit[i], eligible[i], floor, keys[i], salt)
    return chosen, probability, explores
