"""Fits a campaign's model, and keeps of it only what bears on today's decisions.

Each published coefficient has its `members` (the alternatives that it applies to), the `column`
that it multiplies (CONSTANT for none), a `mean`, and `deviations` from that in each draw.
"""

import math
from collections.abc import Sequence

import numpy as np

from befit.learn.glm import outcomes, priors
from befit.learn.glm.fitting import Fitted, Fitter, Recipe
from befit.learn.glm.lanes import LANES
from befit.learn.glm.sampling import sample
from befit.learn.glm.terms import ANY, SHARED, Columns, Shape, Term
from befit.learn.history import Lesson
from befit.learn.model import Arrays, Fit, Task

CONSTANT = -1
_MAX_DRAWS = 256
_FIRST_DRAWS = 128  # with fewer, chance would skew the split from which most is learnt
_NEGLIGIBLE = 0.03  # inclusion


def fit(task: Task, lessons: Sequence[Lesson], memory: Arrays, selective: bool) -> Fit:
    """`auto` models a value as a conversion times its worth, and `linear` models it directly."""
    direct = task.valued and not selective
    drawn, kept = sample(task, lessons, within("sample", memory), by_outcome=not direct)
    usual = float(task.advice.get("prior_level", 0.0))
    main = outcomes.values(drawn) if direct else outcomes.conversions(drawn, usual)
    tested = bool(drawn.rows["converted"].any())
    draws = LANES * math.ceil(3 * len(task.variants.live) / LANES)
    draws = min(draws if tested else max(draws, _FIRST_DRAWS), _MAX_DRAWS)
    fitters = {"main": Fitter(task, main, Recipe(selective), draws)}
    if task.valued and selective:
        recipe = Recipe(selective, priors.WORTH_DOUBT)
        fitters["worth"] = Fitter(task, outcomes.order_values(drawn), recipe, draws)
    advice = fitters["main"].advice
    # A first send on advice that is the same for all would go nearly whole to the favourite.
    first_guess = not tested and not advice.weights.any()
    weights = {"informed": np.array(tested or bool(advice)), "first_guess": np.array(first_guess)}
    remembered = _named("sample", kept)
    for name, fitter in fitters.items():
        fitted = fitter.fit(within(name, memory))
        weights |= _named(name, _published(fitter, fitted))
        remembered |= _named(name, fitter.remembered(fitted))
    return Fit(weights, remembered)


def _named(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def _published(fitter: Fitter, fitted: Fitted) -> Arrays:
    words, outcome, advice = fitter.layout.vocabulary, fitter.outcomes, fitter.advice
    spelt, rows = [advice.columns], [_advised(fitter)]
    first: dict[Term, int] = {}
    # Each slot's columns come together, so that scoring can skip those of other components.
    for term in sorted(fitted.coefficients, key=lambda term: -term.slot):
        mean, deviations = fitted.coefficients[term], fitted.deviations[term]
        if term.past or fitted.inclusion.get(term, 1) < _NEGLIGIBLE:
            continue
        members, columns = fitter.layout.slots[term.slot].members, np.array([CONSTANT])
        if term.shape != Shape.CONSTANT:
            if term.person not in first:
                first[term.person] = sum(len(each.reads) for each in spelt)
                spelt.append(words.columns(term))
            columns = first[term.person] + np.arange(len(mean) // len(members))
        elif term.slot == SHARED:
            mean = mean + outcome.centre + _lately(fitted.coefficients)
            deviations = deviations + _lately(fitted.deviations)
        elif term.slot in fitter.layout.slots.mains:
            mean = mean + advice.mean[members.max(axis=1, initial=ANY)]
        applies = members.repeat(len(columns), axis=0), np.tile(columns, len(members))
        rows.append((*applies, mean, deviations))
    members, column, mean, deviations = (np.concatenate(each) for each in zip(*rows, strict=True))
    return Columns.join(spelt)._asdict() | {
        "members": members,
        "column": column.astype(np.int16),
        "mean": mean.astype(np.float32),
        "deviations": deviations.astype(np.float16),
        "link": np.array(outcome.link),
        "unit": np.array(outcome.unit),
    }


def _advised(fitter: Fitter) -> tuple[np.ndarray, ...]:
    """Advised tastes are coefficients without doubt. The campaign's own terms correct them."""
    slots = fitter.layout.slots
    members = np.vstack([slots[slot].members for slot in slots.mains])
    weights = fitter.advice.weights[members.max(axis=1)]
    group, column = np.nonzero(weights)
    return members[group], column, weights[group, column], np.zeros((len(group), fitter.draws))


def _lately(by_term: dict[Term, np.ndarray]) -> np.ndarray:
    """The level of the last week of periods, which evens out the weekdays."""
    return by_term.get(Term(Shape.LEVEL, SHARED), np.zeros(1))[-7:].mean(axis=0)
