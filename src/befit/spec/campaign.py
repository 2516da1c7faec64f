"""A campaign: a goal, components, a policy, and who is eligible."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from befit.errors import suggest
from befit.spec.delivery import Delivery
from befit.spec.fields import Name, RuleText, Section, Share, TemplateText
from befit.spec.goal import Goal
from befit.spec.metrics import Metrics
from befit.spec.policy import PolicySpec

MAX_VARIANTS = 10_000
MAX_ALTERNATIVES = 500
MAX_COMPONENTS = 12

_OUTPUT_COLUMNS = {"person", "variant", "probability", "group", "explore", "reason", "decision"}
_OUTPUT_COLUMNS |= {"model_version", "new", "error"}


class Alternative(Section):
    text: TemplateText | None = None
    image: str | None = None
    asset: str | None = None  # set by apply: the digest of the image's stored copy
    data: dict[str, JsonValue] | None = None
    when: RuleText | None = None
    cost: Annotated[float, Field(ge=0, le=1e12)] = 0.0
    discount: Share = 0.0
    nothing: bool = False

    @model_validator(mode="after")
    def _nothing_is_empty(self) -> Self:
        if self.nothing and set(self.to_dict()) - {"nothing", "when"}:
            raise ValueError("An alternative that sends nothing has no content and no cost.")
        return self


def _text_shorthand(value: Any) -> Any:
    return {"text": value} if isinstance(value, str) else value


Component = Annotated[
    dict[Name, Annotated[Alternative, BeforeValidator(_text_shorthand)]],
    Field(min_length=1, max_length=MAX_ALTERNATIVES),
]


class Control(Section):
    share: Share
    variant: str


class CampaignSpec(Section):
    goal: Goal
    components: Annotated[dict[Name, Component], Field(min_length=1, max_length=MAX_COMPONENTS)]
    audience: RuleText | None = None
    holdout: Share = 0.0
    control: Control | None = None
    policy: PolicySpec = PolicySpec()
    metrics: Metrics = {}
    delivery: Delivery | None = None

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        sizes = [len(component) for component in self.components.values()]
        if math.prod(sizes) > MAX_VARIANTS or sum(sizes) > MAX_ALTERNATIVES:
            raise ValueError(
                f"Its {sum(sizes):,} alternatives make {math.prod(sizes):,} variants; the limits "
                f"are {MAX_ALTERNATIVES} alternatives and {MAX_VARIANTS:,} variants."
            )
        if taken := _OUTPUT_COLUMNS & set(self.components):
            raise ValueError(
                f"A component cannot be called '{taken.pop()}': a column of befit's is."
            )
        if len(sizes) == 1 and "person" in next(iter(self.components.values())):
            raise ValueError("A variant cannot be called 'person': a column of befit's is.")
        return self

    @model_validator(mode="after")
    def _groups_fit(self) -> Self:
        if self.holdout + (self.control.share if self.control else 0) >= 1:
            raise ValueError("The holdout and control shares leave nobody to learn from.")
        if self.control:
            names = self.control.variant.split("/")
            if len(names) != len(self.components):
                raise ValueError(f"control.variant is written as {'/'.join(self.components)}.")
            for name, component in zip(names, self.components.values(), strict=True):
                if name not in component:
                    raise ValueError(f"control.variant has no '{name}'. {suggest(name, component)}")
        return self
