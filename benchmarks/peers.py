"""The peers, each given well-prepared features, as a careful user would prepare them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from play import Day, Player
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, PowerTransformer
from worlds import World


class Peer:
    """Learns incrementally, from each day's sends once `lag` more days have passed."""

    def __init__(self, world: World, seed: int) -> None:
        self.world, self.rng = world, np.random.default_rng([seed, 2])
        self.k = len(world.variants)
        self.lag = int(world.mean_delay_days)
        self.scale = 1.0 if world.order_value is None else float(world.order_value.mean())
        self.binary = world.order_value is None
        self.trained = False
        sample = pl.concat([world.people(0, np.random.default_rng(i)) for i in range(4)])
        text = [name for name, kind in sample.schema.items() if kind == pl.String]
        self.encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
            remainder=PowerTransformer(),
        ).fit(sample)

    def choose(self, people: pl.DataFrame, day: int) -> np.ndarray:
        if not self.trained:
            return self.rng.integers(self.k, size=len(people))
        return self.pick(self.encoder.transform(people), day)

    def learn(self, history: list[Day], day: int) -> None:
        if day >= self.lag:
            ripe = history[day - self.lag]
            x = self.encoder.transform(ripe.people)
            self.update(x, ripe.chosen, ripe.reward / self.scale, day - self.lag)
            self.trained = True

    def pick(self, x: np.ndarray, day: int) -> np.ndarray:
        raise NotImplementedError

    def update(self, x: np.ndarray, chosen: np.ndarray, reward: np.ndarray, day: int) -> None:
        raise NotImplementedError


class Mabwiser(Peer):
    def __init__(self, world: World, seed: int, policy: str, **options: float) -> None:
        from mabwiser.mab import MAB, LearningPolicy

        super().__init__(world, seed)
        self.contextual = policy != "ThompsonSampling"
        self.mab = MAB(list(range(self.k)), getattr(LearningPolicy, policy)(**options), seed=seed)

    def learn(self, history: list[Day], day: int) -> None:
        if not self.lag:
            super().learn(history, day)
            return
        from mabwiser.mab import MAB

        # Refitting is cheap here, and lets it see late conversions.
        self.mab = MAB(
            self.mab.arms, self.mab.learning_policy, seed=int(self.rng.integers(1 << 30))
        )
        x = self.encoder.transform(pl.concat([past.people for past in history]))
        chosen, reward = np.hstack([(past.chosen, past.reward) for past in history])
        self.update(x, chosen.astype(int), reward / self.scale, day)
        self.trained = True

    def pick(self, x: np.ndarray, day: int) -> np.ndarray:
        return np.array(self.mab.predict(x))

    def update(self, x: np.ndarray, chosen: np.ndarray, reward: np.ndarray, day: int) -> None:
        if self.contextual:
            self.mab.partial_fit(chosen, reward, x)
        else:
            self.mab.partial_fit(chosen, (reward > 0).astype(int))


class VowpalWabbit(Peer):
    def __init__(self, world: World, seed: int, flags: str) -> None:
        import vowpalwabbit

        super().__init__(world, seed)
        self.vw = vowpalwabbit.Workspace(f"--cb_explore_adf -q UA --quiet {flags}")
        self.actions = [f"|A {' '.join(parts)}" for parts in world.variants]
        self.logged: dict[int, np.ndarray] = {}

    @staticmethod
    def shared(row: np.ndarray) -> str:
        return "shared |U " + " ".join(f"f{i}:{row[i]:.3f}" for i in np.flatnonzero(row))

    def pick(self, x: np.ndarray, day: int) -> np.ndarray:
        pmf = np.array([self.vw.predict([self.shared(row), *self.actions]) for row in x])
        pmf /= pmf.sum(1, keepdims=True)
        chosen = (pmf.cumsum(1) < self.rng.random((len(x), 1))).sum(1).clip(max=self.k - 1)
        self.logged[day] = pmf[np.arange(len(x)), chosen]
        return chosen

    def update(self, x: np.ndarray, chosen: np.ndarray, reward: np.ndarray, day: int) -> None:
        logged = self.logged.pop(day, np.full(len(x), 1 / self.k))
        for row, arm, earned, p in zip(x, chosen, reward, logged, strict=True):
            lines = [self.shared(row), *self.actions]
            lines[arm + 1] = f"0:{-earned:.4f}:{p:.6f} {lines[arm + 1]}"
            self.vw.learn(lines)


class BayesianBandits(Peer):
    """One empirical-Bayes model of person, variant parts and their products, sampled from."""

    def __init__(self, world: World, seed: int, interaction: float) -> None:
        from bayesianbandits import EmpiricalBayesGLM, EmpiricalBayesNormalRegressor

        super().__init__(world, seed)
        learner = EmpiricalBayesGLM if self.binary else EmpiricalBayesNormalRegressor
        self.model = learner(random_state=seed)
        self.parts = OneHotEncoder(sparse_output=False).fit_transform(world.variants)
        self.interaction = interaction

    def design(self, x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        parts = self.parts[chosen]
        cross = (x[:, :, None] * parts[:, None, :]).reshape(len(x), -1)
        return np.hstack([np.full((len(x), 1), 10.0), x, parts, self.interaction * cross])

    def pick(self, x: np.ndarray, day: int) -> np.ndarray:
        picks = []
        for chunk in np.array_split(x, max(1, len(x) * self.k // 400)):  # a fresh draw for each
            n = len(chunk)
            rows = self.design(np.repeat(chunk, self.k, 0), np.tile(np.arange(self.k), n))
            picks.append(self.model.sample(rows).reshape(n, self.k).argmax(1))
        return np.concatenate(picks)

    def update(self, x: np.ndarray, chosen: np.ndarray, reward: np.ndarray, day: int) -> None:
        self.model.partial_fit(self.design(x, chosen), reward)


# Each library at its defaults, and at the best settings that a sweep over these worlds found.
PEERS: dict[str, Callable[[World, int], Player]] = {
    "mabwiser thompson": partial(Mabwiser, policy="ThompsonSampling"),
    "mabwiser linucb": partial(Mabwiser, policy="LinUCB"),
    "mabwiser linucb tuned": partial(Mabwiser, policy="LinUCB", alpha=0.2, l2_lambda=100.0),
    "mabwiser lints tuned": partial(Mabwiser, policy="LinTS", alpha=0.1, l2_lambda=100.0),
    "vw squarecb": partial(VowpalWabbit, flags="--squarecb"),
    "vw squarecb tuned": partial(VowpalWabbit, flags="--squarecb --gamma_scale 100 -l 0.05"),
    "bayesianbandits": partial(BayesianBandits, interaction=1.0),
    "bayesianbandits tuned": partial(BayesianBandits, interaction=0.15),
}
