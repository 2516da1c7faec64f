"""A first look at befit."""

import tempfile
from pathlib import Path

import typer

from befit.cli.shared import app


@app.command()
def demo() -> None:
    """Run a simulated shop for four weeks, and show its report."""
    from befit.demo import simulate
    from befit.engine import open

    typer.echo("Simulating four weeks of a shop. All its customers are made up.", err=True)
    with tempfile.TemporaryDirectory() as folder:
        simulate(Path(folder, "demo.db"))
        with open(Path(folder, "demo.db")) as engine:
            print(engine.campaign("welcome").report())
