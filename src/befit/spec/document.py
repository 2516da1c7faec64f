"""A whole spec: for each kind of thing, a table of named things."""

from befit.spec.campaign import CampaignSpec
from befit.spec.delivery import DeliverySections
from befit.spec.fields import Name
from befit.spec.language import LanguageSections
from befit.spec.people import PeopleSections


class Spec(PeopleSections, LanguageSections, DeliverySections):
    campaigns: dict[Name, CampaignSpec] = {}
