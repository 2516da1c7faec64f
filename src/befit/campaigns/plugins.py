"""How other parts of befit join in a decision, without campaigns knowing of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from befit.people.identity import Identities, Identity
from befit.spec.campaign import CampaignSpec
from befit.spec.variants import Variants
from befit.store import Database
from befit.store.specs import CampaignRow


@dataclass(frozen=True)
class Revision:
    """A campaign as it was after one `apply`."""

    number: int
    spec: CampaignSpec
    variants: Variants


class Source:
    """Adds attributes to the context as of a time. It sees those of earlier sources, and what the
    caller passed wins over what it adds."""

    tables: tuple[str, ...] = ()  # where it looks; each has an index that starts with `person`

    def for_many(self, who: Identities, context: pl.DataFrame, now: int) -> pl.DataFrame:
        """A row for each of `who.people`, in order, or no columns at all."""
        raise NotImplementedError

    def for_one(self, who: Identity, context: Mapping[str, Any], now: int) -> Mapping[str, Any]:
        raise NotImplementedError

    def for_stranger(self, context: Mapping[str, Any], now: int) -> Mapping[str, Any]:
        """For somebody who has no link and is in no plug-in's `tables`."""
        return {}


class Gate:
    """Keeps people from getting anything. It is asked on every call, and overrides a decision."""

    tables: tuple[str, ...] = ()
    reason: str

    def blocks_many(self, who: Identities, context: pl.DataFrame, now: int) -> np.ndarray:
        raise NotImplementedError

    def blocks_one(self, who: Identity, context: Mapping[str, Any], now: int) -> bool:
        raise NotImplementedError


Plugin = Callable[[Database, CampaignRow, Revision], Iterable[Source | Gate]]
"""Called whenever a campaign is loaded, which is after each `specs.announce_change`."""
