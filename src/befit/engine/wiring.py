"""Where the upper layers plug into campaigns."""

from befit.campaigns.plugins import Plugin
from befit.campaigns.training import Adviser
from befit.engine.applying import Check

PLUGINS: list[Plugin] = []
CHECKS: list[Check] = []
ADVISERS: list[Adviser] = []
