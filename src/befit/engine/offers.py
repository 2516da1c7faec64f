"""Spend-and-reward offers."""

from befit.engine.base import CampaignBase
from befit.engine.extension import Extension

EXTENSION = Extension()


class CampaignOffers(CampaignBase):
    pass
