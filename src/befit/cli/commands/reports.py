"""Reports, comparisons and exports."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from befit.cli.shared import CampaignName, Json, app, open_engine, show

Metric = Annotated[
    str | None, typer.Option(help="One of the campaign's metrics, or an event. Default: the goal.")
]


@app.command()
def report(
    context: typer.Context,
    campaign: CampaignName,
    as_json: Json = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a self-contained page.")
    ] = None,
) -> None:
    """Say whether a campaign works, what it earned, what wins and what to do next."""
    document = open_engine(context).campaign(campaign).report()
    if html:
        html.write_text(document.to_html(), encoding="utf-8")
        print(f"Wrote {html}.", file=sys.stderr)
    if as_json or not html:
        show(document, as_json)


@app.command()
def compare(
    context: typer.Context,
    campaign: CampaignName,
    a: Annotated[str, typer.Argument(metavar="A")],
    b: Annotated[str, typer.Argument(metavar="B")],
    metric: Metric = None,
    as_json: Json = False,
) -> None:
    """Estimate variant A minus variant B, per person."""
    show(open_engine(context).campaign(campaign).compare(a, b, metric=metric), as_json)


@app.command()
def lift(
    context: typer.Context,
    campaign: CampaignName,
    over: Annotated[str, typer.Argument(help="holdout, control or uniform.")] = "holdout",
    metric: Metric = None,
    as_json: Json = False,
) -> None:
    """Estimate what a campaign adds, per person."""
    show(open_engine(context).campaign(campaign).lift(over, metric=metric), as_json)
