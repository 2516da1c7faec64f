"""Ranks draft lines before any is sent, and says which of their words help or hurt."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from befit.content import appeal, embedding, priors, shelf
from befit.content.pieces import Piece, plain
from befit.errors import BefitError
from befit.present import Block, Document, Notice, Section, Table, Text
from befit.present.numbers import chance
from befit.spec.values import event_name
from befit.store import Database, content

MAX_LINES = 100
MAX_WORDS = 30  # of each line, that are weighed

_NOTABLE = 0.005
_DRAWS = 4000


@dataclass(frozen=True)
class Ranked:
    """Lifts are relative to the odds of the average line: 0.1 is a tenth more."""

    text: str
    lift: float
    low: float  # nine in ten such lines do between `low` and `high`
    high: float
    chance_best: float
    words: list[tuple[str, float]]  # what each adds to the line, against leaving it out


@dataclass(frozen=True, repr=False)
class Ranking:
    event: str
    lines: list[Ranked]  # best first
    comparisons: int  # that the model learnt from
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def document(self) -> Document:
        rows = [
            [
                line.text,
                _listed(line.words, 1),
                _listed(line.words, -1),
                f"{line.lift:+.0%} ({line.low:+.0%} to {line.high:+.0%})",
                chance(line.chance_best),
            ]
            for line in self.lines
        ]
        blocks: list[Block] = [Notice("content", warning) for warning in self.warnings]
        blocks += [
            Table("", ["Line", "Helps", "Hurts", "Against the average", "Best"], rows, labels=3),
            Text("Nine in ten lines do within their range. Only sending them can tell.", "aside"),
        ]
        subtitle = f"For {self.event}, from {self.comparisons:,} earlier comparisons"
        return Document("Drafts", subtitle, [Section("Best first", blocks)])

    def __repr__(self) -> str:
        return repr(self.document())

    def _repr_html_(self) -> str:
        return self.document()._repr_html_()


def _listed(words: list[tuple[str, float]], sign: int) -> str:
    most = sorted(words, key=lambda pair: -sign * pair[1])[:2]
    return ", ".join(f"{word} {lift:+.0%}" for word, lift in most if sign * lift > _NOTABLE)


def rank(db: Database, lines: Sequence[str], event: str | None, component: str | None) -> Ranking:
    given = _checked(lines)
    event = _event(db, event)
    model = shelf.load(db, priors.APPEAL, event)
    assert model is not None
    component = (component or Counter(model["components"].tolist()).most_common(1)[0][0]).lower()
    texts = [plain(line) for line in given]
    words = [text.split() for text in texts]
    shorter = [
        [" ".join(own[:i] + own[i + 1 :]) for i in range(min(len(own), MAX_WORDS)) if len(own) > 1]
        for own in words
    ]
    pieces = [Piece("text", text) for text in [*texts, *(t for own in shorter for t in own)]]
    blocks, failure = embedding.once(db, pieces, priors.kinds_read(model) & {"text"})
    reading = appeal.read(model, [((component, piece),) for piece in pieces], blocks)
    # Leaving any word out shortens a line. That is not this word's doing.
    origin = np.concatenate(
        [np.arange(len(texts)), np.repeat(np.arange(len(texts)), [*map(len, shorter)])]
    )
    trust = priors.trust(db, event, model)
    scores = trust * appeal.scores(model, replace(reading, form=reading.form[origin]))
    effects = scores[: len(texts)] - scores[: len(texts)].mean()
    added = np.expm1(scores[origin] - scores)
    doubt = np.sqrt(model["variance"])
    best = (effects + doubt * np.random.default_rng(0).normal(size=(_DRAWS, len(texts)))).argmax(1)
    reach = 1.645 * doubt * np.sqrt(1 - 1 / len(texts))
    ranked = [
        Ranked(
            given[i],
            math.expm1(effects[i]),
            math.expm1(effects[i] - reach),
            math.expm1(effects[i] + reach),
            float(np.mean(best == i)),
            list(zip(words[i], added[origin == i][1:].tolist(), strict=False)),
        )
        for i in np.argsort(-effects, kind="stable").tolist()
    ]
    return Ranking(event, ranked, int(model["contests"]), _warnings(db, trust, failure))


def _checked(lines: Sequence[str]) -> list[str]:
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        raise BefitError("Give the drafts as a list of texts.")
    given = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    if not 0 < len(given) <= MAX_LINES:
        raise BefitError(f"Give 1 to {MAX_LINES} different lines to rank; got {len(given):,}.")
    return given


def _event(db: Database, event: str | None) -> str:
    known = content.model_names(db, priors.APPEAL)
    chosen = known if event is None else [name for name in known if name == event_name(event)]
    if len(chosen) > 1:
        raise BefitError(f"Say which event to rank for: {', '.join(known)}.")
    if not chosen:
        others = f" There is history for: {', '.join(known)}." if known else ""
        raise BefitError(
            f"Nothing is learnt about copy{f' for {event!r}' if event else ''} yet. That takes the "
            f"results of {priors.MIN_CONTESTS} campaigns that each tried several texts: run or "
            f"import some, and train.{others}"
        )
    return chosen[0]


def _warnings(db: Database, trust: float, failure: str | None) -> list[str]:
    warnings = [priors.DISTRUSTED] if trust < priors.MIN_TRUST else []
    if failure := failure or content.failures(db).get("text"):
        warnings.append(f"Texts are judged by their words alone, not their meaning. {failure}")
    return warnings
