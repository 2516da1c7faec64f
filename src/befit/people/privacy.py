"""Everything that is held about a person: shown, or erased."""

import json
from collections.abc import Iterable
from typing import Any

from befit.people import traits
from befit.people.identity import Identity
from befit.people.suppression import EMAIL, Suppressions
from befit.policy.choosing import GROUPS
from befit.policy.draws import decision_id, key_of
from befit.spec.time import to_datetime
from befit.spec.values import person_id
from befit.store import Database, compaction, decisions, events, log, people, specs
from befit.store.database import EVERYTHING

_JSON_COLUMNS = ("properties", "attributes")


def export_person(db: Database, person: str) -> dict[str, Any]:
    """Plain JSON data. What somebody else did on a shared device is left out."""
    who = Identity.of(db, person_id(person))
    decided = []
    for campaign in specs.campaigns(db):
        compaction.compact(db, campaign)
        for held in decisions.held_by(db, campaign.id, who.ids):
            if held.chunk is None or held.position is None or not who.owns(held.person, held.at):
                continue
            decision, context = log.read_row(db, held.chunk, held.position)
            del decision["eligible"]
            id = decision_id(db.seed, campaign.name, key_of(held.person), held.at, held.send)
            named = {"id": id, "campaign": campaign.name, "group": GROUPS[held.group]}
            decided.append(decision | named | {"context": context})
    found = {
        table: [row for row in rows if "at" not in row or who.owns(row["person"], row["at"])]
        for table, rows in people.records(db, who.ids).items()
    }
    found["traits"] = traits.listed(db, who)
    tables = {"decisions": decided} | found
    shown = {table: [_readable(row) for row in rows] for table, rows in tables.items()}
    addresses = [row["attributes"].get(EMAIL) for row in shown["profiles"]]
    addresses += [row["address"] for row in shown["outbox"]]
    suppressed = Suppressions(db).reason_of_one([*who.ids, *addresses])
    return {"person": who.person, "ids": sorted(who.ids), "suppressed": suppressed, **shown}


def _readable(row: dict[str, Any]) -> dict[str, Any]:
    shown = {}
    for name, value in row.items():
        if name in _JSON_COLUMNS:
            shown[name] = json.loads(value)
        elif value is not None and (name == "at" or name.endswith("_at")):
            shown[name] = to_datetime(value).isoformat()
        elif name == "context":
            shown[name] = json.loads(decisions.to_json(value, "The context"))
        elif name != "digest" and not isinstance(value, bytes):
            shown[name] = value
    return shown


def forget(db: Database, asked: Iterable[str]) -> list[str]:
    """Erases people with all their linked ids, shared devices included. Returns those of whom
    nothing was stored."""
    names = [person_id(person) for person in asked]
    with db.write(EVERYTHING):
        found = people.known(db, names)
        ids = sorted({id for name in names for id in Identity.of(db, name).ids})
        # Whoever shared a device with them loses its events too.
        others = sorted({person for _, _, person in people.links_of(db, ids)} - set(ids))
        for campaign in specs.campaigns(db):
            compaction.compact(db, campaign)
            positions: dict[int, list[int]] = {}
            for held in decisions.held_by(db, campaign.id, ids + others):
                assert held.chunk is not None
                assert held.position is not None
                erased = positions.setdefault(held.chunk, [])
                if held.person not in others:
                    erased.append(held.position)
            for chunk, erased in positions.items():
                log.erase(db, campaign.id, chunk, erased)
        events.erase(db, ids)
        people.erase(db, ids)
        specs.announce_change(db)
    db.scrub()
    return [name for name in names if name not in found]
