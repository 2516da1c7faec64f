"""A campaign's reports and comparisons."""

from befit.engine.base import CampaignBase


class CampaignReports(CampaignBase):
    pass
