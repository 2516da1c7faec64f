"""Every error as RFC 9457 problem details."""

import logging
import time
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from typing import Any

import orjson
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from befit.errors import BefitError, NotFoundError, UnavailableError
from befit.spec.fields import SpecError

MEDIA_TYPE = "application/problem+json"
EXPECTED = (HTTPException, BefitError, RequestValidationError, ValidationError)

_log = logging.getLogger("befit.server")


class Problem(BaseModel):
    title: str
    status: int
    detail: str = Field(description="What is wrong, and what to do.")
    code: str = Field(description="The title, for programs.")
    message: str = Field(description="The detail again, where RudderStack's clients look for it.")
    errors: list[dict[str, str]] = Field([], description="Each wrong field's `path` and `detail`.")


def refusal(status: int, detail: str) -> HTTPException:
    """Raise this for a status that no `BefitError` gives."""
    return HTTPException(status, detail)


def describe(error: Exception) -> tuple[int, str, list[tuple[str, str]]]:
    """The status, the detail, and what is wrong with each field."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, []
    if isinstance(error, RequestValidationError | ValidationError):
        wrong = [(_path(found["loc"]), found["msg"]) for found in error.errors()[:20]]
        return 422, " ".join(f"{path or 'The body'}: {text}." for path, text in wrong), wrong
    if isinstance(error, UnavailableError):  # its text can name hosts and files
        _log_outage(str(error), int(time.monotonic() / 10))
        return 503, "The database is busy or cannot be reached. Try again shortly.", []
    if isinstance(error, NotFoundError):
        return 404, str(error), []
    if isinstance(error, BefitError):
        return 422, str(error), error.problems[:20] if isinstance(error, SpecError) else []
    return 500, "befit has a fault. The server's log says where.", []


@lru_cache(maxsize=16)
def _log_outage(cause: str, period: int) -> None:
    """Once for each cause and period, however many callers are refused."""
    _log.error("requests refused", extra={"cause": cause})


def _path(location: tuple[Any, ...]) -> str:
    return ".".join(map(str, location[1:] if location[:1] == ("body",) else location))[:200]


def headers_for(status: int) -> Mapping[str, str]:
    if status == 401:
        return {"WWW-Authenticate": 'Basic realm="befit"'}  # so that a browser asks for the key
    return {"Retry-After": "1"} if status in (429, 503) else {}


def problem(error: Exception) -> Response:
    status, detail, wrong = describe(error)
    title = HTTPStatus(status).phrase
    body: dict[str, Any] = {"title": title, "status": status, "detail": detail}
    body |= {"code": title.lower().replace(" ", "_"), "message": detail}
    if wrong:
        body["errors"] = [{"path": path, "detail": text} for path, text in wrong]
    headers = {**headers_for(status), **(getattr(error, "headers", None) or {})}
    return Response(orjson.dumps(body), status, headers, MEDIA_TYPE)
