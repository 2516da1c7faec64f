"""Profiles, traits and segments."""

from pathlib import Path
from typing import Annotated

import typer

from befit.cli import shared
from befit.cli.shared import File, Json, PersonColumn, app, open_engine, show, table

Source = Annotated[
    str | None, typer.Option(help="The data source, whose export controls then apply.")
]


@app.command("import-profiles")
def import_profiles(
    context: typer.Context,
    file: File,
    source: Source = None,
    person: PersonColumn = None,
    column: shared.Columns = None,
    timezone: shared.Timezone = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    as_json: Json = False,
) -> None:
    """Store people's attributes, which every decision then sees."""
    engine = open_engine(context, create=True)
    reading = {"timezone": timezone, "dates": dates, "decimal": decimal, "sheet": sheet}
    with table(file, {"person": person}, column, **reading) as rows:
        size = engine.import_profiles(rows, source=source)
    show({"rows": size}, as_json, f"Profile rows stored: {size:,}.")


@app.command("import-traits")
def import_traits(
    context: typer.Context,
    file: File,
    source: Source = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take these traits away.")] = False,
    person: PersonColumn = None,
    trait: Annotated[str | None, typer.Option(metavar="COLUMN", help="The traits' names.")] = None,
    at: shared.AtColumn = None,
    column: shared.Columns = None,
    timezone: shared.Timezone = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    as_json: Json = False,
) -> None:
    """Give people traits, from one row for each person and trait."""
    engine = open_engine(context, create=True)
    mapped = {"person": person, "trait": trait, "at": at}
    reading = {"timezone": timezone, "dates": dates, "decimal": decimal, "sheet": sheet}
    with table(file, mapped, column, **reading) as rows:
        size = engine.remove_traits(rows) if remove else engine.import_traits(rows, source=source)
    show({"rows": size}, as_json, f"Traits {'removed' if remove else 'stored'}: {size:,}.")


@app.command()
def traits(context: typer.Context, as_json: Json = False) -> None:
    """List the traits and segments that has() can name, with their sizes."""
    found = open_engine(context).traits(sizes=True)
    lines = [
        f"{t['name']}: {t['kind']}, {t['people']:,}"
        + (f", forbids {', '.join(t['forbids'])}" if t["forbids"] else "")
        for t in found
    ]
    show(found, as_json, "\n".join(lines) or "No traits or segments yet.")


@app.command("person")
def show_person(context: typer.Context, person: str) -> None:
    """Print somebody's profile, activity, traits, segments and personas, as JSON."""
    show(open_engine(context).person(person), as_json=True)


@app.command()
def audience(
    context: typer.Context,
    rule: Annotated[str | None, typer.Argument(help="Default: everybody.")] = None,
    as_json: Json = False,
) -> None:
    """Count the stored people who match a rule."""
    found = open_engine(context).audience(rule)
    for warning in found.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    size = found.count()
    show({"people": size}, as_json, f"{size:,} {'person' if size == 1 else 'people'}.")


@app.command("export-segment")
def export_segment(
    context: typer.Context,
    segment: str,
    to: Annotated[str | None, typer.Option(metavar="DESTINATION", help="As in the spec.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="CSV or Parquet. Default: the destination's webhook."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a segment's people, unless an export control forbids it."""
    size = open_engine(context).export_segment(segment, to, output)
    show({"people": size}, as_json, f"{size:,} {'person' if size == 1 else 'people'} exported.")


@app.command()
def expire(context: typer.Context, as_json: Json = False) -> None:
    """Delete what is older than the retention periods. This cannot be undone."""
    show(open_engine(context).expire(), as_json)
