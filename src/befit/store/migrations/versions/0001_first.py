"""The first format. Its tables are in `befit.store.migrations.first`, one module for each area."""

from importlib import import_module
from pkgutil import iter_modules

from befit.store.migrations import first

revision = "0001"
down_revision = None


def upgrade() -> None:
    for area in iter_modules(first.__path__):
        import_module(f"{first.__name__}.{area.name}").create()
