"""A whole spec: named things of several kinds."""

from befit.spec.campaign import CampaignSpec
from befit.spec.fields import Name, Section


class Spec(Section):
    campaigns: dict[Name, CampaignSpec] = {}
