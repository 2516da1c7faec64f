"""What is learnt about each person from the messages that they got."""

from typing import Annotated

from pydantic import Field

from befit.spec.fields import AttributeName, EventName, Section


class TasteSpec(Section):
    event: EventName = "click"
    size: Annotated[int, Field(ge=0, le=16)] = 6  # 0 leaves only the counts of messages


class TasteSections(Section):
    tastes: Annotated[dict[AttributeName, TasteSpec], Field(max_length=4)] = {}
