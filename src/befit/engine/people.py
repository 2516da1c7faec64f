"""Profiles, traits, segments and personas."""

from befit.engine.base import EngineBase
from befit.engine.extension import Extension

EXTENSION = Extension()


class EnginePeople(EngineBase):
    pass
