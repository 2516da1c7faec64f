"""A person's ids, and their rights over their data."""

from typing import Annotated

import typer

from befit.cli.shared import app, open_engine, show


@app.command()
def link(context: typer.Context, device: str, person: str) -> None:
    """Say that two ids are the same human."""
    open_engine(context).link(device, person)
    print(f"{device} is linked to {person}.")


@app.command("export-person")
def export_person(context: typer.Context, person: str) -> None:
    """Print everything that is held about a person, as JSON."""
    show(open_engine(context).export_person(person), as_json=True)


@app.command()
def forget(context: typer.Context, people: Annotated[list[str], typer.Argument()]) -> None:
    """Erase people, with their linked ids. This cannot be undone.

    Each call rewrites a SQLite file, so name many people at once.
    """
    unknown = open_engine(context).forget(*people)
    for person in unknown:
        print(f"Nothing was stored about {person}. If it is misspelt, erase the right id.")
    if len(unknown) < len(people):
        print("The others are erased." if unknown else "Erased.")
