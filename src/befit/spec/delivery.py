"""Schedules, channels and caps."""

from befit.spec.fields import Section


class Delivery(Section):
    pass


class DeliverySections(Section):
    pass
