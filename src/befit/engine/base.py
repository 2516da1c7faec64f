"""What each area's calls on `Engine` and `Campaign` can rely on."""

from collections.abc import Sequence

from befit.campaigns.live import Live, Loader
from befit.campaigns.plugins import Plugin
from befit.campaigns.training import Adviser, Training, train
from befit.store import Database, specs


class EngineBase:
    def __init__(
        self, db: Database, plugins: Sequence[Plugin], advisers: Sequence[Adviser]
    ) -> None:
        self.db, self._plugins, self._advisers = db, plugins, advisers
        self._loaders: dict[str, Loader] = {}

    def loader(self, campaign: str) -> Loader:
        if campaign not in self._loaders:
            self._loaders[campaign] = Loader(self.db, campaign, self._plugins)
        return self._loaders[campaign]

    def loaders(self) -> list[Loader]:
        return [self.loader(row.name) for row in specs.campaigns(self.db)]

    def train_campaign(self, campaign: str, *, if_new: bool = False) -> Training:
        return train(self.loader(campaign).current(), self._advisers, if_new=if_new)


class CampaignBase:
    def __init__(self, engine: EngineBase, name: str) -> None:
        self.engine, self.loader = engine, engine.loader(name)
        self.name = self.loader.name

    @property
    def live(self) -> Live:
        return self.loader.current()
