"""Persona models."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from befit.cli import shared
from befit.cli.shared import Json, PersonColumn, app, open_engine, show, table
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
def train(
    context: typer.Context,
    model: Model,
    people: Annotated[
        str | None, typer.Argument(help="With --spark: Parquet with `person` and `traits`.")
    ] = None,
    spark: shared.Spark = None,
    person: PersonColumn = None,
    as_json: Json = False,
) -> None:
    """Learn from the members of the base personas."""
    if spark and people:
        rows = shared.lake_table(people, {"person": person})
        show(shared.open_lake(context, spark).persona_model(model).train(rows), as_json)
    elif spark or people:
        raise BefitError("Give both a table and --spark, or neither to learn from stored traits.")
    else:
        show(open_engine(context).persona_model(model).train(), as_json)


@personas.command()
def classify(
    context: typer.Context,
    model: Model,
    people: shared.Input,
    to: shared.Output = None,
    person: PersonColumn = None,
    sheet: shared.Sheet = None,
    spark: shared.Spark = None,
) -> None:
    """Write the persona of each person in a file."""
    from befit.tables.writing import TableWriter

    if spark:
        if not to:
            raise BefitError("--spark needs -o, the folder to write.")
        lake, given = (
            shared.open_lake(context, spark),
            shared.lake_table(people, {"person": person}),
        )
        lake.save(lake.persona_model(model).classify(given), to)
        return
    file, output = Path(people), Path(to) if to else None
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
