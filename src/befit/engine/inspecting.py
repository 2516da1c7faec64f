"""Looking into an engine and its campaigns, as the console does."""

from typing import Any

import polars as pl

from befit.campaigns.applying import store_image
from befit.campaigns.recent import recent_decisions
from befit.engine.base import CampaignBase, EngineBase
from befit.errors import NotFoundError
from befit.store import decisions, events, specs


class EngineInspection(EngineBase):
    def definitions(self, kind: str) -> dict[str, Any]:
        """What was applied under one of a spec's tables, such as "segments", by name."""
        return specs.definitions(self.db, kind)

    def event_names(self) -> list[str]:
        return events.names(self.db)

    def store_image(self, filename: str, body: bytes) -> str:
        """Returns the `asset` for an alternative whose `image` is this file name."""
        with self.db.write():
            return store_image(self.db, filename, body)

    def image(self, asset: str) -> tuple[str, bytes]:
        """A stored image's media type and bytes."""
        if found := specs.asset(self.db, asset):
            return found
        raise NotFoundError("There is no such image.")


class CampaignInspection(CampaignBase):
    @property
    def revision(self) -> int:
        """Grows with each change to the spec."""
        return self.live.row.revision

    @property
    def started(self) -> bool:
        """Whether anything was ever decided."""
        return decisions.has_any(self.loader.db, self.loader.id)

    def sends(self) -> list[str]:
        """The named sends, oldest first."""
        return decisions.sends(self.loader.db, self.loader.id)

    def recent_decisions(self, limit: int = 50) -> pl.DataFrame:
        """Newest first."""
        return recent_decisions(self.live, max(1, limit))
