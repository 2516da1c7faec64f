"""What all commands share: the database, options for reading files, and output."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from befit.errors import BefitError

if TYPE_CHECKING:
    from befit.engine import Engine
    from befit.spark.lake import Lake
    from befit.tables import Table


class _Grouped(TyperGroup):
    """Plain help under headings. Rich's panels would double the time that --help takes."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        headings: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            row = f"{name:<16}", command.get_short_help_str(200)
            headings.setdefault(getattr(command, "rich_help_panel", ""), []).append(row)
        for heading, rows in headings.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Grouped,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CampaignName = Annotated[str, typer.Argument(metavar="CAMPAIGN")]
File = Annotated[Path, typer.Argument(help="A CSV, Excel, Parquet or JSON Lines file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
PersonColumn = Annotated[
    str | None,
    typer.Option("--person", metavar="COLUMN", help="The column that identifies people."),
]
AtColumn = Annotated[
    str | None, typer.Option("--at", metavar="COLUMN", help="The column of times.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=COLUMN", help="Read a column under another name."),
]
Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Of times without one, such as Europe/Berlin.")
]
Dates = Annotated[
    str | None, typer.Option(metavar="dmy|mdy", help="Whether 03/04/2026 has the day first.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar=".|,", help="The decimal mark, where 1.234 could be either.")
]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook that has several.")]
Spark = Annotated[
    str | None,
    typer.Option(metavar="MASTER", help="Work on Parquet with Spark, such as on local[*]."),
]
LakePath = Annotated[
    str | None,
    typer.Option(envvar="BEFIT_LAKE", metavar="FOLDER", help="With --spark: where the log is."),
]
# Not paths, which would spoil an address such as s3a://bucket/people.
Input = Annotated[str, typer.Argument(help="A CSV, Excel, Parquet or JSON Lines file.")]
Output = Annotated[
    str | None, typer.Option("--output", "-o", help="CSV or Parquet. Default: print CSV.")
]


@app.callback()
def _options(
    context: typer.Context,
    db: Annotated[
        str, typer.Option(envvar="BEFIT_DB", metavar="WHERE", help="A file or a postgresql:// URL.")
    ] = "befit.db",
) -> None:
    """Chooses the message, offer or experience for each person, and says what that earned."""
    context.obj = db


def open_engine(context: typer.Context, *, create: bool = False) -> "Engine":
    """Closes when the command ends. A mistyped --db must not quietly start an empty database."""
    from befit.engine import open

    where: str = context.obj
    if not create and "://" not in where and not Path(where).expanduser().exists():
        raise BefitError(f"There is no database {where}. Run `befit apply` first, or give --db.")
    return context.with_resource(open(where))


def open_lake(context: typer.Context, master: str, path: str | None = None) -> "Lake":
    from befit import spark

    return spark.open(open_engine(context), master, path)


def refuse_lake_alone(context: typer.Context) -> None:
    """Without --spark the command would quietly work on the database's own log."""
    source = context.get_parameter_source("lake")
    if source and source.name == "COMMANDLINE":
        raise BefitError("--lake needs --spark, such as --spark 'local[*]'.")


def _mapping(mapped: dict[str, str | None], more: list[str] | None) -> dict[str, str]:
    columns = {name: header for name, header in mapped.items() if header}
    for pair in more or ():
        name, found, header = pair.partition("=")
        if not found:
            raise BefitError(f"--column takes NAME=COLUMN, such as amount=Total; got '{pair}'.")
        columns[name] = header
    return columns


def lake_table(
    path: str, mapped: dict[str, str | None], more: list[str] | None = None, **reading: Any
) -> "Table":
    from befit.tables import Table

    return Table(path, _mapping(mapped, more), **reading)


@contextmanager
def table(
    file: Path, mapped: dict[str, str | None], more: list[str] | None, **reading: Any
) -> Iterator["Table"]:
    """A file with its column mapping, and a progress bar while it is in use."""
    from rich.console import Console
    from rich.progress import Progress

    from befit.tables import Table

    columns = _mapping(mapped, more)
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Working", total=None)

        def progress(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        yield Table(file, columns, progress=progress, **reading)


def show(result: Any, as_json: bool, text: str | None = None) -> None:
    """Prints a result: as JSON, or as `text`, or as it prints itself."""

    def plain(value: Any) -> Any:
        if hasattr(value, "to_dict"):
            return value.to_dict()
        return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)

    print(json.dumps(result, default=plain, indent=2) if as_json else text or result)
