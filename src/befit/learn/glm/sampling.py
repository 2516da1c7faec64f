"""A sample of the log that has a fixed size, merges, and can be extended by a day.

It favours conversions, rarely sent variants and recent days. Every example has a fixed priority and
the lowest are kept, so each one's chance of being kept is known, and the model can undo it exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b

import numpy as np

from befit.learn.history import Lesson, summed
from befit.learn.model import Arrays, Task

SIZE = 120_000
_FADING_DAYS = 40  # in a full sample, a day that much older is kept e times more thinly
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Sample:
    rows: Arrays
    threshold: float = np.inf  # every example of a lower priority is among the rows

    def distortion(self) -> np.ndarray:
        """What the sampling added to each row's log-odds of being a conversion."""
        room, rate = self.threshold + self.rows["appeal"].astype(float), self.rows["rate"]
        return np.minimum(room - np.log(rate), 0) - np.minimum(room - np.log1p(-rate), 0)


def variant_numbers(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `parts`, and which of them each row is."""
    which, count = np.zeros(len(parts), np.intp), 1
    for column in parts.T:
        keys = which * (int(column.max(initial=0)) + 1) + column
        present = np.bincount(keys) > 0
        which, count = (present.cumsum() - 1)[keys], int(present.sum())
    example = np.zeros(count, np.intp)
    example[which] = np.arange(len(parts))
    return parts[example], which


def sample(
    task: Task, lessons: Sequence[Lesson], memory: Arrays, by_outcome: bool
) -> tuple[Sample, Arrays]:
    """The sample, and the memory that saves loading its closed lessons again."""
    closed = np.array([_tag(lesson) for lesson in lessons if lesson.closed], np.int64)
    kept, known = _nothing(task), set()
    if "lessons" in memory:
        unchanged = np.isin(memory["lesson"], closed)
        rows = {name: memory[name][unchanged] for name in kept.rows}
        kept, known = Sample(rows, float(memory["threshold"])), set(memory["lessons"].tolist())

    def extended(start: Sample, more: list[Lesson]) -> Sample:
        if not more:
            return start
        return _merge([start, summed(more, partial(_ranked, by_outcome=by_outcome), _merge)])

    kept = extended(kept, [new for new in lessons if new.closed and _tag(new) not in known])
    whole = extended(kept, [lesson for lesson in lessons if not lesson.closed])
    return whole, kept.rows | {"lessons": closed, "threshold": np.array(kept.threshold)}


def _tag(lesson: Lesson) -> int:
    return int.from_bytes(blake2b(lesson.key.encode(), digest_size=7).digest())


def _nothing(task: Task) -> Sample:
    numbers = ("value", "arrived", "appeal", "rate")
    rows: Arrays = {name: np.zeros(0, np.float32) for name in numbers}
    rows["codes"] = np.zeros((0, len(task.features.used)), np.uint8)
    rows["parts"] = task.variants.parts[:0]
    rows["converted"], rows["priority"] = np.zeros(0, bool), np.zeros(0)
    rows["day"], rows["lesson"] = np.zeros(0, np.int32), np.zeros(0, np.int64)
    return Sample(rows)


def _ranked(lesson: Lesson, by_outcome: bool) -> Sample:
    examples = lesson.load()
    n, converted = len(examples), examples.converted
    variant = variant_numbers(examples.parts)[1]
    rarity = np.log(n / np.bincount(variant)) / 2
    arrived = examples.arrived.astype(np.float32).clip(min=1e-3)
    appeal = (rarity + lesson.day / _FADING_DAYS).astype(np.float32)[variant] + np.log(arrived)
    rate = np.float32((converted.sum() + 0.5) / (n + 1) if by_outcome else 0.5)
    # Evenly spread rather than random, so each variant keeps its exact share of each outcome.
    luck = np.empty(n)
    order = np.argsort((2 * variant + converted).astype(np.min_scalar_type(2 * n)), kind="stable")
    turns = np.random.default_rng([abs(lesson.day), n]).random() + _GOLDEN * np.arange(n)
    luck[order] = np.ceil(turns) - turns + 1e-12
    rows = {
        "codes": examples.codes,
        "parts": examples.parts,
        "converted": converted,
        "value": examples.value.astype(np.float32),
        "arrived": arrived,
        "day": np.full(n, lesson.day, np.int32),
        "lesson": np.full(n, _tag(lesson)),
        "appeal": appeal,
        "rate": np.full(n, rate),
        "priority": np.log(luck * np.where(converted, rate, 1 - rate)) - appeal,
    }
    return Sample(rows)


def _merge(samples: Sequence[Sample]) -> Sample:
    priority = np.concatenate([sample.rows["priority"] for sample in samples])
    threshold = min(sample.threshold for sample in samples)
    if len(priority) > SIZE:
        threshold = min(threshold, float(np.partition(priority, SIZE)[SIZE]))
    rows = {name: np.concatenate([s.rows[name] for s in samples]) for name in samples[0].rows}
    if threshold < np.inf:
        kept = np.flatnonzero(priority < threshold)
        rows = {name: column.take(kept, axis=0) for name, column in rows.items()}
    return Sample(rows, threshold)
