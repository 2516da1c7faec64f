"""Trains the model of appeal for each goal event, and gives each alternative its prior from it."""

from collections.abc import Sequence

import numpy as np

from befit.campaigns.ledger import digest
from befit.campaigns.live import Live
from befit.campaigns.plugins import Revision
from befit.campaigns.training import Training
from befit.content import appeal, embedding, shelf
from befit.content.contests import Contest, Entry, contests, entry_of
from befit.content.pieces import Kind, pieces_of
from befit.learn.glm.publishing import within
from befit.learn.model import Arrays
from befit.store import Database

APPEAL = "appeal"
ADVISED = "auto", "linear", "trees"  # the models that take advice
MIN_CONTESTS = 5
MAX_PIECES = 8000  # the latest; time grows with their cube, and memory with their square
MIN_TRUST = 0.1
DISTRUSTED = "Earlier results have not foretold later ones, so they say little about new content."


def train(db: Database, event: str, campaigns: list[Live]) -> Training | None:
    """None if there is too little history, or nothing new."""
    found = _latest(contests(db, event, campaigns))
    if len(found) < MIN_CONTESTS:
        return None
    entries = [tally.entry for contest in found for tally in contest.tallies]
    pieces, kinds = appeal.pieces_in(entries), _worth_embedding(found)
    embedding.fetch(db, pieces, kinds)
    blocks = embedding.cached(db, pieces, kinds)
    stamp = digest(
        {name: int(np.isnan(block[:, 0]).sum()) for name, block in blocks.items()},
        *(c if c.imported else (c.campaign, shelf.roughly([c.converted])) for c in found),
    )
    if shelf.is_current(db, APPEAL, event, stamp):
        return None
    model = appeal.fit(found, blocks)
    keys = ["" if c.imported else _key(c.campaign, t.entry) for c in found for t in c.tallies]
    model |= {"keys": np.array(keys, "S"), "contests": np.array(len(found))}
    version = shelf.publish(db, APPEAL, event, stamp, model)
    summary = f"{len(entries):,} alternatives in {len(found):,} comparisons"
    sent = sum(tally.sent for contest in found for tally in contest.tallies)
    converted = sum(contest.converted for contest in found)
    return Training(f"content for {event}", version, round(sent), round(converted), None, summary)


def _latest(found: Sequence[Contest]) -> Sequence[Contest]:
    sizes = [sum(len(tally.entry) for tally in contest.tallies) for contest in found]
    return found[len(found) - int(np.searchsorted(np.cumsum(sizes[::-1]), MAX_PIECES, "right")) :]


def _worth_embedding(found: Sequence[Contest]) -> set[Kind]:
    kinds = [{piece.kind for t in c.tallies for _, piece in t.entry} for c in found]
    campaigns = len({contest.campaign for contest in found})
    return embedding.worthwhile([kind for own in kinds for kind in own], campaigns)


def _key(campaign: str, entry: Entry) -> str:
    return digest(campaign, *(part for component, piece in entry for part in (component, *piece)))


def kinds_read(model: Arrays) -> set[Kind]:
    return embedding.kinds_in(within("space", model))


def read(db: Database, model: Arrays, entries: Sequence[Entry]) -> appeal.Reading:
    """With the embeddings that are cached."""
    blocks = embedding.cached(db, appeal.pieces_in(entries), kinds_read(model))
    return appeal.read(model, entries, blocks)


def prior(db: Database, campaign: str, revision: Revision) -> Arrays:
    """`prior_mean` and `prior_variance` for each roster alternative, or nothing.

    An alternative whose own results the model has seen gets the forecast from before those, so
    that they do not count twice.
    """
    model, variants = shelf.load(db, APPEAL, revision.spec.goal.event), revision.variants
    if model is None or model["trust"] < MIN_TRUST:
        return {}
    entries = {n: entry_of(variants.roster[n][0], pieces_of(a)) for n, a in variants.live.items()}
    entries = {number: entry for number, entry in entries.items() if entry}
    if not entries:
        return {}
    mean = np.full(len(variants.roster), np.nan)
    mean[list(entries)] = appeal.scores(model, read(db, model, list(entries.values())))
    for component in variants.components:
        if own := [number for number in entries if variants.roster[number][0] == component]:
            mean[own] -= mean[own].mean()
    for number, entry in entries.items():
        if len(seen := np.flatnonzero(model["keys"] == _key(campaign, entry).encode())):
            mean[number] = model["forecast"][seen[0]]
    return {
        "prior_mean": model["trust"] * mean,
        "prior_variance": np.where(np.isnan(mean), np.nan, model["variance"]),
        "prior_level": model["level"],
    }
