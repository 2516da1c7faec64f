"""The server's keys. Only a digest of each secret is stored."""

from befit.store.database import Database, Row


def add(db: Database, name: str, digest: str, scopes: str, origins: str, at: int) -> bool:
    """Returns whether the name was free."""
    sql = (
        "INSERT INTO api_keys (name, digest, scopes, origins, created_at) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT DO NOTHING"
    )
    return bool(db.run(sql, name, digest, scopes, origins, at).rowcount)


def every(db: Database) -> list[Row]:
    """(digest, name, scopes, origins, created_at), by name."""
    return db.rows("SELECT digest, name, scopes, origins, created_at FROM api_keys ORDER BY name")


def remove(db: Database, name: str) -> bool:
    return bool(db.run("DELETE FROM api_keys WHERE name = ?", name).rowcount)
