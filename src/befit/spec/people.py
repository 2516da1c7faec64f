"""Traits, segments and persona models."""

from befit.spec.fields import Section


class PeopleSections(Section):
    pass
