"""From the members of base personas to a trained model. Pure, and bounded by a sample."""

import json
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from befit.learn.published import pack, unpack
from befit.personas import minhash
from befit.personas.overlaps import Overlaps
from befit.personas.regression import Examples, Regression, sweep
from befit.policy.draws import salt, uniforms

MAX_EXAMPLES = 100_000
_HELD_OUT = 0.15  # to choose the penalty on, and as much again to measure accuracy
_ENOUGH_TO_SPLIT = 200
_PENALTY_FOR_FEW = 0.4


@dataclass(frozen=True)
class Fitted:
    """Plain data, with no ids."""

    base: list[str]
    traits: list[str]
    weights: np.ndarray  # traits x personas, with the intercepts as one more row

    def to_bytes(self) -> bytes:
        names = json.dumps([self.base, self.traits]).encode()
        return pack({"names": np.array(names), "weights": self.weights})

    @classmethod
    def from_bytes(cls, body: bytes) -> "Fitted":
        arrays = unpack(body)
        base, traits = json.loads(arrays["names"].item())
        return cls(base, traits, arrays["weights"])

    def log_odds(self) -> np.ndarray:
        """Traits x personas: how a trait alone moves the odds of each against all the others."""
        others = np.exp(self.weights[-1] - self.weights[-1].max()) * (1 - np.eye(len(self.base)))
        others /= others.sum(axis=1, keepdims=True)
        return self.weights[:-1] - np.log(np.exp(self.weights[:-1]) @ others.T)


@dataclass(frozen=True)
class Quality:
    """`baseline` is the accuracy of always guessing the largest persona."""

    examples: int
    selected: int  # traits
    penalty: float
    tested: int = 0
    accuracy: float | None = None
    baseline: float | None = None


def sampling_rates(sizes: np.ndarray) -> np.ndarray:
    """Large personas are thinned, and small ones kept whole."""
    return np.minimum(1, MAX_EXAMPLES / len(sizes) / np.maximum(sizes, 1))


def fit(
    base: list[str],
    names: list[str],
    held: csr_array,
    classes: np.ndarray,
    keys: np.ndarray,
    seed: int,
    *,
    exact: bool = True,
    rates: np.ndarray | None = None,
) -> tuple[Fitted, Quality]:
    """Each row of `held` (people x `names`) is in the one persona that `classes` gives.

    Rows with the same key are held out together. `rates` says how a sample was already thinned.
    """
    count, lot = len(base), uniforms(keys, salt(seed, "persona split"))
    split = len(np.unique(keys)) >= _ENOUGH_TO_SPLIT
    known = np.flatnonzero(lot >= 2 * _HELD_OUT * split)
    members = classes[known, None] == np.arange(count)
    if exact:
        selected = Overlaps.of(held[known], members).best()
    else:
        selected = minhash.overlaps(held[known], members, keys[known], seed).best()

    thinning = sampling_rates(np.bincount(classes, minlength=count))
    sample = np.flatnonzero(uniforms(keys, salt(seed, "persona sample")) < thinning[classes])
    rates = thinning if rates is None else rates * thinning
    examples, lot = Examples(held[sample][:, selected], classes[sample]), lot[sample]
    quality, start = Quality(len(sample), len(selected), _PENALTY_FOR_FEW), None
    if split:
        validation, test = (
            examples[(lot >= _HELD_OUT) & (lot < 2 * _HELD_OUT)],
            examples[lot < _HELD_OUT],
        )
        penalty, start = sweep(examples[lot >= 2 * _HELD_OUT], validation, count)
        guesses = (test.scores(start) - np.log(rates)).argmax(axis=1)
        stands_for = 1 / rates[test.classes]
        accuracy = np.average(guesses == test.classes, weights=stands_for)
        baseline = np.bincount(test.classes, stands_for).max() / stands_for.sum()
        quality = Quality(len(sample), len(selected), penalty, len(guesses), accuracy, baseline)
    weights = Regression(examples, count, start).fit(quality.penalty)
    weights[-1] -= np.log(rates)
    used = weights[:-1].any(axis=1)
    return Fitted(base, [names[t] for t in selected[used]], weights[np.append(used, True)]), quality
