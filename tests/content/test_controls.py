from typing import get_args

import pytest

from befit import BefitError
from befit.spec.people import Use

from helpers import campaign, people, play_day


def test_message_history_obeys_the_controls_on_its_events(lite, clock):
    made = campaign(lite)
    lite.apply({"tastes": {"copy": {"size": 0}}})
    play_day(lite, clock, made, people(20))
    lite.train()

    def sees_history(send):
        made.decide("p1", send=send)
        decisions = lite.export_person("p1")["decisions"]
        [context] = [d["context"] for d in decisions if d["send"] == send]
        return any(name.startswith("messages.") for name in context)

    assert sees_history("before")
    lite.apply({"sources": {"partner": {"forbid": list(get_args(Use)), "events": ["click"]}}})
    assert not sees_history("after")


def test_tastes_do_not_leave_if_a_control_is_on_their_events(lite, clock):
    lite.apply({"tastes": {"copy": {"size": 0}}})
    play_day(lite, clock, campaign(lite), people(20))
    lite.train()
    assert lite.tastes().height == 20
    lite.apply({"sources": {"partner": {"forbid": ["offsite_ads"], "events": ["open"]}}})
    with pytest.raises(BefitError, match="'open' comes from the source 'partner'"):
        lite.tastes()
