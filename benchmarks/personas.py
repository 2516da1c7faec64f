"""Persona models beside datasketch and scikit-learn, in one run.

    python personas.py [--people N]

The peer estimates overlaps by MinHash, picks traits by F1, sweeps the L1 penalty with liblinear on
a sample as large as befit's, and classifies the audience. Its data is already in memory, while
befit reads its database.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np
import polars as pl
from ours import Scratch
from scipy.sparse import csr_array

TRAITS, PERSONAS, TRAITS_EACH, KNOWN = 5_000, 10, 15, 0.2
SELECTED, EXAMPLES, SINGLES = 300, 100_000, 2_000
BASE = [f"persona{k}" for k in range(PERSONAS)]


def population(n: int) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """People x traits, everybody's true persona, and who is known to be in it."""
    rng = np.random.default_rng(0)
    persona = rng.choice(PERSONAS, n, p=rng.dirichlet(np.full(PERSONAS, 5.0)))
    liking = np.exp(rng.normal(0, 1.2, (PERSONAS, TRAITS)) * (rng.random((PERSONAS, TRAITS)) < 0.2))
    liking /= np.arange(10, TRAITS + 10)
    rows = np.repeat(np.arange(n), 1 + rng.poisson(TRAITS_EACH - 1, n))
    traits = np.empty(len(rows), np.int32)
    for k in range(PERSONAS):
        theirs = persona[rows] == k
        traits[theirs] = rng.choice(TRAITS, theirs.sum(), p=liking[k] / liking[k].sum())
    held = csr_array((np.ones(len(rows), bool), (rows.astype(np.int32), traits)), (n, TRAITS))
    return held, persona, rng.random(n) < KNOWN


def timed(job: Callable[..., object], *arguments: object) -> tuple[float, object]:
    start = time.perf_counter()
    result = job(*arguments)
    return time.perf_counter() - start, result


def peer(held: csr_array, persona: np.ndarray, known: np.ndarray) -> dict[str, float]:
    from datasketch import MinHash
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    ids = np.array([f"p{i}".encode() for i in range(len(persona))], object)
    by_trait = held.tocsc()
    sets = np.split(by_trait.indices, by_trait.indptr[1:-1])
    sets += [np.flatnonzero(known & (persona == k)) for k in range(PERSONAS)]
    sizes = np.array([len(rows) for rows in sets])

    def train() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hashes = np.array([m.hashvalues for m in MinHash.generator(ids[rows] for rows in sets)])
        jaccard = (hashes[TRAITS:, None] == hashes[:TRAITS]).mean(axis=2)
        f1 = 2 * jaccard / (1 + jaccard) * (sizes[:TRAITS] > 0)
        chosen = np.unique(np.argsort(-f1, axis=1)[:, :SELECTED])
        x = held[:, chosen].astype(np.float64)
        sample = np.flatnonzero(known)[:EXAMPLES]
        fitting, checking = np.split(sample, [int(0.8 * len(sample))])

        def fit(c: float, rows: np.ndarray) -> OneVsRestClassifier:
            one = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", tol=1e-3)
            return OneVsRestClassifier(one).fit(x[rows], persona[rows])

        best = max(
            [0.01, 0.03, 0.1, 0.3, 1, 3],
            key=lambda c: fit(c, fitting).score(x[checking], persona[checking]),
        )
        model = fit(best, sample)
        return x, model, model.predict(x[~known])

    seconds, (x, model, placed) = timed(train)
    single = LogisticRegression()  # one matrix product, rather than one model for each persona
    single.coef_ = np.vstack([one.coef_ for one in model.estimators_])
    single.intercept_ = np.concatenate([one.intercept_ for one in model.estimators_])
    single.classes_ = model.classes_
    rows = x[:SINGLES].toarray()[:, None]
    return {
        "training": seconds,
        "one person": np.median([timed(single.predict_proba, row)[0] for row in rows]),
        "accuracy": (placed == persona[~known]).mean(),
    }


def ours(held: csr_array, persona: np.ndarray, known: np.ndarray) -> dict[str, float]:
    scratch = Scratch()
    engine, (rows, traits) = scratch.engine, held.nonzero()
    ids = ("p" + pl.int_range(len(persona), eager=True).cast(pl.String)).alias("person")
    names = "t" + pl.int_range(TRAITS, eager=True).cast(pl.String)
    table = pl.DataFrame({"person": ids[rows], "trait": names[traits]})
    importing, _ = timed(engine.import_traits, table)
    engine.import_traits(
        pl.DataFrame({"person": ids, "trait": pl.Series(BASE)[persona]}).filter(known)
    )
    engine.apply({"personas": {"p": {"base": BASE}}})
    model, unknown = engine.persona_model("p"), ids.filter(~known)
    training, _ = timed(model.train)
    batch, placed = timed(model.classify_batch, unknown.to_frame())
    some = unknown.sample(min(SINGLES, len(unknown)), seed=0)
    return {
        "training": training,
        "one person": np.median([timed(model.classify, person)[0] for person in some]),
        "accuracy": (placed["persona"] == pl.Series(BASE)[persona[~known]]).mean(),
        "importing": importing,
        "batch": batch,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1_000_000)
    people = parser.parse_args().people
    ours(*population(2_000))  # compiles
    world = population(people)
    mine, theirs = ours(*world), peer(*world)
    print(f"{people:,} people, {TRAITS:,} traits, {PERSONAS} personas")
    for job in "training", "one person":
        ratio = theirs[job] / mine[job]
        print(f"{job}: peer {theirs[job]:.3g} s, befit {mine[job]:.3g} s, {ratio:.2f}x")
    print(f"accuracy on the audience: peer {theirs['accuracy']:.3f}, befit {mine['accuracy']:.3f}")
    print(f"befit: importing {mine['importing']:.3g} s, the audience {mine['batch']:.3g} s")


if __name__ == "__main__":
    main()
