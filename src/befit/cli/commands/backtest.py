"""Trying befit on a past experiment."""

from typing import Annotated

import typer

from befit.cli import shared
from befit.cli.shared import File, Json, app, show, table


@app.command()
def backtest(
    file: File,
    variant: Annotated[str, typer.Option(metavar="COLUMN", help="What each person got.")],
    outcome: Annotated[str, typer.Option(metavar="COLUMN", help="Yes or no, or an amount.")],
    probability: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each row's chance of its variant.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Known only after the send.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Use it, though it seems too good.")
    ] = None,
    model: str = "auto",
    column: shared.Columns = None,
    dates: shared.Dates = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    as_json: Json = False,
) -> None:
    """Say what befit would have earned on a past experiment."""
    from befit.backtesting import backtest

    with table(file, {}, column, dates=dates, decimal=decimal, sheet=sheet) as rows:
        result = backtest(
            rows,
            variant=variant,
            outcome=outcome,
            probability=probability,
            exclude=_listed(exclude),
            keep=_listed(keep),
            model=model,
        )
    show(result, as_json)


def _listed(options: list[str] | None) -> list[str]:
    return [name for option in options or () for name in option.split(",")]
