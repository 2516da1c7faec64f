"""Persona models."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from befit.cli import shared
from befit.cli.shared import File, Json, PersonColumn, app, open_engine, show, table
from befit.errors import BefitError

personas = typer.Typer(no_args_is_help=True)
app.add_typer(personas, name="personas", help="Check, train and use persona models.")

Model = Annotated[str, typer.Argument(metavar="MODEL")]


@personas.command("list")
def list_models(context: typer.Context, as_json: Json = False) -> None:
    """List the persona models, with their predictive segments."""
    models = open_engine(context).persona_models()
    lines = [
        f"{m.name}{'' if m.version else ' (not trained)'}: {', '.join(m.segments)}" for m in models
    ]
    show(models, as_json, "\n".join(lines) or "No persona models yet.")


@personas.command()
def check(context: typer.Context, model: Model, as_json: Json = False) -> None:
    """Say what is wrong with the base personas, the traits or the audience."""
    show(open_engine(context).persona_model(model).feedback(), as_json)


@personas.command()
def train(context: typer.Context, model: Model, as_json: Json = False) -> None:
    """Learn from the members of the base personas."""
    show(open_engine(context).persona_model(model).train(), as_json)


@personas.command()
def classify(
    context: typer.Context,
    model: Model,
    file: File,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="CSV or Parquet. Default: print CSV.")
    ] = None,
    person: PersonColumn = None,
    sheet: shared.Sheet = None,
) -> None:
    """Write the persona of each person in a file."""
    from befit.tables.writing import TableWriter

    chosen = open_engine(context).persona_model(model)
    if output and output.resolve() == file.resolve():
        raise BefitError(f"{output} is the list itself. Give -o another name.")
    with TableWriter(output) as writer, table(file, {"person": person}, None, sheet=sheet) as rows:
        writer.write(chosen.classify_batch(rows))


@personas.command()
def report(
    context: typer.Context,
    model: Model,
    as_json: Json = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a self-contained page.")
    ] = None,
) -> None:
    """Show the breakdown, trends, accuracy and influential traits."""
    document = open_engine(context).persona_model(model).report()
    if html:
        html.write_text(document.to_html(), encoding="utf-8")
        print(f"Wrote {html}.", file=sys.stderr)
    if as_json or not html:
        show(document, as_json)
