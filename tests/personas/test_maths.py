import numpy as np
import pytest
from pyroaring import BitMap
from scipy.sparse import csr_array
from scipy.special import softmax

from befit.personas import fitting, minhash
from befit.personas.overlaps import Overlaps
from befit.personas.regression import Examples, Regression


def world(size, shares, seed=0, noise=20):
    """Each class favours its own trait. The other traits are noise."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(len(shares), size, p=shares)
    rates = np.where(classes[:, None] == np.arange(len(shares) + noise), 0.6, 0.1)
    return csr_array(rng.random(rates.shape) < rates), classes


def test_a_trait_of_200_against_a_persona_of_two_million_is_counted_exactly():
    size, persona = 2_500_000, BitMap(range(2_000_000))
    trait = BitMap(range(1_999_850, 2_000_050))
    held = csr_array((np.ones(200, bool), (trait.to_array(), np.zeros(200, int))), (size, 1))
    members = (np.arange(size) < 2_000_000)[:, None]
    found = Overlaps.of(held[:1_999_900], members[:1_999_900])
    found += Overlaps.of(held[1_999_900:], members[1_999_900:])
    both = trait.intersection_cardinality(persona)
    assert found.precision.item() == both / 200 == 0.75
    assert found.recall.item() == both / 2_000_000
    assert found.f1.item() == 2 * both / 2_000_200


@pytest.mark.parametrize("size", [60, 20_000])
def test_minhash_is_unbiased_also_when_most_bins_are_empty(size):
    place = np.arange(3 * size)
    sets = csr_array(np.column_stack([place < 2 * size, place >= size]))
    found = []
    for salt in range(30):
        halves = (minhash.minima(place[h], sets[h], salt) for h in np.array_split(place, 2))
        a, b = minhash.signatures(np.minimum(*halves))
        found.append((a == b).mean())
    assert np.mean(found) == pytest.approx(1 / 3, abs=0.012)
    assert np.std(found) < 0.025


def test_the_regression_agrees_with_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    features, classes = world(1500, [0.5, 0.3, 0.2])
    examples = Examples(features, classes)
    ours = Regression(examples, 3).fit(8.0, tolerance=1e-11, rounds=2000)
    theirs = LogisticRegression(C=1 / 8, l1_ratio=1, solver="saga", tol=1e-7, max_iter=2000)
    theirs.fit(features.toarray(), classes)
    assert pytest.approx(theirs.coef_, abs=0.005) == ours[:-1].T
    chances = softmax(examples.scores(ours), axis=1)
    assert chances == pytest.approx(theirs.predict_proba(features.toarray()), abs=0.002)


@pytest.mark.parametrize("exact", [True, False])
def test_thinning_a_large_persona_keeps_the_odds_and_the_accuracy_true(monkeypatch, exact):
    monkeypatch.setattr(fitting, "MAX_EXAMPLES", 6000)
    held, classes = world(30_000, [0.9, 0.1])
    names = [f"t{n}" for n in range(held.shape[1])]
    keys = np.arange(len(classes))
    fitted, quality = fitting.fit(["a", "b"], names, held, classes, keys, 1, exact=exact)
    odds = dict(zip(fitted.traits, fitted.log_odds()[:, 0], strict=True))
    true = np.log(0.6 / 0.4 * 9)
    assert (odds.pop("t0"), odds.pop("t1")) == pytest.approx((true, -true), abs=0.3)
    assert all(abs(noise) < 0.3 for noise in odds.values())
    assert fitted.weights[-1, 0] - fitted.weights[-1, 1] == pytest.approx(np.log(9), abs=0.2)
    assert quality.accuracy == pytest.approx(0.9 * 0.96 + 0.1 * 0.54, abs=0.025)
    assert quality.baseline == pytest.approx(0.9, abs=0.02)


def test_noise_alone_gives_no_accuracy():
    held, _ = world(2000, [1.0], noise=600)
    classes = np.arange(2000) % 2
    names = [str(n) for n in range(held.shape[1])]
    fitted, quality = fitting.fit(["a", "b"], names, held, classes, np.arange(2000), 1)
    assert quality.accuracy == pytest.approx(0.5, abs=0.08)
    assert len(fitted.traits) < 60
