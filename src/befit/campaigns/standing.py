"""Which earlier decision stands when somebody is asked for again."""

from typing import NamedTuple

from befit.people.identity import Identity
from befit.policy.draws import decision_id, key_of
from befit.store import Database, decisions
from befit.store.decisions import ALWAYS, Held
from befit.store.specs import CampaignRow


class Scope(NamedTuple):
    """A person holds one decision for each send or, without one, for each goal window."""

    send: str | None  # None for the decisions of any
    between: tuple[int, int]

    @classmethod
    def of(cls, send: str, now: int, window: int, *, in_waves: bool = False) -> "Scope":
        """Waves may be further apart than the window, so for them a decision stands for ever."""
        if send or in_waves:
            return cls(send, ALWAYS)
        return cls(None, (now - window + 1, ALWAYS[1]))

    @property
    def outlasts_retirement(self) -> bool:
        """If not, somebody whose variant has retired is decided afresh, after that decision."""
        return self.send is not None


def held_by(
    db: Database, campaign: CampaignRow, who: Identity, send: str | None, between: tuple[int, int]
) -> list[Held]:
    """Oldest first, and without what somebody else was given on a shared device."""
    held = decisions.held_by(db, campaign.id, who.ids, send, between)
    return [one for one in held if who.owns(one.person, one.at)] if who.links else held


def id_of(db: Database, campaign: CampaignRow, held: Held) -> str:
    return decision_id(db.seed, campaign.name, key_of(held.person), held.at, held.send)
