"""Makes, lists and revokes the keys that callers show."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from befit.errors import BefitError, NotFoundError, suggest
from befit.spec.time import to_datetime
from befit.store import Database, keys

ADMIN, DECIDE, TRACK = SCOPES = "admin", "decide", "track"

_NAME = re.compile(r"\w[\w .-]{0,99}")
_ORIGIN = re.compile(r"https?://([a-z0-9-]+(\.[a-z0-9-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?")
_USUAL_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


@dataclass(frozen=True)
class Key:
    """One with `origins` is for browsers, and so is known to everybody."""

    name: str
    scopes: tuple[str, ...]
    origins: tuple[str, ...]
    created_at: datetime

    @property
    def is_public(self) -> bool:
        return bool(self.origins)

    def allows(self, scope: str) -> bool:
        return scope in self.scopes or ADMIN in self.scopes


def digest(secret: str) -> str:
    """A secret has 192 random bits, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create(db: Database, name: str, scopes: Iterable[str], origins: Iterable[str] = ()) -> str:
    """Returns the secret, which cannot be shown again."""
    name, sites = name.strip(), sorted(set(map(_origin, origins)))
    allowed = sorted({scope.strip().lower() for scope in scopes})
    if not _NAME.fullmatch(name):
        raise BefitError("A key's name has 1 to 100 letters, digits, spaces, dots or hyphens.")
    if not allowed:
        raise BefitError(f"A key needs at least one scope: {', '.join(SCOPES)}.")
    for scope in set(allowed) - set(SCOPES):
        raise BefitError(f"{scope!r:.40} is not a scope. {suggest(scope, SCOPES)}")
    if sites and ADMIN in allowed:
        raise BefitError("A key with origins is public, so it may only decide and track.")
    secret = f"befit_{'public' if sites else 'secret'}_{secrets.token_hex(24)}"
    with db.write():
        if not keys.add(db, name, digest(secret), " ".join(allowed), " ".join(sites), db.now()):
            raise BefitError(f"There is already a key '{name}'. Revoke it, or choose another name.")
    return secret


def _origin(text: str) -> str:
    """As a browser sends it."""
    origin = text.strip().lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise BefitError(
            f"An origin looks like https://shop.example, with no path; got {text!r:.80}."
        )
    return _USUAL_PORT.sub(r"\1\2", origin)


def by_digest(db: Database) -> dict[str, Key]:
    return {
        hashed: Key(name, tuple(scopes.split()), tuple(origins.split()), to_datetime(at))
        for hashed, name, scopes, origins, at in keys.every(db)
    }


def every(db: Database) -> list[Key]:
    return list(by_digest(db).values())


def revoke(db: Database, name: str) -> None:
    """Every running server refuses the key within a second or two."""
    with db.write():
        if not (_NAME.fullmatch(name) and keys.remove(db, name)):
            known = suggest(name, [key.name for key in every(db)])
            raise NotFoundError(f"There is no key {name!r:.110}. {known}")
