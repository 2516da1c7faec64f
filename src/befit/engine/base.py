"""What each area's calls on `Engine` and `Campaign` can rely on."""

from befit.campaigns.live import Live, Loader
from befit.store import Database


class EngineBase:
    db: Database


class CampaignBase:
    def __init__(self, loader: Loader) -> None:
        self.loader, self.name = loader, loader.name

    @property
    def live(self) -> Live:
        return self.loader.current()
