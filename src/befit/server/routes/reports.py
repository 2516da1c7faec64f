"""What a campaign earned."""

from typing import Annotated, Literal

from fastapi import Query, Response
from fastapi.responses import HTMLResponse

from befit.server.api import ADMIN, TheCampaign, answer, routes

router = routes(ADMIN, "Reports", prefix="/v1/campaigns/{name}")

Metric = Annotated[str | None, Query(description="A metric or an event, in place of the goal.")]


@router.get("/report")
def report(campaign: TheCampaign, format: Literal["json", "html"] = "json") -> Response:
    """The whole report."""
    document = campaign.report()
    return HTMLResponse(document.to_html()) if format == "html" else answer(document)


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
