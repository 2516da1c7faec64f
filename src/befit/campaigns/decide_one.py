"""Decides for one person. It gives what `decide_many` gives for a table of one row."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from befit.campaigns import decision as why
from befit.campaigns.decision import Decision, send_name
from befit.campaigns.drawing import own_variants
from befit.campaigns.live import Live, Loader
from befit.campaigns.plugins import Allowance
from befit.people.identity import Identity
from befit.policy.choosing import CONTROL, GROUPS, NOTHING
from befit.policy.draws import decision_id, key_of
from befit.spec.columns import RowColumns
from befit.spec.values import attributes, person_id
from befit.store import decisions, log
from befit.store.decisions import ALWAYS, Held


def decide(
    loader: Loader,
    person: str,
    context: Mapping[str, Any] | None,
    among: Iterable[str] | None,
    send: str | None,
    dry_run: bool,
    reveal: bool = True,
) -> Decision:
    """Without `reveal`, templates see only what the caller passed, and nothing that is stored."""
    request = person_id(person), attributes(context, "The context"), among, send_name(send), reveal
    live = loader.last or loader.current()
    if dry_run:
        return _decide(live, *request, store=False)
    with loader.db.write(live.lock):
        return _decide(live, *request, store=True)


def _decide(
    live: Live,
    asked: str,
    given: Mapping[str, Any],
    among: Iterable[str] | None,
    send: str,
    reveal: bool,
    store: bool,
) -> Decision:
    db, policy = live.db, live.policy
    now = db.now()
    generation, linked, stored, decided = live.probe(asked, send, now - policy.window)
    if generation != live.generation:
        return _decide(live.loader.current(), asked, given, among, send, reveal, store)
    if live.row.paused:
        return Decision(why.PAUSED)
    who = Identity.of(db, asked) if linked else Identity(asked, asked, [])
    context = live.context_of_one(who, linked or stored, given, now)
    for gate in live.gates:
        if gate.blocks_one(who, context, now):
            return Decision(gate.reason)
    if policy.audience and not policy.audience(RowColumns(context, now))[0]:
        return Decision(why.OUTSIDE_AUDIENCE)
    eligible = policy.eligible_one(context, now, among)
    if eligible is None:
        return Decision(why.NOTHING_ELIGIBLE)
    shown = context if reveal else given
    if linked or decided:
        held = _held(live, who, send, now)
        for one in held:
            if send or one.variant is None or one.variant in live.variants.index:
                return _again(live, one, eligible, shown)
        now = max([now, *(one.at + 1 for one in held)])  # theirs was retired: decide afresh

    key = key_of(who.person)
    if live.assigner:
        group = live.assigner.group_of(policy, who, context, now, store)
    else:
        group = policy.group_of(key)
    if live.ration:
        allowance = live.ration.open(now, send)
        eligible = allowance.mask(np.array([key]), eligible, 1)
        if not eligible.any():
            _reserve(allowance, NOTHING, store)
            return Decision(live.ration.reason)
    variant, probability, explore = policy.choose_one(key, group, context, eligible, now, send)
    if live.control_column:
        own = int(own_variants(live, RowColumns(context, now))[0])
        if group == CONTROL and own != NOTHING and eligible[0, own]:
            variant = own
    if live.ration:
        _reserve(allowance, variant, store)
    id = decision_id(db.seed, live.name, key, now, send)
    made = _answer(live, id, variant, probability, group, explore, live.row.model, shown)
    if store:
        entry = {
            "person": who.person,
            "at": now,
            "send": send,
            "variant": made.variant,
            "group": group,
            "probability": probability,
            "explore": explore,
            "model": live.row.model,
            "revision": live.row.revision,
            "floor": policy.floor.share(now),
            "eligible": np.packbits(eligible).tobytes().hex() if 0 in eligible.tobytes() else None,
        }
        log.append_one(db, live.id, entry, context)
    return made


def _reserve(allowance: Allowance, variant: int, store: bool) -> None:
    if store:
        allowance.take(np.array([variant]))
        allowance.save()


def _held(live: Live, who: Identity, send: str, now: int) -> list[Held]:
    between = ALWAYS if send else (now - live.policy.window + 1, ALWAYS[1])
    held = decisions.held_by(live.db, live.id, who.ids, send or None, between)
    return [one for one in held if who.owns(one.person, one.at)]


def _again(live: Live, held: Held, eligible: np.ndarray, context: Mapping[str, Any]) -> Decision:
    id = decision_id(live.db.seed, live.name, key_of(held.person), held.at, held.send)
    variant = live.variants.index.get(held.variant or "", NOTHING)
    lost = held.variant is not None and (variant == NOTHING or not eligible[0, variant])
    drawn = held.probability, held.group, bool(held.explore), held.model
    answer = _answer(live, id, NOTHING if lost else variant, *drawn, context)
    if lost:
        answer.reason = why.NO_LONGER_ELIGIBLE
    return answer


def _answer(
    live: Live,
    id: str,
    variant: int,
    probability: float | None,
    group: int,
    explore: bool,
    model: int | None,
    context: Mapping[str, Any],
) -> Decision:
    if variant == NOTHING:
        reason = why.NOTHING_ELIGIBLE if group == CONTROL else why.HOLDOUT
        return Decision(reason, id, None, None, probability, GROUPS[group], explore, model)
    reason = why.EXPLORE if explore else why.BY_GROUP[group]
    name, content = live.variants.ids[variant], live.content.for_one(variant, context)
    return Decision(reason, id, name, content, probability, GROUPS[group], explore, model)
