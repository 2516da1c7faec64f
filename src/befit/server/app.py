"""Puts the server together."""

from importlib import import_module
from pkgutil import iter_modules

from fastapi import APIRouter, FastAPI

from befit.engine import Engine
from befit.server import problems, routes
from befit.server.api import GuardedRoute
from befit.server.node import Node
from befit.server.settings import Settings


def routers() -> list[APIRouter]:
    modules = [import_module(f"{routes.__name__}.{m.name}") for m in iter_modules(routes.__path__)]
    found = {id(v): v for m in modules for v in vars(m).values() if isinstance(v, APIRouter)}
    for router in found.values():
        if not all(isinstance(route, GuardedRoute) for route in router.routes):
            raise TypeError("Every route says who may call it: make its router with api.routes.")
    return list(found.values())


def create_app(engine: Engine, settings: Settings | None = None) -> FastAPI:
    app = FastAPI(title="befit", openapi_url=None)
    app.state.node = Node(engine, settings or Settings())
    for kind in problems.EXPECTED:
        app.add_exception_handler(kind, lambda _, error: problems.problem(error))
    for router in routers():
        app.include_router(router)
    return app
