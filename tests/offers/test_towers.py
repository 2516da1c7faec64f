import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from offers.programmes import SMALL, programme

from befit.offers.factors import Cells, Matrix, factorise

TOWERS = {"model": "towers", "towers": {"member": [16], "offer": [16], "common": [32]}}


def two_kinds(members=1500, offers=12):
    rng = np.random.default_rng(0)
    likes = np.where(np.arange(offers) % 2 == rng.integers(0, 2, (members, 1)), 2.2, 0.2)
    seen = rng.random(likes.shape) < np.where(np.arange(offers) < 2, 0.05, 0.45)
    noisy = likes * rng.gamma(10, 0.1, likes.shape)
    return likes, seen, Cells(*np.nonzero(seen), noisy[seen], likes.shape)


def test_offers_that_were_never_made_are_imputed_and_not_taken_as_refused():
    likes, seen, cells = two_kinds()
    w, h = factorise(cells, 4, seed=0)
    assert min(w.min(), h.min()) >= 0
    error = np.abs(w @ h.T - likes)
    assert error[~seen].mean() < 0.35  # each offer's mean is off by 1
    assert error[:, :2].mean() < 0.4


def test_the_sums_of_a_factorisation_add_over_members():
    cells, rng = two_kinds()[2], np.random.default_rng(1)
    w, h = rng.random((1500, 3)), rng.random((12, 3))
    halves = (Matrix(cells.take(cells.member % 2 == half)).offer_sums(w, h) for half in (0, 1))
    assert np.allclose(sum(halves), Matrix(cells).offer_sums(w, h))


@pytest.mark.slow
def test_towers_fit_thresholds_to_baskets_also_for_an_offer_they_never_saw(lite, clock):
    def offers(*spends):
        return {f"s{spend}": {"offer": SMALL | {"spend": spend}} for spend in spends}

    made, rng = programme(lite, offers(10, 20, 80, 160), policy=TOWERS), np.random.default_rng(0)
    crowd = pl.DataFrame({"person": [f"m{i:04}" for i in range(2500)]})
    crowd = crowd.with_columns(amount=rng.uniform(np.log(8), np.log(200), 2500)).with_columns(
        pl.col("amount").exp().round(2)
    )
    lite.track_batch(crowd, event="purchase")
    for _ in range(2):
        spend = made.decide_batch(crowd.select("person"))["variant"].str.slice(1).cast(float)
        fit = np.exp(-(np.log(spend / crowd["amount"]) ** 2)).to_numpy()
        lite.track_batch(
            crowd.filter(rng.random(2500) < 0.7 * fit).select("person"), event="offer_added"
        )
        clock.advance(days=15)
    made.train()
    weights = made.live.policy.model.weights
    assert len(weights["factors"]) == 4
    assert weights["factors"].size
    assert not any(2500 in array.shape for array in weights.values())

    programme(lite, offers(10, 40, 160), policy=TOWERS)
    predicted = made.predict(crowd.select("person")).drop("person").to_numpy()
    truth = 0.7 * np.exp(-(np.log([10, 40, 160] / crowd["amount"].to_numpy()[:, None]) ** 2))
    assert (predicted.argmax(axis=1) == truth.argmax(axis=1)).mean() > 0.75
    assert np.corrcoef(predicted[:, 1], truth[:, 1])[0, 1] > 0.7

    program = (
        "import sys, befit; sys.modules['jax'] = None; "
        "print(befit.open(sys.argv[1]).campaign('bonus').decide('x').model_version)"
    )
    ran = subprocess.run([sys.executable, "-c", program, lite.db.where], capture_output=True)
    assert ran.stdout == b"1\n"
