"""What offer programmes store besides the log."""

from befit.store.migrations.first import INT, TEXT, table


def create() -> None:
    # `account` is JSON: for each variant, how many offers are reserved or were paid.
    table("offer_accounts", "campaign", campaign=INT, account=TEXT, rowid=True)
    # `attributes` is JSON: what the groups were balanced on, as it was then.
    table(
        "enrolments",
        "person campaign",
        person=TEXT,
        campaign=INT,
        at=INT,
        arm=INT,
        revision=INT,
        attributes=TEXT,
    )
