"""Spend-and-reward offers."""

from pathlib import Path
from typing import Annotated

import typer

from befit.cli import shared
from befit.cli.shared import CampaignName, File, Json, PersonColumn, app, open_engine, show, table

Send = Annotated[str | None, typer.Option(help="Only the offers of this send.")]


@app.command()
def progress(
    context: typer.Context,
    campaign: CampaignName,
    person: str,
    send: Send = None,
    as_json: Json = False,
) -> None:
    """Show how far a member has come with their offer."""
    show(open_engine(context).campaign(campaign).progress(person, send=send), as_json)


@app.command()
def offers(
    context: typer.Context,
    campaign: CampaignName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="CSV or Parquet. Default: print CSV.")
    ] = None,
    send: Send = None,
) -> None:
    """Write every offer that was made, with its status: who is owed a reward."""
    from befit.tables.writing import TableWriter

    with TableWriter(output) as writer:
        writer.write(open_engine(context).campaign(campaign).offers(send=send))


@app.command()
def budget(context: typer.Context, campaign: CampaignName, as_json: Json = False) -> None:
    """Show what is paid, reserved and left of the reward budget and the offers' limits."""
    state = open_engine(context).campaign(campaign).budget()
    stocks = [("Budget", state["budget"], ",.2f")] if state["budget"] else []
    stocks += [(name, limit, ",") for name, limit in state["limits"].items()]
    lines = [
        f"{name}: {', '.join(f'{n:{style}} {part}' for part, n in stock.items())}"
        for name, stock, style in stocks
    ]
    show(state, as_json, "\n".join(lines) or "There is no budget and no limit.")


@app.command()
def enrol(
    context: typer.Context,
    campaign: CampaignName,
    file: File,
    person: PersonColumn = None,
    column: shared.Columns = None,
    timezone: shared.Timezone = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    as_json: Json = False,
) -> None:
    """Put new members into balanced groups, and show the balance."""
    from befit.offers.report import balance_section
    from befit.present import Document

    chosen = open_engine(context).campaign(campaign)
    reading = {"timezone": timezone, "dates": dates, "decimal": decimal, "sheet": sheet}
    with table(file, {"person": person}, column, **reading) as rows:
        enrolled = chosen.enrol(rows)
    summary = f"{enrolled.height:,} members are enrolled."
    show(Document(chosen.name, summary, [balance_section(chosen.balance())]), as_json)
