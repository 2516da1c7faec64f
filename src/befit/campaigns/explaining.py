"""The latest decisions, and why one of them fell as it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from befit.campaigns.live import Live
from befit.errors import NotFoundError
from befit.measure.sums import eligibility
from befit.people.identity import Identity
from befit.policy.choosing import GROUPS, TREATMENT, Policy
from befit.policy.draws import decision_id, decision_ids, key_of
from befit.spec.time import to_datetime
from befit.spec.values import person_id
from befit.store import decisions, log


@dataclass(frozen=True)
class Option:
    variant: str
    probability: float
    expected: float | None  # None before the first model


@dataclass(frozen=True)
class Influence:
    """How much further the variant was ahead of the others than for a typical value."""

    attribute: str
    value: Any
    effect: float


@dataclass(frozen=True)
class Explanation:
    """`options` and `influences` are empty unless the policy made the decision."""

    id: str
    person: str
    at: datetime
    send: str
    variant: str | None
    group: str
    explore: bool
    imported: bool
    probability: float | None
    model_version: int | None
    context: dict[str, Any]
    options: list[Option] = field(default_factory=list)  # the eligible ones, likeliest first
    influences: list[Influence] = field(default_factory=list)  # strongest first


def recent(live: Live, limit: int) -> pl.DataFrame:
    log.compact(live.db, live.row)
    rows = pl.DataFrame(schema=log.DECISIONS)
    for chunk in sorted(log.chunks(live.db, live.id), key=lambda c: c.last_at, reverse=True):
        if rows.height >= limit and chunk.last_at <= rows["at"][-1]:
            break
        more = log.read_decisions(live.db, chunk).drop_nulls("person")
        rows = pl.concat([rows, more]).sort("at", descending=True, maintain_order=True).head(limit)
    return rows.select(
        decision_ids(live.db.seed, live.name, rows),
        "person",
        pl.col("at").cast(pl.Datetime("us", "UTC")),
        *("send", "variant", "probability"),
        pl.col("group").replace_strict(dict(enumerate(GROUPS)), return_dtype=pl.String),
        "explore",
        model_version="model",
    )


def explain(live: Live, person: str, wanted: str | None) -> Explanation:
    db, who = live.db, Identity.of(live.db, person_id(person))
    log.compact(db, live.row)
    for held in reversed(decisions.held_by(db, live.id, who.ids)):
        id = decision_id(db.seed, live.name, key_of(held.person), held.at, held.send)
        if held.chunk is None or held.position is None or not who.owns(held.person, held.at):
            continue
        if wanted in (None, id):
            return _explained(live, id, *log.read_row(db, held.chunk, held.position))
    raise NotFoundError(f"'{live.name}' has no such decision for this person.")


def _explained(live: Live, id: str, row: dict[str, Any], context: dict[str, Any]) -> Explanation:
    found = Explanation(
        *(id, row["person"], to_datetime(row["at"]), row["send"], row["variant"]),
        *(GROUPS[row["group"]], bool(row["explore"]), row["floor"] is None),
        *(row["probability"], row["model"], context),
    )
    if found.imported or row["group"] != TREATMENT or found.variant is None:
        return found
    policy = live.loader.policy(row["revision"], row["model"])
    ids, codes = policy.variants.ids, policy.features.encode_one(context, row["at"])
    eligible = eligibility(pl.Series([row["eligible"]], dtype=pl.Binary), len(ids))
    chances = policy.probabilities(codes, eligible, np.array([row["floor"]]))[0]
    expected = policy.expected(codes)[0].tolist() if policy.scorer else [None] * len(ids)
    options = [Option(ids[v], float(chances[v]), expected[v]) for v in np.flatnonzero(eligible[0])]
    found.options.extend(sorted(options, key=lambda option: -option.probability))
    found.influences.extend(_influences(policy, codes, eligible[0], found.variant, context))
    return found


def _influences(
    policy: Policy,
    codes: np.ndarray,
    eligible: np.ndarray,
    variant: str,
    context: Mapping[str, Any],
) -> list[Influence]:
    """Swaps each attribute in turn for every value, weighted by how common that value is."""
    found = []
    for j, feature in enumerate(policy.features.used):
        swapped = np.repeat(codes, feature.size, axis=0)
        swapped[:, j] = np.arange(feature.size)
        expected = policy.expected(swapped)
        lead = expected[:, policy.variants.index[variant]] - expected[:, eligible].mean(axis=1)
        effect = lead[codes[0, j]] - np.dot(feature.shares, lead)
        found.append(Influence(feature.name, context.get(feature.name), float(effect)))
    return sorted(found, key=lambda influence: -abs(influence.effect))
