"""Profiles, traits, segments and personas."""

from collections.abc import Mapping
from typing import Any

from befit.campaigns import facts
from befit.campaigns.audience import Audience
from befit.engine.base import EngineBase
from befit.engine.extension import Extension
from befit.people import profiles
from befit.tables import TableLike

EXTENSION = Extension(plugins=[facts.plugin])


class EnginePeople(EngineBase):
    def import_profiles(self, table: TableLike) -> int:
        """Column `person`; the others replace those attributes. Returns the number of rows."""
        return profiles.import_profiles(self.db, table)[0]

    def set_profile(self, person: str, attributes: Mapping[str, Any]) -> None:
        """Replaces these attributes and keeps the others. None removes one."""
        profiles.set_profile(self.db, person, attributes)

    def audience(self, where: str | None = None) -> Audience:
        """The stored people who match a rule: `count()` them, or iterate over them in slices."""
        return Audience(self.db, where)
