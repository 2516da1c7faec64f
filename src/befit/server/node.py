"""What one running server holds."""

from befit.engine import Engine
from befit.server.access import Doorkeeper
from befit.server.settings import Settings


class Node:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine, self.settings = engine, settings
        self.doorkeeper = Doorkeeper(engine.db, settings)
        self.busy = 0
