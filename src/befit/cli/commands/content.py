"""Learning from copy across campaigns."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from befit.cli import shared
from befit.cli.shared import CampaignName, File, Json, app, open_engine, show, table
from befit.errors import BefitError

Component = Annotated[str | None, typer.Option(help="Such as subject, if there are several.")]


def _column(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="COLUMN", help=what)
    return option


@app.command("import-results")
def import_results(
    context: typer.Context,
    file: File,
    event: Annotated[str, typer.Option(help="What `converted` counts, such as click.")],
    campaign: Annotated[str | None, _column("Rows that share it were compared.")] = None,
    sent: Annotated[str | None, _column("How many people got each.")] = None,
    converted: Annotated[str | None, _column("How many of them responded.")] = None,
    component: Annotated[
        list[str] | None, _column("A column of copy. Default: all that hold words.")
    ] = None,
    at: shared.AtColumn = None,
    column: shared.Columns = None,
    timezone: shared.Timezone = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    as_json: Json = False,
) -> None:
    """Load past campaigns' totals, to learn which copy works."""
    engine = open_engine(context, create=True)
    mapped = {"campaign": campaign, "sent": sent, "converted": converted, "at": at}
    reading = {"timezone": timezone, "dates": dates, "decimal": decimal, "sheet": sheet}
    with table(file, mapped, column, **reading) as rows:
        imported = engine.import_results(rows, event=event, components=component)
    show(imported, as_json, f"{imported} Run `befit train` to learn from them.")


@app.command()
def rank(
    context: typer.Context,
    lines: Annotated[
        list[str] | None, typer.Argument(help="Default: each line of standard input.")
    ] = None,
    event: Annotated[str | None, typer.Option(help="The goal, if there are several.")] = None,
    component: Component = None,
    as_json: Json = False,
) -> None:
    """Rank draft lines before any is sent, with the words that help or hurt."""
    if not lines and sys.stdin.isatty():
        raise BefitError('Give the drafts, as in: befit rank "One line" "Another line".')
    lines = lines or sys.stdin.read().removeprefix("\ufeff").splitlines()
    show(open_engine(context).rank(lines, event=event, component=component), as_json)


@app.command()
def suggest(
    context: typer.Context,
    campaign: CampaignName,
    component: Component = None,
    count: Annotated[int, typer.Option(help="How many drafts.")] = 5,
    brief: Annotated[str, typer.Option(help="What the message is about.")] = "",
    as_json: Json = False,
) -> None:
    """Draft new texts with the language model at $BEFIT_CHAT_URL, and rank them."""
    found = open_engine(context).suggest(campaign, component=component, count=count, brief=brief)
    show(found, as_json, f"{found}\n\nNone is live. To add one: befit accept {campaign} TEXT")


@app.command()
def accept(
    context: typer.Context,
    campaign: CampaignName,
    text: str,
    component: Component = None,
    name: Annotated[str | None, typer.Option(help="Default: draft-1, draft-2 and so on.")] = None,
    as_json: Json = False,
) -> None:
    """Add a text to a campaign as a new alternative."""
    applied = open_engine(context).accept(campaign, text, component=component, name=name)
    show(applied, as_json, f"{applied}\nAdd it to your spec too, or the next apply retires it.")


@app.command()
def tastes(
    context: typer.Context,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="CSV or Parquet. Default: print CSV.")
    ] = None,
) -> None:
    """Export each person's message history and tastes."""
    from befit.tables.writing import TableWriter

    with TableWriter(output) as writer:
        writer.write(open_engine(context).tastes())
