"""Sending messages."""

from befit.engine.base import CampaignBase, EngineBase
from befit.engine.extension import Extension

EXTENSION = Extension()


class EngineDelivery(EngineBase):
    pass


class CampaignDelivery(CampaignBase):
    pass
