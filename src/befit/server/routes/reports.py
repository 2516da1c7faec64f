"""What a campaign earned."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Body, Query, Response
from fastapi.responses import FileResponse

from befit.server.api import ADMIN, Format, TheCampaign, answer, file_answer, routes, shown

router = routes(ADMIN, "Reports", prefix="/v1/campaigns/{name}")

Metric = Annotated[str | None, Query(description="A metric or an event, in place of the goal.")]
Baseline = Annotated[str | None, Query(description="The variant to compare groups over.")]


@router.get("/report")
def report(campaign: TheCampaign, format: Format = "json", baseline: Baseline = None) -> Response:
    """The whole report."""
    return shown(campaign.report(baseline=baseline), format)


@router.get("/summary")
def summary(campaign: TheCampaign) -> Response:
    """The report's headlines: the state, what was earned, and what needs attention."""
    return answer(campaign.summary())


@router.get("/compare")
def compare(campaign: TheCampaign, a: str, b: str, metric: Metric = None) -> Response:
    """Variant `a` minus variant `b`, per person. Without enough data the bounds are null."""
    return answer(campaign.compare(a, b, metric=metric))


@router.get("/lift")
def lift(
    campaign: TheCampaign, over: Literal["holdout", "control", "uniform"], metric: Metric = None
) -> Response:
    """The treatment group minus another, per person. Without enough data the bounds are null."""
    return answer(campaign.lift(over, metric=metric))


@router.get("/explain")
def explain(
    campaign: TheCampaign,
    person: str,
    send: str | None = None,
    decision: str | None = None,
    format: Format = "json",
) -> Response:
    """Why a person got their variant: in their latest decision, that send, or that decision."""
    return shown(campaign.explain(person, send=send, decision=decision), format)


@router.post("/evaluate")
def evaluate(
    campaign: TheCampaign,
    policy: Annotated[dict[str, Any], Body(examples=[{"explorer": "ucb"}])],
    format: Format = "json",
) -> Response:
    """What other policy settings, such as `model` or `explorer`, would have earned."""
    return shown(campaign.evaluate(**policy), format)


@router.get("/outcomes", response_class=FileResponse)
def outcomes(
    campaign: TheCampaign,
    format: Literal["csv", "parquet"] = "csv",
    context: Annotated[bool, Query(description="Adds each context, as JSON.")] = False,
) -> Response:
    """Every decision with its probability and outcome, as a file."""
    return file_answer(f"outcomes.{format}", partial(campaign.export, context=context))
