"""The command line. Commands import the engine when they run, so that --help answers at once."""

import sys
from importlib import import_module
from pkgutil import iter_modules

from befit.cli import commands
from befit.cli.shared import app
from befit.errors import BefitError

for _module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}")


def main() -> None:
    try:
        app(prog_name="befit")
    except (BefitError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
