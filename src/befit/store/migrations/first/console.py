"""Who may use the console. Secrets are stored as digests, and passwords as scrypt hashes."""

from befit.store.migrations.first import INT, TEXT, table


def create() -> None:
    table("users", "name", name=TEXT, role=TEXT, password=TEXT, created_at=INT, optional="password")
    # Sessions and links. The link that makes the first user has no name.
    table("passes", "digest", digest=TEXT, purpose=TEXT, name=TEXT, expires_at=INT)
    table("sign_in_tries", "id", name=TEXT, address=TEXT, at=INT)
