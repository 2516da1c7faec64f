"""How a campaign chooses."""

from typing import Annotated, Literal

from pydantic import Field

from befit.spec.fields import Duration, Section, Share

ModelName = Literal["auto", "beta", "linear", "trees", "towers"]
ExplorerName = Literal["thompson", "ucb", "squarecb", "epsilon", "uniform"]


Widths = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(min_length=1, max_length=6)]


class Towers(Section):
    member: Widths = [256, 512, 256]
    offer: Widths = [256, 512, 256]
    common: Widths = [256, 1024, 512]
    factors: Annotated[int, Field(ge=0, le=32)] = 4  # of the member x offer matrix; 0 for none


class PolicySpec(Section):
    model: ModelName = "auto"
    explorer: ExplorerName = "thompson"
    floor: Share = 0.01
    explore: Duration | None = None
    epsilon: Share = 0.1
    optimism: Annotated[float, Field(ge=0, le=100)] = 1.0
    gamma: Annotated[float, Field(gt=0, le=1e6)] = 10.0
    towers: Towers = Towers()
