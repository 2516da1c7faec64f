from unittest.mock import Mock

import polars as pl

from befit.store import compaction, log

from helpers import campaign, outcomes, people


def test_small_batches_share_their_days_chunk(engine, clock):
    made = campaign(engine)
    for tick, context in enumerate([{}, {"size": 3}, {"size": "XL", "vip": True}, {}]):
        made.decide_batch(pl.DataFrame({"person": [f"a{tick}", f"b{tick}"], **context}))
        engine.track(f"b{tick}", "click")
        assert outcomes(made)["outcome"].to_list() == [0, 1] * (tick + 1)
        clock.advance(seconds=3)
    assert [chunk.size for chunk in log.chunks(engine.db, made.live.id)] == [8]
    engine.forget("b1")
    contexts = [engine.export_person(p)["decisions"][0]["context"] for p in ("a0", "a1", "b2")]
    assert contexts == [{}, {"size": "3"}, {"size": "XL", "vip": True}]
    assert outcomes(made).height == 7


def test_compaction_rests_only_while_somebody_is_deciding(lite, monkeypatch):
    first, second, rests = campaign(lite), campaign(lite, name="other"), []
    for made in first, second:
        for person in "abc":
            made.decide(person)
    monkeypatch.setattr(compaction, "_MOVED_AT_ONCE", 1)
    monkeypatch.setattr(compaction, "time", Mock(monotonic=lambda: 0, sleep=rests.append))
    assert outcomes(first).height == 3
    assert not rests


def test_a_small_batch_leaves_large_chunks_and_other_days_alone(lite, clock):
    made = campaign(lite)
    made.decide_batch(people(6_000))
    made.decide_batch(people(2, "q"))
    clock.advance(days=1)
    made.decide_batch(people(3, "r"))
    assert [chunk.size for chunk in log.chunks(lite.db, made.live.id)] == [6_000, 2, 3]
