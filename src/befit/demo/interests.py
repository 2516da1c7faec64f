"""A persona model. What members read hints at their interest, and some later join its club."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from befit.demo.members import INTERESTS, some
from befit.engine import Engine

_WEEKS = 6
# The chance of each trait for a hiker, a cyclist and a camper.
_TRAITS = {
    "read_trail_guides": (0.5, 0.1, 0.2),
    "viewed_boots": (0.45, 0.04, 0.12),
    "saved_a_map": (0.35, 0.3, 0.08),
    "viewed_helmets": (0.05, 0.5, 0.03),
    "read_repair_tips": (0.06, 0.4, 0.12),
    "viewed_tents": (0.12, 0.07, 0.55),
    "viewed_stoves": (0.1, 0.03, 0.45),
    "uses_the_app": (0.3, 0.3, 0.3),
}


def story(engine: Engine, rng: np.random.Generator, members: pl.DataFrame) -> Iterator[float]:
    def chance(of_each: tuple[float, ...]) -> pl.Expr:
        return pl.col("interest").replace_strict(INTERESTS, of_each)

    def join_clubs(share: float) -> None:
        engine.import_traits(some(rng, members, pl.lit(share)).select("person", trait="interest"))

    held = (
        some(rng, members, chance(of_each)).select("person", trait=pl.lit(trait))
        for trait, of_each in _TRAITS.items()
    )
    engine.import_traits(pl.concat(held))
    join_clubs(0.12)
    engine.apply({"personas": {"interest": {"base": INTERESTS, "audience": "has('member')"}}})
    for week in range(_WEEKS):
        engine.persona_model("interest").train()
        yield 7 * week + 0.5
        join_clubs(0.02)
        yield 7 * week + 6.99
    engine.persona_model("interest").train()
