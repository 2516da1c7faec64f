"""A trained model as plain data: arrays and JSON, never pickle."""

import io
import json
from dataclasses import dataclass

import numpy as np

from befit.learn.features import Features
from befit.learn.model import Arrays, Scorer, Task, model_named
from befit.spec.policy import PolicySpec
from befit.spec.variants import Variants


def pack(arrays: Arrays, *, compress: bool = False) -> bytes:
    buffer = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack(body: bytes) -> Arrays:
    with np.load(io.BytesIO(body), allow_pickle=False) as arrays:
        return dict(arrays)


@dataclass(frozen=True)
class Published:
    kind: str
    features: Features
    valued: bool
    seed: int
    decisions: int  # how many it learnt from
    first_at: int | None  # of the campaign's first decision, from which exploration is timed
    weights: Arrays

    def scorer(self, variants: Variants, settings: PolicySpec) -> Scorer:
        task = Task(self.features, variants, settings, self.valued, self.seed)
        return model_named(self.kind).scorer(task, self.weights)

    def to_bytes(self) -> bytes:
        header = vars(self) | {"features": self.features.to_dict(), "weights": None}
        return pack(self.weights | {"header": np.array(json.dumps(header).encode())}, compress=True)

    @classmethod
    def from_bytes(cls, body: bytes) -> "Published":
        weights = unpack(body)
        header = json.loads(weights.pop("header").item())
        features = Features.from_dict(header["features"])
        return cls(**header | {"features": features, "weights": weights})
