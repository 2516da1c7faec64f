"""Segment's and RudderStack's ingestion protocol."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

import fastapi
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from befit.engine import Engine
from befit.errors import BefitError, UnavailableError
from befit.server.api import TRACK, TheKey, TheNode, answer, refusal, routes
from befit.server.keys import Key
from befit.server.limits import MIB
from befit.server.node import Node
from befit.spec.time import to_datetime
from befit.spec.values import person_id
from befit.store import events, profiles

MAX_BYTES = 9 * MIB  # RudderStack's client fills a batch up to about 8
MAX_PUBLIC_MESSAGES = 500
_AT_ONCE = 100  # so that a large batch leaves room for decisions in between
_TYPES = ("track", "page", "screen", "identify", "group", "alias")
_TRAIT_NAMES = {"firstName": "first_name", "lastName": "last_name"}  # as templates have them

router = routes(
    TRACK,
    "Segment and RudderStack",
    public=True,
    prefix="/v1",
    max_body=MAX_BYTES,
    key_field="writeKey",
)

Message = dict[str, Any]
Write = tuple[str, Callable[[], object]]  # the lock, and the call that takes it

_MESSAGE = {"type": "track", "userId": "u1", "event": "click", "messageId": "m1"}


@router.post("/b", include_in_schema=False)
@router.post("/batch")
async def segment_batch(
    node: TheNode,
    key: TheKey,
    body: Annotated[Message, fastapi.Body(examples=[{"batch": [_MESSAGE]}])],
) -> Response:
    """Answers once the messages are stored. One that is wrong is skipped and counted."""
    batch = body.get("batch")
    if not isinstance(batch, list):
        raise refusal(400, "The body needs `batch`, a list of messages.")
    if key.is_public and len(batch) > MAX_PUBLIC_MESSAGES:
        raise refusal(413, f"A browser's batch may have {MAX_PUBLIC_MESSAGES} messages.")
    return await _ingest(node, key, batch, body)


def _add_route(kind: str) -> None:
    async def one(
        node: TheNode, key: TheKey, body: Annotated[Message, fastapi.Body(examples=[_MESSAGE])]
    ) -> Response:
        return await _ingest(node, key, [body | {"type": kind}], {})

    router.post(f"/{kind}", name=f"segment_{kind}", description=f"One `{kind}` message.")(one)
    router.post(f"/{kind[0]}", include_in_schema=False)(one)  # as Segment's browser library has it


for _kind in _TYPES:
    _add_route(_kind)


async def _ingest(node: Node, key: Key, batch: list[Any], outer: Message) -> Response:
    received, skipped = to_datetime(node.engine.db.now()), {}
    for start in range(0, len(batch), _AT_ONCE):
        writes: dict[int, Write] = {}
        links: list[tuple[str, str]] = []
        for place, message in enumerate(batch[start : start + _AT_ONCE], start):
            try:
                if write := _read(node.engine, key, message, outer, received, links):
                    writes[place] = write
            except BefitError as error:
                skipped[place] = str(error)
        if links:  # each may have to stop all other writers, so they are no part of a group
            await run_in_threadpool(_link, node.engine, links)
        pending = [_result(node, *write) for write in writes.values()]
        for place, result in zip(writes, await asyncio.gather(*pending), strict=True):
            if isinstance(result, BefitError):
                skipped[place] = str(result)
            elif isinstance(result, bool):
                node.metrics.events("new" if result else "repeated").inc()
    node.metrics.events("skipped").inc(len(skipped))
    errors = [{"index": place, "detail": skipped[place]} for place in sorted(skipped)[:20]]
    return answer({"success": True, "skipped": len(skipped), "errors": errors})


async def _result(node: Node, lock: str, call: Callable[[], object]) -> object:
    try:
        return await node.write(lock, call)
    except UnavailableError:
        raise
    except BefitError as error:
        return error


def _link(engine: Engine, links: list[tuple[str, str]]) -> None:
    last: dict[str, str] = {}
    for device, person in links:
        if last.get(device) != person:
            engine.link(device, person)
        last[device] = person


def _read(
    engine: Engine,
    key: Key,
    message: Any,
    outer: Message,
    received: datetime,
    links: list[tuple[str, str]],
) -> Write | None:
    """What a message asks for. The ids that it says are one human are added to `links`."""
    kind = message.get("type") if isinstance(message, dict) else None
    if kind not in _TYPES:
        raise BefitError(f"A message's `type` is one of {', '.join(_TYPES)}.")
    if kind == "group":
        return None  # its traits are a company's, not the person's
    if key.is_public and kind in ("identify", "alias"):
        raise BefitError(f"Anybody can use a browser's key, so `{kind}` needs a secret one.")
    device = message.get("previousId" if kind == "alias" else "anonymousId")
    ids = [person_id(id) for id in (device, message.get("userId")) if id not in (None, "")]
    if len(ids) < (2 if kind == "alias" else 1):
        needed = "`previousId` and `userId`" if kind == "alias" else "`userId` or `anonymousId`"
        raise BefitError(f"The message needs {needed}.")
    if len(ids) == 2 and not key.is_public:
        links.append((ids[0], ids[1]))
    context = _part(outer, "context") | _part(message, "context")
    if kind in ("identify", "alias"):
        traits = _part(context, "traits") | _part(message, "traits") if kind == "identify" else {}
        traits = {ours: traits[n] for n, ours in _TRAIT_NAMES.items() if n in traits} | traits
        return (profiles.LOCK, partial(engine.set_profile, ids[-1], traits)) if traits else None
    name, properties = message.get("event"), _part(message, "properties")
    if kind != "track":
        own = {field: message[field] for field in ("name", "category") if message.get(field)}
        name, properties = kind, _part(context, kind) | own | properties
    if not key.may_track(name):
        raise BefitError(f"This key may not track {name!r:.80}.")
    at, id = _corrected(message, outer, received), message.get("messageId") or None
    return events.LOCK, partial(engine.track, ids[-1], name, properties, at=at, id=id)


def _part(message: Message, name: str) -> Message:
    part = message.get(name) or {}
    if not isinstance(part, dict):
        raise BefitError(f"`{name}` must be an object.")
    return part


def _corrected(message: Message, outer: Message, received: datetime) -> datetime | None:
    """The sender's clock may be wrong, but by as much when it sent as when the event happened."""
    stamp = message.get("timestamp") or message.get("originalTimestamp")
    sent = outer.get("sentAt") or message.get("sentAt")
    try:
        if stamp and sent:
            return received - (_moment(sent) - _moment(stamp))
        return _moment(stamp).astimezone(UTC) if stamp else None
    except (ValueError, TypeError, OverflowError):
        raise BefitError("`timestamp` and `sentAt` must be ISO 8601 times.") from None


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)
