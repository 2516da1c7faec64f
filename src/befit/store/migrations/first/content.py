"""Past results, embeddings, and what is learnt from them across campaigns."""

from befit.store.migrations.first import BLOB, INT, TEXT, index, table


def create() -> None:
    # Imported totals. `texts` is JSON: the text of each component.
    table(
        "results",
        "id",
        event=TEXT,
        campaign=TEXT,
        at=INT,
        texts=TEXT,
        sent=INT,
        converted=INT,
        optional="at",
    )
    index("results", "event campaign")
    table("embeddings", "model digest", model=TEXT, digest=TEXT, vector=BLOB, rowid=True)
    # Why texts, or images, could not be embedded when that was last tried.
    table("embedding_failures", "kind", kind=TEXT, at=INT, failure=TEXT)
    # Only the latest of each is kept: a campaign's published models hold what they took from it.
    table(
        "content_models",
        "kind name",
        kind=TEXT,
        name=TEXT,
        version=INT,
        stamp=TEXT,
        body=BLOB,
        rowid=True,
    )
    # Each person's counts of messages and their tastes, as of `at`.
    table("message_histories", "person", person=TEXT, at=INT, attributes=TEXT, rowid=True)
