import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from befit import BefitError

pytestmark = pytest.mark.spark

SPEC = {
    "segments": {"gamer": {"where": "has('console') AND age < 70"}},
    "personas": {"interest": {"base": ["developer", "gamer"], "audience": "age >= 20"}},
}


def crowd(n=3000):
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=n)
    held = rng.random((n, 12)) < np.where(np.arange(12) % 2 == kind[:, None], 0.4, 0.1)
    traits = [
        [f"Trait {t}" for t in np.flatnonzero(row)] + [["developer", "console"][k]] * (i % 3 == 0)
        for i, (row, k) in enumerate(zip(held, kind, strict=True))
    ]
    ids = [f"p{i}" for i in range(n)]
    return pl.DataFrame({"person": ids, "traits": traits, "age": rng.integers(18, 80, n)})


def test_personas_are_those_of_one_machine(lake, twin, parquet, clock):
    rows = crowd()
    twin.import_traits(rows.select("person", trait="traits").explode("trait").drop_nulls())
    twin.import_profiles(rows.drop("traits"))
    for engine in (lake.engine, twin):
        engine.apply(SPEC)
    table = lake.spark.read.parquet(str(parquet(rows))).repartition(5)
    there, here = lake.persona_model("interest"), twin.persona_model("interest")

    assert there.train(table) == here.train()
    placed = pl.DataFrame(there.classify(table).toArrow()).sort("person")
    assert set(placed["reason"]) == {"predicted", "base", "outside_audience", "no_traits"}
    assert_frame_equal(placed, here.classify_batch(rows).sort("person"), abs_tol=1e-3)
    stored = lake.engine.persona_model("interest")
    assert str(stored.report()) == str(here.report())

    clock.advance(days=1)
    assert not lake.engine.train_personas()
    with pytest.raises(BefitError, match="has 2 rows"):
        there.train(table.union(table))
    with pytest.raises(BefitError, match="needs a column 'traits'"):
        there.classify(table.drop("traits"))
