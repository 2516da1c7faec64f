"""For whoever runs the server."""

from fastapi import Response

from befit.server.api import OPEN, answer, routes

health = routes(OPEN, "Operations")


@health.get("/healthz")
async def is_alive() -> Response:
    """The process answers."""
    return answer({"status": "alive"})
