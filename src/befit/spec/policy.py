"""How a campaign chooses."""

from typing import Annotated, Literal

from pydantic import Field

from befit.spec.fields import Duration, Section, Share

ModelName = Literal["auto", "beta", "linear", "trees"]
ExplorerName = Literal["thompson", "ucb", "squarecb", "epsilon", "uniform"]


class PolicySpec(Section):
    model: ModelName = "auto"
    explorer: ExplorerName = "thompson"
    floor: Share = 0.01
    explore: Duration | None = None
    epsilon: Share = 0.1
    optimism: Annotated[float, Field(ge=0, le=100)] = 1.0
    gamma: Annotated[float, Field(gt=0, le=1e6)] = 10.0
