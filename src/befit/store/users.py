"""The console's users, their sessions and links, and recent tries to sign in."""

from befit.store.database import Database, Row

LOCK = "users"


def every(db: Database) -> list[Row]:
    """(name, role, password, created_at), by name."""
    return db.rows("SELECT name, role, password, created_at FROM users ORDER BY name")


def find(db: Database, name: str) -> Row | None:
    return db.row("SELECT name, role, password, created_at FROM users WHERE name = ?", name)


def add(db: Database, name: str, role: str) -> bool:
    """Returns whether the name was free."""
    sql = "INSERT INTO users (name, role, created_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    return bool(db.run(sql, name, role, db.now()).rowcount)


def set_role(db: Database, name: str, role: str) -> None:
    db.run("UPDATE users SET role = ? WHERE name = ?", role, name)


def set_password(db: Database, name: str, hashed: str) -> None:
    """Ends the user's sessions and links, and those that would make a first user."""
    db.run("UPDATE users SET password = ? WHERE name = ?", hashed, name)
    db.run("DELETE FROM passes WHERE name IN (?, '')", name)
    db.run("DELETE FROM sign_in_tries WHERE name = ?", name)


def remove(db: Database, name: str) -> None:
    db.run("DELETE FROM users WHERE name = ?", name)
    db.run("DELETE FROM passes WHERE name = ?", name)


def add_pass(db: Database, digest: str, purpose: str, name: str, expires_at: int) -> None:
    db.run("DELETE FROM passes WHERE expires_at <= ?", db.now())
    sql = "INSERT INTO passes (digest, purpose, name, expires_at) VALUES (?, ?, ?, ?)"
    db.run(sql, digest, purpose, name, expires_at)


def holder(db: Database, digest: str, purpose: str) -> str | None:
    sql = "SELECT name FROM passes WHERE digest = ? AND purpose = ? AND expires_at > ?"
    name: str | None = db.value(sql, digest, purpose, db.now())
    return name


def remove_pass(db: Database, digest: str) -> None:
    db.run("DELETE FROM passes WHERE digest = ?", digest)


def tries(db: Database, name: str, address: str, since: int) -> list[Row]:
    """(name, address) of each try with either of them."""
    sql = "SELECT name, address FROM sign_in_tries WHERE at > ? AND (name = ? OR address = ?)"
    return db.rows(sql, since, name, address)


def add_try(db: Database, name: str, address: str, since: int) -> None:
    db.run("DELETE FROM sign_in_tries WHERE at <= ?", since)
    sql = "INSERT INTO sign_in_tries (name, address, at) VALUES (?, ?, ?)"
    db.run(sql, name, address, db.now())


def clear_tries(db: Database, name: str, address: str) -> None:
    db.run("DELETE FROM sign_in_tries WHERE name = ? AND address = ?", name, address)
