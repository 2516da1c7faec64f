"""Secondary metrics: measured like the goal and shown beside it, but never learnt from."""

from typing import Annotated

from pydantic import Field

from befit.spec.fields import Name
from befit.spec.goal import Goal

Metrics = Annotated[dict[Name, Goal], Field(max_length=10)]
