"""What a module in `routes` needs.

    router = routes(ADMIN, "People")

    @router.get("/v1/people/{person:path}")
    def export_person(engine: TheEngine, person: str) -> Response:
        '''The summary that the documentation page shows.'''
        return answer(engine.export_person(person))

A plain `def` runs in a thread. Its key, limits and errors are seen to before and after it.
"""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import asdict, is_dataclass
from typing import Annotated, Any

import orjson
import polars as pl
from fastapi import APIRouter, Depends, Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict
from starlette.types import Scope

from befit.engine import Campaign, Engine
from befit.server import limits
from befit.server.access import secret_in
from befit.server.keys import ADMIN, DECIDE, SCOPES, TRACK, Key
from befit.server.node import Node
from befit.server.problems import refusal
from befit.server.uploads import UPLOAD, TheTable

__all__ = [
    "ADMIN",
    "DECIDE",
    "OPEN",
    "SIGN_IN",
    "TRACK",
    "UPLOAD",
    "Body",
    "TheCampaign",
    "TheEngine",
    "TheKey",
    "TheNode",
    "TheTable",
    "answer",
    "refusal",
    "routes",
]

OPEN = "open"  # to anybody, as a signed link is
SIGN_IN = "sign-in"  # no key is asked for: the router's own `dependencies` say who may enter


class Body(BaseModel):
    """A JSON body. A misspelt field is an error, and a number is fine as an id."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _ReadRequest(Request):
    """Its JSON was read within the limits."""

    def __init__(self, scope: Scope, body: bytes, parsed: Any) -> None:
        super().__init__(scope)
        self._body, self._json = body, parsed


class GuardedRoute(APIRoute):
    """Checks the key before it reads the body, and the limits while it does."""

    access: str
    max_body: int | None = None
    key_field: str | None = None  # where in the body a key may be, if no header has one

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            node: Node = request.app.state.node
            request = await self._checked(node, request)
            if node.busy >= limits.MAX_BUSY:
                raise refusal(503, "The server is busy. Try again shortly.")
            node.busy += 1
            try:
                return await handler(request)
            finally:
                node.busy -= 1

        return guarded

    async def _checked(self, node: Node, request: Request) -> Request:
        scope, headers = request.scope, dict(request.scope["headers"])
        keyed, secret = self.access in SCOPES, secret_in(headers)
        if keyed and (secret or not self.key_field):
            scope["key"] = await node.doorkeeper.admit(secret, self.access, scope, headers)
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise refusal(400, "The address holds a NUL character.")
        if not self.body_field or isinstance(self.body_field.field_info, params.Form):
            limit = self.max_body or (limits.MAX_UPLOAD if keyed else limits.MAX_BODY)
            return Request(scope, limits.limited(request.receive, headers, limit))
        usual = limits.MAX_ADMIN_BODY if self.access == ADMIN else limits.MAX_BODY
        body = await limits.read_body(request.receive, headers, self.max_body or usual)
        parsed = limits.parse_json(body) if body else None
        if keyed and "key" not in scope:
            secret = str(parsed.get(self.key_field) or "") if isinstance(parsed, dict) else ""
            scope["key"] = await node.doorkeeper.admit(secret or None, self.access, scope, headers)
        if keyed:  # `curl -d` and browsers' beacons call their JSON something else
            scope["headers"] = list((headers | {b"content-type": b"application/json"}).items())
        return _ReadRequest(scope, body, parsed)


def routes(
    access: str,
    tag: str,
    *,
    max_body: int | None = None,
    key_field: str | None = None,
    **options: Any,
) -> APIRouter:
    """A router whose routes all need one scope, or are `OPEN` or behind a `SIGN_IN`.

    `tag` is their heading on the documentation page, and `options` go to `APIRouter`.
    """
    rules = {"access": access, "max_body": max_body, "key_field": key_field}
    options.setdefault("include_in_schema", access != SIGN_IN)
    return APIRouter(route_class=type("Route", (GuardedRoute,), rules), tags=[tag], **options)


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return value.to_dicts()
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value) if isinstance(value, set | frozenset) else str(value)


def answer(result: Any, status: int = 200) -> Response:
    """Whatever the engine returned, as JSON: a frame is a list of rows, and infinity is null."""
    options = (
        orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
    )
    return Response(orjson.dumps(result, _plain, options), status, media_type="application/json")


async def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


async def _engine(request: Request) -> Engine:
    return (await _node(request)).engine


async def _key(request: Request) -> Key:
    key: Key = request.scope["key"]
    return key


def _campaign(request: Request, name: str) -> Campaign:
    engine: Engine = request.app.state.node.engine
    return engine.campaign(name)


TheNode = Annotated[Node, Depends(_node)]
TheEngine = Annotated[Engine, Depends(_engine)]
TheKey = Annotated[Key, Depends(_key)]  # if it `is_public`, reveal nothing that is stored
TheCampaign = Annotated[Campaign, Depends(_campaign)]  # the one that `{name}` in the path names
