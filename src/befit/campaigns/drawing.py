"""Draws for many people within a ration, and gives the control the team's own assignment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from befit.campaigns.live import Live
from befit.campaigns.plugins import Allowance
from befit.errors import BefitError, suggest
from befit.policy.choosing import CONTROL, NOTHING, Choices, Policy
from befit.spec.columns import Columns
from befit.spec.values import as_text


@dataclass(frozen=True)
class Waiting:
    """People who each have something eligible."""

    keys: np.ndarray
    group: np.ndarray
    codes: np.ndarray
    eligible: np.ndarray
    own: np.ndarray | None  # what each gets if they are in the control, where a column says so


def own_variants(live: Live, columns: Columns) -> np.ndarray:
    """The variant that the control's column names for each person. Empty means nothing."""
    column, variants = live.control_column or "", live.variants

    def position(value: Any) -> int:
        if (name := as_text(value)) is None:
            return NOTHING
        alike = [name] if name in variants.index else variants.ids
        for variant in alike:
            if variant.lower() == name.lower():
                return variants.index[variant]
        raise BefitError(
            f"The control's column '{column}' names a variant '{name:.100}', and there is none. "
            f"{suggest(name, variants.ids)}"
        )

    return columns.each(column, position)


def draw(
    policy: Policy, people: Waiting, now: int, send: str, allowance: Allowance | None, ahead: float
) -> tuple[Choices, np.ndarray]:
    """The choices, and what each was drawn from. Whoever had nothing left gets nothing."""

    def choose(rows: slice | np.ndarray, eligible: np.ndarray) -> Choices:
        group = people.group[rows]
        made = policy.choose(people.keys[rows], group, people.codes[rows], eligible, now, send)
        if people.own is not None:
            own = people.own[rows]
            theirs = (group == CONTROL) & eligible[np.arange(len(own)), own]
            made.variant[theirs] = own[theirs]
        return made

    if allowance is None:
        return choose(slice(None), people.eligible), people.eligible
    size, start = len(people.keys), 0
    variant, probability = np.full(size, NOTHING, np.int32), np.ones(size)
    explore, masked = np.zeros(size, bool), np.empty_like(people.eligible)
    while start < size:
        mask = allowance.mask(people.keys[start:], people.eligible[start:], ahead - start)
        step = slice(start, start + len(mask))
        rows = start + np.flatnonzero(mask.any(axis=1))
        made = choose(rows, mask[rows - start])
        masked[step], variant[step] = mask, NOTHING
        variant[rows], probability[rows] = made.variant, made.probability
        explore[rows] = made.explore
        start += allowance.take(variant[step])
    return Choices(variant, probability, people.group, explore), masked
