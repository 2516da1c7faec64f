"""The server for tests, in any folder:

with serving(engine) as api:
    api.post("/v1/apply", json=spec)  # with an admin key
    api.post("/v1/events", json=event, headers=api.key("track"))
    api.get("/healthz", headers=NO_KEY)
"""

import uuid
from contextlib import contextmanager

from fastapi.testclient import TestClient

from befit.server import keys
from befit.server.app import create_app
from befit.server.settings import Settings

NO_KEY = {"Authorization": ""}
SITE = "https://shop.example"


class Api(TestClient):
    def __init__(self, engine, **settings):
        super().__init__(create_app(engine, Settings(**{"jobs": False} | settings)))
        self.engine, self.follow_redirects = engine, False
        self.headers.update(self.key("admin"))

    def key(self, *scopes):
        return {"Authorization": f"Bearer {keys.create(self.engine.db, uuid.uuid4().hex, scopes)}"}

    def browser_key(self):
        secret = keys.create(self.engine.db, uuid.uuid4().hex, ["decide", "track"], [SITE])
        return {"Authorization": f"Bearer {secret}", "Origin": SITE}


@contextmanager
def serving(engine, **settings):
    """In this process, on the engine's clock, without the regular jobs."""
    with Api(engine, **settings) as api:
        yield api
