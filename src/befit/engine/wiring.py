"""Where the upper layers plug into campaigns."""

from collections.abc import Callable, Iterable
from typing import Any

from befit.campaigns.live import Live
from befit.campaigns.plugins import Plugin
from befit.campaigns.training import Adviser
from befit.engine.applying import Check

PLUGINS: list[Plugin] = []
CHECKS: list[Check] = []
ADVISERS: list[Adviser] = []
REPORT_SECTIONS: list[Callable[[Live], Iterable[Any]]] = []
