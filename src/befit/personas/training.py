"""Trains a persona model, and keeps what its report needs."""

from dataclasses import asdict, dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from befit.errors import BefitError
from befit.personas import census, feedback, minhash
from befit.personas.census import Census
from befit.personas.classifier import NO_TRAITS, PREDICTED, Classifier, place, spread
from befit.personas.fitting import Fitted, fit
from befit.policy.draws import salt
from befit.spec.time import DAY
from befit.store import events, personas

KEPT = 90 * DAY  # findings, for trends
_INFLUENTIAL = 10  # traits for each persona


class TooFewMembersError(BefitError):
    """There is nothing to learn from yet."""


@dataclass(frozen=True)
class Learnt:
    version: int
    people: int
    traits: int
    accuracy: float | None

    def __str__(self) -> str:
        right = (
            "" if self.accuracy is None else f", right for {self.accuracy:.0%} of those held out"
        )
        return f"{self.people:,} people and {self.traits:,} traits{right}"


def _digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def _defined(model: Classifier) -> str:
    spec = model.definition.catalogue.spec
    return _digest(model.definition.spec, spec.traits, spec.segments, spec.sources)


def _stored(model: Classifier) -> str:
    db = model.definition.db
    return _digest(personas.changes(db), sorted(events.editions(db, events.names(db)).items()))


def is_due(model: Classifier, *, daily: bool) -> bool:
    """Once a day, and after a change to the spec. Unless `daily`, also when there is new data."""
    if model.trained is None or model.trained.at // DAY != model.definition.db.now() // DAY:
        return True
    defined, stored = model.trained.stamp.split()
    return defined != _defined(model) or (not daily and stored != _stored(model))


def train(model: Classifier) -> Learnt:
    definition = model.definition
    db, spec = definition.db, definition.spec
    now, stamp = db.now(), f"{_defined(model)} {_stored(model)}"
    found = census.take(definition, now, model)
    advice = feedback.on(found)
    if len(np.unique(found.classes)) < 2:
        problems = " ".join(notice.text for notice in advice.notices if notice.level == "problem")
        raise TooFewMembersError(f"'{model.name}' needs two personas to learn from. {problems}")
    usable = np.flatnonzero(definition.usable)
    fitted, quality = fit(
        spec.base,
        [definition.catalogue.names[number] for number in usable],
        found.standing.held[found.examples][:, usable],
        found.classes,
        found.humans[found.examples],
        salt(db.seed, "personas", model.name),
        exact=spec.overlap == "exact",
    )
    findings = {
        "base": spec.base,
        "feedback": asdict(advice),
        "quality": asdict(quality),
        "influential": _influential(found, fitted),
        **_populations(found, fitted),
    }
    with db.write(f"personas {model.name}"):
        # Of two trainings at once, only the first may count those who joined since the last.
        first = personas.latest(db, model.name) == model.trained
        findings["joined"] = [[*key, size] for key, size in found.joined.items() if first]
        version = personas.publish(
            db, model.name, now, stamp, findings, fitted.to_bytes(), now - KEPT
        )
    return Learnt(version, len(found.examples), len(fitted.traits), quality.accuracy)


def _populations(found: Census, fitted: Fitted) -> dict[str, Any]:
    """The predictive segments' sizes, and signatures by which to compare them with later ones."""
    definition = found.definition
    placed = place(found.standing, definition.usable, spread(fitted, definition))
    inside = (placed.persona[:, None] == np.arange(len(fitted.base))) & (
        placed.reason == PREDICTED
    )[:, None]
    minima = minhash.minima(found.keys, csr_array(inside), salt(definition.db.seed, "population"))
    return {
        "predicted": inside.sum(axis=0).tolist(),
        "unclassified": int((placed.reason == NO_TRAITS).sum()),
        "signatures": [one.astype("<u2").tobytes().hex() for one in minhash.signatures(minima)],
    }


def _influential(found: Census, fitted: Fitted) -> dict[str, list[dict[str, Any]]]:
    """Those that move the odds furthest for the most people, and among them the strongest first."""
    numbers = [found.definition.catalogue.numbers[name] for name in fitted.traits]
    overlaps, odds = found.overlaps, fitted.log_odds()
    precision, recall, f1 = overlaps.precision, overlaps.recall, overlaps.f1
    reach = np.sqrt(overlaps.traits[numbers])
    chosen, taught = {}, np.unique(found.classes)
    for k, persona in enumerate(fitted.base):
        top = np.argsort(-np.abs(odds[:, k]) * reach, kind="stable")[:_INFLUENTIAL]
        chosen[persona] = [
            {
                "trait": fitted.traits[t],
                "log_odds": odds[t, k],
                "people": overlaps.traits[numbers[t]],
                "precision": precision[k, numbers[t]],
                "recall": recall[k, numbers[t]],
                "f1": f1[k, numbers[t]],
            }
            for t in sorted(top, key=lambda t: -odds[t, k])
            if abs(odds[t, k]) >= 0.05 and k in taught
        ]
    return chosen
