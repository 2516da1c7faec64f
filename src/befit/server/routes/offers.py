"""Spend-and-reward offers."""

from fastapi import Response

from befit.server.api import ADMIN, UPLOAD, TheCampaign, TheTable, answer, routes

router = routes(ADMIN, "Offers", prefix="/v1/campaigns/{name}")


@router.get("/progress/{person:path}")
def show_progress(campaign: TheCampaign, person: str, send: str | None = None) -> Response:
    """How far a member has come with their latest offer, or with that of one send."""
    return answer(campaign.progress(person, send=send))


@router.get("/offers")
def list_offers(campaign: TheCampaign, send: str | None = None) -> Response:
    """Every offer that was made, with its status: who is owed a reward."""
    return answer(campaign.offers(send=send))


@router.get("/budget")
def show_budget(campaign: TheCampaign) -> Response:
    """What is paid, reserved and left of the budget and of each offer's limit."""
    return answer(campaign.budget())


@router.post("/enrol", openapi_extra=UPLOAD)
def enrol(campaign: TheCampaign, table: TheTable) -> Response:
    """Puts new members into balanced groups, for good."""
    return answer(campaign.enrol(table))


@router.get("/balance")
def show_balance(campaign: TheCampaign) -> Response:
    """The groups' means of what they were balanced on."""
    return answer(campaign.balance())


@router.get("/incremental-sales")
def incremental_sales(campaign: TheCampaign, over: str = "holdout", net: bool = False) -> Response:
    """What the treatment group spent beyond the holdout or the control, per member."""
    return answer(campaign.incremental_sales(over, net=net))
