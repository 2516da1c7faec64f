"""A bounded sample of closed decisions with their people's attributes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from befit.campaigns.ledger import Ledger
from befit.campaigns.lessons import Lessons
from befit.learn.features import Features
from befit.measure.scores import located
from befit.measure.trial import Trial
from befit.policy.draws import keys_of
from befit.reports.gathering import outcomes
from befit.spec.columns import FrameColumns
from befit.store.log import Chunk

_MOST_DECISIONS = 200_000
_MOST_CHUNKS = 120


def sampled_chunks(ledger: Ledger) -> list[Chunk]:
    """All the closed ones, or some that are spread evenly over them."""
    closed = [chunk for chunk in ledger.chunks if ledger.is_closed(chunk)]
    share = min(1, _MOST_DECISIONS / max(1, sum(chunk.size for chunk in closed)))
    count = min(_MOST_CHUNKS, int(np.ceil(share * len(closed))))
    return [closed[i] for i in np.linspace(0, len(closed) - 1, count).round().astype(int)]


@dataclass(frozen=True)
class Sample:
    rows: pl.DataFrame  # `located` in the trial
    codes: np.ndarray
    features: Features

    @classmethod
    def of(cls, ledger: Ledger, trial: Trial, chunks: list[Chunk]) -> "Sample":
        model = ledger.live.policy.model
        features = model.features if model else Lessons(ledger).features(None)
        frames, codes = [], []
        for chunk in chunks:
            rows = outcomes(ledger, chunk)
            columns = FrameColumns(ledger.context(chunk), rows["at"].to_numpy(), chunk.size)
            codes.append(features.encode(columns)[rows["person"].is_not_null().to_numpy()])
            frames.append(rows.drop_nulls("person"))
        rows = pl.concat(frames)
        return cls(located(trial, rows, keys_of(rows["person"])), np.vstack(codes), features)
