"""The log of one campaign with what each decision earned, a chunk at a time.

Outcomes are a cache. A chunk's are stale, and are credited afresh, when its stamp has changed: the
stamp covers the chunk, and the events and later decisions of the days that its windows reach into.
Its last part covers events further off, such as late refunds, after which only a few people are
credited again.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import groupby

import numpy as np
import polars as pl

from befit.campaigns.live import Live
from befit.campaigns.plugins import Revision
from befit.people.identity import Identities
from befit.policy.credit import credit
from befit.policy.draws import decision_ids
from befit.spec.goal import Goal
from befit.spec.time import DAY
from befit.store import Database, compaction, decisions, events, log
from befit.store.log import Chunk
from befit.store.specs import CampaignRow

# Stored for the rows that any event was credited to. `delay` is -1 without a conversion.
_EARNED = np.dtype([("position", "<i4"), ("counted", "?"), ("value", "<f8"), ("delay", "<i8")])


def digest(*parts: object) -> str:
    joined = b"\x1f".join(p if isinstance(p, bytes) else str(p).encode() for p in parts)
    return blake2b(joined, digest_size=12).hexdigest()


def _near(stamp: str) -> str:
    return stamp.rpartition(" ")[0]


def candidates(
    db: Database, campaign: CampaignRow, who: Identities, between: tuple[int, int]
) -> pl.DataFrame:
    """The decisions that these people's events could be credited to, as `credit` takes them."""
    held = who.with_owner(decisions.held_by_each(db, campaign.id, who.ids, None, between))
    return held.with_columns(decision_ids(db.seed, campaign.name, held), opens="at")


def counts_anyway(goal: Goal) -> bool:
    """Whether a decision without any event is learnt from."""
    return not (goal.start or goal.given)


def is_notable(goal: Goal) -> pl.Expr:
    """For rows of `credit`: whether they differ from a decision without any event."""
    return pl.col("converted") | (pl.col("counted") != counts_anyway(goal))


def net(rows: pl.DataFrame, goal: Goal, revision: Callable[[int], Revision]) -> np.ndarray:
    """The outcomes of rows of `Ledger.decisions`, after the costs that held when each was made."""
    outcome = rows["value"].to_numpy(writable=True)
    for number in rows["revision"].drop_nulls().unique() if goal.valued else ():
        variants = revision(number).variants
        place = rows["variant"].replace_strict(variants.index, default=-1).to_numpy()
        sent = rows["revision"].eq_missing(number).to_numpy() & (place >= 0)
        outcome[sent] = outcome[sent] * variants.keep[place[sent]] - variants.cost[place[sent]]
    return outcome


class Ledger:
    """As of its making. `goal` is the campaign's own, or any other metric."""

    def __init__(self, live: Live, goal: Goal | None = None) -> None:
        self.live, self.db, self.goal = live, live.db, goal or live.spec.goal
        self.now = self.db.now()
        compaction.compact(self.db, live.row)
        self.chunks = log.chunks(self.db, live.id)
        self._area = live.accountant.outcomes(self.goal) if live.accountant else None
        settings = self.goal.model_dump_json() + (self._area.key if self._area else "")
        self._kind = f"outcomes {digest(settings)}"
        stamps = self._stamps()
        self._cache = log.cached(self.db, live.id, self._kind)
        stale = [c for c in self.chunks if self._cache.get(c.id, [None])[0] != stamps[c.id]]
        known = [chunk for chunk in stale if chunk.id in self._cache]
        slightly = [c for c in known if _near(self._cache[c.id][0]) == _near(stamps[c.id])]
        bodies = dict(self._revise(slightly))
        stale = [chunk for chunk in stale if chunk.id not in bodies]
        for _, weeks in groupby(stale, lambda chunk: (chunk.day - stale[0].day) // 14):
            bodies.update(self._credit(list(weeks)))
        fresh = {id: (stamps[id], body) for id, body in bodies.items()}
        log.cache(self.db, self._kind, fresh)
        self._cache |= fresh

    def _stamps(self) -> dict[int, str]:
        changes = events.editions(self.db, (self._area or self.goal).events)
        sizes: Counter[int] = Counter()
        for chunk in self.chunks:
            sizes[chunk.day] += chunk.size
        reach = self.goal.horizon // DAY + 2
        around = self._area.reach // DAY + 1 if self._area else 0
        far = around + self._area.far // DAY + 1 if self._area else 0

        def changed(day: int, margin: int) -> int:
            return sum(changes.get(d, 0) for d in range(day - margin, day + reach + margin))

        def stamp(day: int) -> str:
            decided = sum(sizes[d] for d in range(day, day + reach))
            return f"{changed(day, around)} {decided} {changed(day, far)}"

        by_day = {day: stamp(day) for day in sizes}
        return {chunk.id: f"{chunk.edition} {by_day[chunk.day]}" for chunk in self.chunks}

    def _earned(self, first: int, last: int) -> pl.DataFrame:
        if self._area:
            return self._area.earned(first, last)
        goal, last = self.goal, last + self.goal.horizon
        happened = events.between(self.db, goal.events, first, last)
        who = Identities(self.db, happened["person"].unique())
        held = candidates(self.db, self.live.row, who, (first - goal.span, last))
        return credit(held, who.with_owner(happened), goal, self.live.name)

    def _credit(self, chunks: list[Chunk]) -> Iterator[tuple[int, bytes]]:
        earned = self._earned(min(c.first_at for c in chunks), max(c.last_at for c in chunks))
        for chunk, rows in self._packed(earned.filter(is_notable(self.goal)), chunks):
            yield chunk.id, rows.tobytes()

    def _revise(self, chunks: list[Chunk]) -> Iterator[tuple[int, bytes]]:
        if not chunks or not self._area:
            return
        again = self._area.revised(min(c.first_at for c in chunks), max(c.last_at for c in chunks))
        notable = dict(self._packed(again.filter(is_notable(self.goal)), chunks))
        for chunk, rows in self._packed(again, chunks):
            before = self.earned(chunk)
            kept = before[~np.isin(before["position"], rows["position"])]
            both = np.concatenate([kept, notable[chunk]])
            yield chunk.id, both[both["position"].argsort()].tobytes()

    @staticmethod
    def _packed(earned: pl.DataFrame, chunks: list[Chunk]) -> Iterator[tuple[Chunk, np.ndarray]]:
        earned = earned.select("chunk", *_EARNED.names or ()).with_columns(
            pl.col("delay").fill_null(-1)
        )
        by_chunk = earned.sort("position").partition_by("chunk", as_dict=True)
        for chunk in chunks:
            rows = by_chunk.get((chunk.id,), earned.clear()).filter(pl.col("position") < chunk.size)
            packed = np.empty(rows.height, _EARNED)
            for name in _EARNED.names or ():
                packed[name] = rows[name].to_numpy()
            yield chunk, packed

    def key(self, chunk: Chunk) -> str:
        """Changes exactly when the chunk's decisions or outcomes do."""
        return digest(self._kind, chunk.id, chunk.edition, self._cache[chunk.id][1])

    def is_closed(self, chunk: Chunk) -> bool:
        return chunk.last_at + self.goal.horizon <= self.now

    def earned(self, chunk: Chunk) -> np.ndarray:
        """The rows that events were credited to, with the fields of `_EARNED`."""
        return np.frombuffer(self._cache[chunk.id][1], _EARNED)

    def decisions(self, chunk: Chunk) -> pl.DataFrame:
        """The columns of `log.DECISIONS`, with `converted`, `value` (before costs), `counted` and
        `closed`. Rows line up with `context`, so erased ones are there, with a null `person`."""
        earned = self.earned(chunk)
        converted, value = np.zeros(chunk.size, bool), np.zeros(chunk.size)
        counted = np.full(chunk.size, counts_anyway(self.goal))
        converted[earned["position"]] = earned["delay"] >= 0
        value[earned["position"]] = earned["value"]
        counted[earned["position"]] = earned["counted"]
        return log.read_decisions(self.db, chunk).with_columns(
            converted=converted,
            value=value,
            counted=pl.col("person").is_not_null() & pl.Series(counted),
            closed=pl.col("at") + self.goal.horizon <= self.now,
        )

    def context(self, chunk: Chunk) -> pl.DataFrame:
        return log.read_context(self.db, chunk)

    def net(self, rows: pl.DataFrame) -> np.ndarray:
        return net(rows, self.goal, self.live.loader.revision)
