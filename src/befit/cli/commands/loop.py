"""Files out to a mail tool, and files back from it."""

from pathlib import Path
from typing import Annotated

import typer

from befit.cli import shared
from befit.cli.shared import CampaignName, File, Json, PersonColumn, app, open_engine, show, table
from befit.errors import BefitError

Send = Annotated[str | None, typer.Option(help="The occasion, such as 2027-w02.")]


@app.command()
def decide(
    context: typer.Context,
    campaign: CampaignName,
    people: shared.Input,
    to: shared.Output = None,
    send: Send = None,
    wave: Annotated[
        str | None, typer.Option(metavar="20%", help="Only this share of those not yet decided.")
    ] = None,
    split: Annotated[bool, typer.Option("--split", help="One file for each variant.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Store nothing.")] = False,
    person: PersonColumn = None,
    column: shared.Columns = None,
    timezone: shared.Timezone = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    spark: shared.Spark = None,
    lake: shared.LakePath = None,
    as_json: Json = False,
) -> None:
    """Write who gets what, ready to upload to a mail tool."""
    if spark:
        if wave or split or not to:
            raise BefitError("--spark needs -o, the folder to write, and has no --wave or --split.")
        there = shared.open_lake(context, spark, lake).campaign(campaign)
        given = shared.lake_table(people, {"person": person}, column)
        show(there.decide(given, to, send=send, dry_run=dry_run), as_json)
        return
    shared.refuse_lake_alone(context)
    file, output = Path(people), Path(to) if to else None
    chosen = open_engine(context).campaign(campaign)
    if output and output.resolve() == file.resolve():
        raise BefitError(f"{output} is the list itself. Give -o another name.")
    if output is None and (split or as_json):
        raise BefitError("--split and --json need -o, the file to write.")
    reading = {"timezone": timezone, "dates": dates, "decimal": decimal, "sheet": sheet}
    with table(file, {"person": person}, column, **reading) as rows:
        written = chosen.decide_to_file(
            rows, output, send=send, dry_run=dry_run, wave=_share(wave), split=split
        )
    if output:
        show(written, as_json)
    else:
        typer.echo(written, err=True)


def _share(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise BefitError(f"--wave takes a share, such as 20% or 0.2; got '{text}'.") from None


@app.command()
def track(
    context: typer.Context,
    file: File,
    event: Annotated[str | None, typer.Option(help="What every row is, such as click.")] = None,
    send: Send = None,
    person: PersonColumn = None,
    at: shared.AtColumn = None,
    column: shared.Columns = None,
    timezone: shared.Timezone = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    as_json: Json = False,
) -> None:
    """Load events, such as a mail tool's export of opens and clicks."""
    engine = open_engine(context, create=True)
    reading = {"timezone": timezone, "dates": dates, "decimal": decimal, "sheet": sheet}
    with table(file, {"person": person, "at": at}, column, **reading) as rows:
        tracked = engine.track_batch(rows, event=event, send=send, untimed_is_now=False)
    show(tracked, as_json)


@app.command("import-decisions")
def import_decisions(
    context: typer.Context,
    campaign: CampaignName,
    file: File,
    person: PersonColumn = None,
    variant: Annotated[str | None, typer.Option(metavar="COLUMN", help="What each got.")] = None,
    at: shared.AtColumn = None,
    column: shared.Columns = None,
    timezone: shared.Timezone = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    as_json: Json = False,
) -> None:
    """Load past sends, to learn from them."""
    chosen = open_engine(context).campaign(campaign)
    reading = {"timezone": timezone, "dates": dates, "decimal": decimal, "sheet": sheet}
    with table(file, {"person": person, "variant": variant, "at": at}, column, **reading) as rows:
        added = chosen.import_decisions(rows)
    show({"added": added}, as_json, f"{added:,} past sends added.")
