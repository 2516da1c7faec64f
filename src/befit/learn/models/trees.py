"""Gradient-boosted trees over a person's features and the variant's alternatives."""

from collections.abc import Sequence

import numpy as np
import xgboost

from befit.learn.history import Lesson, sample
from befit.learn.model import Arrays, Fit, Scorer, Task
from befit.learn.uncertainty import Uncertain, evidence

MAX_EXAMPLES = 500_000
_SETTINGS = {"max_depth": 4, "eta": 0.1, "min_child_weight": 5, "lambda": 10, "max_bin": 64}
_MAX_ROUNDS = 200


def _rows(task: Task, codes: np.ndarray, parts: np.ndarray, known: int) -> np.ndarray:
    sent = (parts[:, :, None] == np.arange(known)).any(axis=1)
    return np.hstack([task.features.dense(codes), sent], dtype=np.float32)


def fit(task: Task, lessons: Sequence[Lesson], memory: Arrays) -> Fit:
    examples = sample(lessons, MAX_EXAMPLES, task.seed)
    rows = _rows(task, examples.codes, examples.parts, len(task.variants.roster))
    scale = np.abs(examples.value).mean() + 1e-9 if task.valued else 1.0
    data = xgboost.DMatrix(rows, examples.value / scale, weight=examples.weight + 1e-6)
    settings = _SETTINGS | {
        "objective": "reg:squarederror" if task.valued else "binary:logistic",
        "base_score": (examples.value.sum() / scale + 0.5) / (len(examples) + 1),
    }
    rounds = 30
    if len(examples) >= 200:
        held = np.random.default_rng(task.seed).random(len(examples)) < 0.2
        learn, judge = (data.slice(np.flatnonzero(part)) for part in (~held, held))
        trial = xgboost.train(
            settings,
            learn,
            _MAX_ROUNDS,
            evals=[(judge, "held")],
            early_stopping_rounds=15,
            verbose_eval=False,
        )
        rounds = trial.best_iteration + 1
    trees = np.frombuffer(xgboost.train(settings, data, rounds).save_raw("ubj"), np.uint8)
    return Fit({"trees": trees, "scale": np.array(scale), **evidence(task, examples)})


def scorer(task: Task, weights: Arrays) -> Scorer:
    booster = xgboost.Booster(model_file=bytearray(weights["trees"]))
    parts, known = task.variants.parts, len(weights["tried"])

    def predict(codes: np.ndarray) -> np.ndarray:
        pairs = codes.repeat(len(parts), axis=0), np.tile(parts, (len(codes), 1))
        outcomes = booster.inplace_predict(_rows(task, *pairs, known))
        return outcomes.reshape(len(codes), len(parts)) * weights["scale"]

    return Uncertain(task, weights, predict)
