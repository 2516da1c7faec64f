"""Learning from copy across campaigns."""

from befit.engine.base import EngineBase
from befit.engine.extension import Extension

EXTENSION = Extension()


class EngineContent(EngineBase):
    pass
