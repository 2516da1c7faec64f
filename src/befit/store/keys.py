"""The server's keys. Only a digest of each secret is stored."""

import json

from befit.store.database import Database

Rights = dict[str, list[str]]


def add(db: Database, name: str, digest: str, rights: Rights) -> bool:
    """Returns whether the name was free."""
    sql = (
        "INSERT INTO api_keys (name, digest, rights, created_at) VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO NOTHING"
    )
    return bool(db.run(sql, name, digest, json.dumps(rights), db.now()).rowcount)


def every(db: Database) -> list[tuple[str, str, Rights, int]]:
    """(name, digest, rights, created_at), by name."""
    rows = db.rows("SELECT name, digest, rights, created_at FROM api_keys ORDER BY name")
    return [(name, digest, json.loads(rights), at) for name, digest, rights, at in rows]


def remove(db: Database, name: str) -> bool:
    return bool(db.run("DELETE FROM api_keys WHERE name = ?", name).rowcount)
